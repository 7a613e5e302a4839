/* Counting and signalling a cell's processes through its own /proc. This is how limits work with no cgroup.
 */
#pragma once

#include "jail/usage.h"

struct census {
    int proc_fd, scratch_fd; /* borrowed */
    uint64_t shared_bytes;   /* the guest's memory that is still the template's */
    uint64_t taken_us;
    uint64_t cpu_us, vanished_cpu_us, dip_us, fleeting_cpu_us;
    uint64_t peak_bytes, times_full;
    uint64_t glanced_bytes, studied_bytes, next_study_us; /* as of the last study */
    uint64_t over_since_us, first_over_bytes;             /* zero while it is within its limit */
    long newest_pid;
};

/* `forked` says that the waiting guest shares its pages with a template. */
void census_start(struct census *census, int proc_fd, int scratch_fd, bool forked);
int census_take(struct census *census, uint64_t memory_bytes, uint64_t processes, struct usage *usage);
/* The guest's parent is outside the cell, so its time leaves the cell's records when it is reaped. */
void census_note_exit(struct census *census, uint64_t cpu_us);

/* Signals every process but the init or, if `foreground`, those in the guest's process group. */
void census_signal(int proc_fd, int signal_number, bool foreground);
