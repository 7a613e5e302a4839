/* Turning a child of the template, or of the warden, into a confined guest. */
#pragma once

#include "jail/note.h"

/*
 * Acts on NOTE_FORK. The parent tells the supervisor and returns false. The child returns true, confined,
 * and holding only the guest's descriptors and those in `kept`, which ascend from 3 and stay below
 * GUEST_NOTES_FD. If any step fails, the supervisor is told and no child lives on.
 */
bool enter_fork(int notes_fd, const struct note *note, const struct fds *fds, const struct fds *kept);

/* Writes this process into each cgroup file from `first` on. */
int enter_cgroups(const struct fds *fds, size_t first);
