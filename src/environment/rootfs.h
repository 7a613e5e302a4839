/* Looking up paths in the file system that the guest's system folders come from. */
#pragma once

#include "base/strings.h"

#include <limits.h>

/* In all of these `root` is the real path of a `rootfs`, or "" for the host's own. */

/* Resolves `path` as a process whose root is `root` would, so that no link leads out of it. */
int rootfs_resolve(const char *root, const char *path, char real[PATH_MAX]);
bool rootfs_has(const char *root, const char *path);
/* Adds the resolved paths that match, once each. `folder` is taken literally. */
void rootfs_glob(const char *root, const char *folder, const char *pattern, struct strings *found);
