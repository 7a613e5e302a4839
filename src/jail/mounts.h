/* Detached copies of host paths, and their places in the new root. Each returns -1 with errno on failure. */
#pragma once

#include "jail/identity.h"

#include <stdbool.h>

/* A recursive copy of the mounts at `path`, attached nowhere. */
int mounts_clone(const char *path);
/* Whether this process has the privilege for that. */
bool mounts_may_clone(void);
/* Makes a copy private and read-only, with no set-id programs and, unless it is one, no devices. */
int mounts_seal(int tree_fd);
/*
 * For root, whose guests are strangers to every file: if others may not read the top of the copy, as with a
 * folder from mkdtemp(), shows its owner's files as belonging to `guest`.
 */
int mounts_lend(int tree_fd, struct identity guest);
/* Makes `target` and the folders above it, as a folder or a file to suit `like_fd`, unless it is there. */
int mounts_make_target(int like_fd, const char *target);
int mounts_attach(int tree_fd, const char *target);
