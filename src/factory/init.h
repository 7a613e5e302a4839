/* A cell's init: it makes the cell's namespaces ready, then holds them until it is killed. */
#pragma once

#include "protocol/packet.h"
#include "untrusted/record.h"

#include <sched.h>

/* Acts on PACKET_BUILD. The supervisor hears PACKET_BUILT from the new process, or PACKET_FAILED. */
void init_start(int packets_fd, const struct packet *packet, struct record plan, int mounter_fd);
/*
 * Starts an init before the root is built, so that its network namespace, which is slow to make, is made
 * meanwhile. Returns a socket to which one PACKET_BUILD may be sent once the root is finished, or -1.
 */
int init_start_early(int packets_fd, struct record plan);
