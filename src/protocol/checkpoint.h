/*
 * How the supervisor and a guest exchange a checkpoint's bytes. They lie in read-only files called *parts*.
 * Each save writes one new part, with what has changed, and keeps using earlier parts for the rest. Only the
 * guest knows what is in them: see guest/native/checkpoint.
 *
 *   to save      GUEST_SAVE, and GUEST_SAVE_DETAILS
 *                    <- GUEST_STORE..., GUEST_SAVED
 *                GUEST_STORED
 *                    <- GUEST_DONE
 *   to restore   GUEST_RESTORE, as a new cell's job
 *                    <- GUEST_DONE
 *
 * A guest that cannot go on sends GUEST_REFUSED in place of GUEST_DONE.
 */
#pragma once

#include <stdint.h>

#define CHECKPOINT_PARTS_MAX 16
#define CHECKPOINT_STORE_MAX_BYTES (256 * 1024) /* in one GUEST_STORE */

/* It follows GUEST_SAVE and GUEST_RESTORE, and carries a descriptor for each part, in order. */
struct parts_message {
    uint32_t present;          /* a bit for each of the places that has a part */
    uint32_t newest;           /* the place of the part to write, or of the one that was written last */
    uint64_t wanted_max_bytes; /* beyond this total, parts that are mostly in use are worth rewriting too */
    uint64_t output_inodes[2]; /* of the cell's stdout and stderr */
};
