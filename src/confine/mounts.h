/* Detached copies of host paths, and their places in the new root. Each returns -1 with errno on failure. */
#pragma once

#include "confine/identity.h"

#include <stdbool.h>

/* A recursive copy of the mounts at `path`, attached nowhere. */
int mounts_clone(const char *path);
/* Whether this process has the privilege for that. */
bool mounts_may_clone(void);
/* Makes a copy private and read-only, with no set-id programs and, unless it is one, no devices. */
int mounts_seal(int tree_fd);
/* Root's guests own no file on the host. This gives `guest` those that belong to the owner of the copy's top.
 */
int mounts_idmap(int tree_fd, struct identity guest);
/* The same, but only if no one else may read that top, as with a folder from mkdtemp(). */
int mounts_idmap_private(int tree_fd, struct identity guest);
/* Makes `target` and the folders above it, as a folder or a file to suit `like_fd`, unless it is there. */
int mounts_make_target(int like_fd, const char *target);
int mounts_attach(int tree_fd, const char *target);
