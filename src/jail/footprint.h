/* The memory that one of a cell's processes holds, as its folder in /proc tells it. */
#pragma once

#include "base/buffer.h"

#include <stdbool.h>
#include <stdint.h>

/* What a pipe can hold, since a guest with no cgroup may not enlarge it. */
#define PIPE_BYTES (UINT64_C(64) * 1024)

struct footprint {
    uint64_t bytes;       /* its own pages, and the tables that map them */
    uint64_t descriptors; /* no fewer than it has open */
    uint64_t borrowers;   /* children of vfork(), which show the same pages as their own */
};

/* Quick. Pages shared by fork count in full, and `borrowers` is left at zero. */
struct footprint footprint_glance(int process_fd);
/*
 * Slow. Adds the process's pipes to `pipes`, and leaves in `descriptors` those that it could not look at.
 * With `has_kin`, this also walks its page tables, to give it only its part of each shared page.
 */
struct footprint footprint_study(int process_fd, bool has_kin, struct buffer *pipes);
/* How many different pipes were added. */
uint64_t footprint_count_pipes(struct buffer *pipes);
