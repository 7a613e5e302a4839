/* The memory that a cell's processes hold, as their folders in /proc tell it. */
#pragma once

#include "untrusted/processes.h"

/* What a pipe can hold, since a guest with no cgroup may not enlarge it. */
#define PIPE_BYTES (UINT64_C(64) * 1024)
#define SOCKET_BYTES (UINT64_C(256) * 1024) /* a socket's buffers when full */

struct process_memory {
    uint64_t bytes;       /* its own pages, and the tables that map them */
    uint64_t descriptors; /* no fewer than it has open */
};

/* Quick, and may be too high: pages that are shared by fork count in full. */
struct process_memory process_memory_estimate(int process_fd);
/*
 * Slow and exact, for all of a cell's processes, with each page and each pipe counted once. The caller must
 * have the right to trace them. `is_family` says that there are several, whose page tables must then be
 * walked.
 */
int process_memory_measure(const struct process_set *set, bool is_family, uint64_t *bytes);

/* The space on `device` of the files that they have open, and that have no name any more. It needs the same
 * right. */
uint64_t process_memory_removed_files(const struct process_set *set, dev_t device);

/* The most that one descriptor can hold. A cell with a network namespace has its sockets counted there
 * instead. */
static inline uint64_t process_memory_per_descriptor(const struct process_set *set)
{
    return set->tag ? SOCKET_BYTES : PIPE_BYTES;
}
