/* Turning a child of a template, or of the factory, into a guest under landlock isolation. */
#pragma once

#include "protocol/packet.h"

/*
 * The descriptors of PACKET_BUILT. The supervisor puts the first three at the start of PACKET_FORK, in place
 * of the namespaces.
 */
enum landlock_fd {
    CELL_RULESET,
    CELL_WORKSPACE,
    CELL_PROOF, /* a file with no name, for the proof in confine/landlock.h */
    CELL_FOLDER,
    CELL_PROXY_PORT, /* only if the cell is networked */
};
#define CELL_FORK_FDS CELL_FOLDER

/*
 * As enter_fork(). PACKET_CONFINED has the proof, and then the guest's own files in /proc. The supervisor
 * must hold those: if the kernel dropped one from its cache, the guest's rule for it would match nothing.
 */
bool landlock_enter_fork(int packets_fd, const struct packet *packet, const struct fds *fds,
                         const struct fds *kept);
