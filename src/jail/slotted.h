/*
 * Guests inside gVisor, whose older releases have no mount namespaces, setns() or pidfds. There a cell's
 * files are a slot: a tree of mounts that container/slot.c builds, and that its guest enters by chroot().
 * Its other namespaces are made by forking, so its init is a child of the template, and talks to the
 * supervisor over a socket, the lifeline.
 */
#pragma once

#include "jail/note.h"

/* The root of the gVisor kernel, which no guest sees. */
#define SLOTTED_GUEST_ROOT "/guest"
#define SLOTTED_SHARES "/shares"
#define SLOTTED_CELLS "/cells"

/* Beneath SLOTTED_CELLS/ID. The template's ID is 0. */
#define SLOT_ROOT "root"
#define SLOT_WRITABLE "writable" /* owned by the cell's user */

/* These take the places of the namespaces in enum fork_fd. */
enum {
    FORK_LIFELINE,
    FORK_KERNEL_ROOT
};

int slotted_path(char *path, size_t size, uint32_t cell, const char *name);

/*
 * Forks, and returns true in a descendant that is PID 2 in new namespaces. Its init sends NOTE_EXITED or
 * NOTE_FAILED on the lifeline. When the far end is shut, the init kills the cell, and closes its own once no
 * process is left.
 */
bool slotted_fork(const struct note *note, const struct fds *fds);

/* The steps of confinement that differ from a container's. */
int slotted_enter(uint32_t cell);
int slotted_limit_resources(void);
int slotted_filter_calls(void);

/* The template stays root in gVisor, since it makes the cells. It only takes the guests' view of the files.
 */
int slotted_enter_as_template(void);
