/* How a guest enters a cell inside gVisor. This runs in a template or in the factory. See gvisor/inside.h. */
#pragma once

#include "protocol/packet.h"

#include <stddef.h>
#include <sys/resource.h>
#include <sys/types.h>

/* In the root of the gVisor kernel, which no guest sees. */
#define GVISOR_GUEST_ROOT "/guest"
#define GVISOR_SHARES "/shares"
#define GVISOR_OVERLAYS "/overlays"
#define GVISOR_CELLS "/cells"

/* Beneath GVISOR_CELLS/ID. The template's ID is 0. */
#define GVISOR_CELL_ROOT "root"
#define GVISOR_CELL_WRITABLE "writable" /* owned by the cell's user */
#define GVISOR_CELL_LAYERS "layers"     /* see confine/overlay.h */

#define GVISOR_FILES_MAX 256 /* open in one process */

/* These take the places of the namespaces in enum fork_fd. */
enum {
    FORK_INIT_SOCKET,
    FORK_KERNEL_ROOT
};

int gvisor_cell_path(char *path, size_t size, uint32_t cell, const char *name);
/* A guest's RLIMIT_NPROC. There is none for cells that share root as their user, since they share its count.
 */
rlim_t gvisor_process_rlimit(uid_t user, uint32_t processes);

/*
 * As enter_fork(). The guest is a grandchild, and PID 2 in new namespaces. Its init sends PACKET_EXITED or
 * PACKET_FAILED on the init socket. When the far end is shut, the init kills the cell, and closes its own end
 * once no process is left.
 */
bool gvisor_enter_fork(int packets_fd, const struct packet *packet, const struct fds *fds,
                       const struct fds *kept);
/* The template stays root in gVisor, since it makes the cells. It only changes to the guests' root.
 */
int gvisor_enter_as_template(void);
