/*
 * A child of the spawner that mounts cells' overlays as root, on the kernels that need it: see
 * overlay_needs_root(). Only the cell factory and its unfinished inits can reach it. A request is an
 * overlay's number and a mount namespace, and never a path.
 */
#pragma once

#include "confine/identity.h"

#include <stddef.h>

/* Sets `*socket_fd`, and returns the pid. The process ends when every copy of that socket has closed. */
pid_t overlay_mounter_start(struct identity guest, int *socket_fd);
/* Has overlay_mount_merged() done in this process's mount namespace. Returns -1 with errno on failure. */
int overlay_mounter_ask(int socket_fd, size_t index);
