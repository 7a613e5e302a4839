/*
 * The user's `overlays`. Each cell has a folder of layers, which its guest cannot reach. Overlay number N has
 * these in N/:
 *
 *   lower    the host's folder, read-only
 *   upper    what the guest has written, and a mark for each name that it has removed
 *   merged   what the guest sees
 *   work     the kernel's own
 *
 * The functions that take no `err` return -1 with errno set on failure.
 */
#pragma once

#include "base/error.h"

#include <stdbool.h>
#include <stddef.h>

/* Where a container cell's layers are while it is built. Its /tmp then covers them. */
#define OVERLAY_LAYERS "/tmp/layers"

struct overlay_paths {
    char host[64];   /* the host's folder */
    char copies[64]; /* see confine/foreign_files.h; it is absent if there are none */
    char folder[64]; /* N/ */
};

/* As the guests' root has them, with the layers at OVERLAY_LAYERS. */
struct overlay_paths overlay_paths_of(size_t index);
int overlay_make_folders(const struct overlay_paths *paths);
int overlay_mount_lower(const struct overlay_paths *paths);
/* `settings` are more mount options, each after a comma. */
int overlay_mount_merged(const struct overlay_paths *paths, const char *settings);

/*
 * The kernel marks an emptied folder with an extended attribute, and before Linux 6.6 a tmpfs has those only
 * for root. With an overlay that anyone else has mounted there, the guest cannot remove the host's folders.
 */
bool overlay_needs_root(void);
