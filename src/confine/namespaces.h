/* Namespaces for one of hutch's own processes, so that no path leads to the host's files or sockets. */
#pragma once

#include "base/fds.h"
#include "confine/identity.h"

/*
 * Becomes `user`, and moves to new user, mount, IPC and UTS namespaces with an empty, read-only root. This
 * asks for nothing that a cell does not also need. The caller must then drop its capabilities.
 *
 * Each descriptor in `folders` keeps its number, but comes to mean a detached mount of its folder, from which
 * ".." leads nowhere.
 */
int namespaces_enter(struct identity user, const struct fds *folders);
