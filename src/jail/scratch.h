/* The writable folders of one cell, or of the template: one capped tmpfs, and what is mounted over it. */
#pragma once

#include "jail/note.h"
#include "jail/plan.h"

/* Each file costs the kernel memory whatever its size, so their number is capped with the space. */
static inline uint64_t scratch_max_files(uint64_t disk_bytes)
{
    return 64 + disk_bytes / 4096;
}

/* Needs a mount namespace of its own, copied from the warden's. If limits are sampled, also hides /dev/zero.
 */
int scratch_mount(struct record plan, const struct cell_terms *terms, struct error *err);
