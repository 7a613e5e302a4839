/* A cell's processes, read from /proc. The guest chooses their names, and they come and go while they are
 * read. */
#pragma once

#include <dirent.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Which processes of a /proc belong to a cell. */
struct process_set {
    int proc_fd;
    pid_t guest; /* the first, or 0 while that is not known */
    /* 0 if /proc is the cell's own. Otherwise the cell has the processes for which process_tag() gives this.
     */
    uint64_t tag;
    bool is_alone; /* the guest has never forked, so /proc need not be searched */
};

struct process {
    long pid, group;
    bool runnable;
    uint64_t cpu_us, threads;
};

#define PROCESS_TICK_US 10000 /* the unit of `cpu_us` */
#define AUTO_PROCESS_WALK __attribute__((cleanup(processes_end_walk)))

struct process_walk {
    const struct process_set *set;
    DIR *dir;
    bool has_seen_guest;
    bool failed; /* so some processes may have been missed */
};

struct process_walk processes_walk(const struct process_set *set);
/* Returns the next process's folder, or -1 at the end. */
int processes_next(struct process_walk *walk, struct process *process);
void processes_end_walk(struct process_walk *walk);
/* Returns the folder of one process or thread. Fails with ESRCH if it is not in the set. */
int processes_open(const struct process_set *set, pid_t pid);
/* Signals every process but the init or, if `foreground`, those in the guest's process group. */
int processes_signal(const struct process_set *set, int signal_number, bool foreground);
