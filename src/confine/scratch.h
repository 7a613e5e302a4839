/* The writable folders of one cell, or of the template: one capped tmpfs, and what is mounted over it. */
#pragma once

#include "confine/plan.h"
#include "protocol/packet.h"

/* Each file costs the kernel memory whatever its size, so their number is capped with the space. */
static inline uint64_t scratch_max_files(uint64_t disk_bytes)
{
    return 64 + disk_bytes / 4096;
}

/* A template is given none of these, and sees an empty folder in the place of each overlay. */
struct scratch_overlays {
    int mounter_fd; /* see confine/overlay_mounter.h, or -1 */
    int layers_fd;  /* set to the folder of layers, if the plan has overlays */
};

/*
 * Needs a mount namespace of its own, copied from the cell factory's. If limits are sampled, also hides
 * /dev/zero. `overlays` may be NULL.
 */
int scratch_mount(struct record plan, const struct cell_config *config, struct scratch_overlays *overlays,
                  struct error *err);
/* Makes the plan's `subfolder` fields. */
int scratch_make_subfolders(struct record plan, struct error *err);
