/*
 * The one interface for limits. A limiter holds cells to their memory, process and CPU limits, and measures
 * them from outside. A Sandbox has one: cgroup_limiter.c where the host gives a cgroup, and sampler.c where
 * it does not.
 */
#pragma once

#include "base/error.h"
#include "base/fds.h"
#include "untrusted/processes.h"

#include <stdbool.h>

struct limit_values {
    uint64_t memory_bytes;
    uint64_t processes;
    uint64_t cpus_milli; /* 0: no cap */
    uint64_t disk_bytes; /* for a limiter that must count files itself */
    bool pausable;
};

/* What a cell has used. */
struct usage {
    uint64_t cpu_us;
    uint64_t peak_memory_bytes;
    uint64_t tasks;         /* processes and threads now, without the init */
    uint64_t forks_refused; /* only ever grows */
    uint64_t memory_kills;  /* processes that were killed for want of memory; only ever grows */
    bool out_of_memory;     /* in a session: its interpreter was killed for that, or must be */
    bool too_many_files;    /* only where the file system cannot refuse them */
};

/* A waiting guest, as its cell's driver found it. The driver owns all of this. */
struct guest_handles {
    const struct process_set *processes;
    int process_fd; /* the guest's folder in /proc */
    int scratch_fd; /* a folder of the cell's own tmpfs, or -1 if it has none */
    bool is_forked; /* it shares its pages with a template */
};

/* What the warm templates hold, for a limiter that cannot tell their memory from the cells'. */
struct template_memory {
    unsigned count;
    bool is_loading;
    uint64_t heap_bytes; /* the least that they hold */
};

/* One cell's limits. Each limiter's own struct starts with this. */
struct cell_limits {
    struct limiter *limiter;
    bool is_session; /* then `measure` ends child processes to keep the interpreter; see children.h */
};

struct limiter {
    const struct limiter_ops *ops;
    const char *layer;       /* its name in a result's `layers` */
    bool samples;            /* the kernel enforces nothing, so even a paused cell must be measured */
    bool caps_cpu;           /* if not, the caller keeps a cell to its share by pausing it */
    bool pauses_only_if_set; /* a cell can be paused only if it was opened as `pausable` */
};

struct limiter_ops {
    /* Adds to `join` the files to which the guest writes "0" to come under the limits. */
    struct cell_limits *(*open)(struct limiter *limiter, const struct limit_values *values, struct fds *join,
                                struct error *err);
    /* Checks from outside that the waiting guest is under the limits, and starts to measure it. */
    int (*attach)(struct cell_limits *limits, const struct guest_handles *guest, struct error *err);
    int (*update)(struct cell_limits *limits, uint64_t memory_bytes, uint64_t cpus_milli, struct error *err);
    int (*measure)(struct cell_limits *limits, struct usage *usage);
    /* After `measure`: the memory that the cell holds now and the kernel could not reclaim. */
    int (*held_memory)(struct cell_limits *limits, uint64_t *bytes);
    int (*pause)(struct cell_limits *limits, bool paused);
    /* Once the cell's processes are gone. */
    void (*close)(struct cell_limits *limits);
    void (*free)(struct limiter *limiter);

    /* The rest may be NULL. */

    /* Lets killed processes run, as they must in order to die. */
    void (*let_die)(struct cell_limits *limits);
    /* The guest's parent is outside the cell, and reports the CPU time of the guest that it reaped. */
    void (*guest_exited)(struct cell_limits *limits, uint64_t cpu_us);
    /* Adds the descriptors that a new cell factory needs. */
    int (*connect_factory)(struct limiter *limiter, struct fds *fds);
    void (*templates_changed)(struct limiter *limiter, const struct template_memory *templates);
};

struct cgroup_tree;
/* These return NULL when memory runs out. `tree` must outlive its limiter. */
struct limiter *cgroup_limiter_new(struct cgroup_tree *tree);
struct limiter *sampler_new(void);
