/*
 * Cells inside gVisor, whose older releases have no mount namespaces, setns() or pidfds. There a cell's files
 * are a tree of mounts that the agent builds, and that the guest enters by chroot(). Its other namespaces are
 * made by forking, so its init is a child of the template, and talks to the agent over a socket.
 *
 *   driver.c     in the agent: the cell driver
 *   mounts.c     in the agent: a cell's files
 *   limiter.c    in the agent: processes and CPU time, through gVisor's own cgroups
 *   memory.c     in the agent: how much of the kernel's memory is one cell's
 *   factory.c    the cell factory
 *   enter.c      a cell's init, and the steps that confine its guest
 */
#pragma once

#include "confine/identity.h"
#include "gvisor/enter.h"
#include "limits/children.h"
#include "limits/limiter.h"
#include "untrusted/record.h"

#include <sys/queue.h>

/* A name that gVisor has cached keeps a dead cell's processes and network in its memory. */
#define GVISOR_SMALL_CACHE "dentry_cache_limit=32"
#define GVISOR_STATUS_BYTES 2048

/* mounts.c */

struct cell_mounts {
    int kernel_root_fd;
    const struct buffer *plan;
    uint32_t id;
    int writable_fd, workdir_fd, layers_fd;
};

/* Sets the last three; `layers_fd` only if there are overlays. Call cell_mounts_remove() even if it fails. */
int cell_mounts_build(struct cell_mounts *mounts, uint64_t disk_bytes, struct error *err);
void cell_mounts_remove(struct cell_mounts *mounts);
uid_t cell_mounts_user(const struct cell_mounts *mounts);

/* limiter.c and memory.c */

enum gvisor_gauge {
    GAUGE_CPU_TIME,
    GAUGE_TASKS,
    GAUGE_MEMBERS,
    GAUGE_THREADS,
    GAUGE_COUNT
};

struct gvisor_limiter {
    struct limiter limiter;
    uint64_t cores;
    unsigned hierarchies; /* of cgroups */
    uint32_t groups_made;
    LIST_HEAD(, gvisor_limits) cells;
    struct template_memory templates;
    uint64_t template_other_bytes; /* their spares, and gVisor's rounding up: measured when no job runs */
    uint64_t idle_bytes;           /* the kernel's pages when it last had no cell */
    uint64_t heap_bytes;           /* its heap when a cell last came or went */
    uint64_t unfreed_bytes, unfreed_at_us; /* what dead processes may still have held at that time */
};

struct gvisor_limits {
    struct cell_limits limits;
    struct limit_values values;
    uint32_t group;
    int scratch_fd, gauge_fd[GAUGE_COUNT];
    pid_t guest_pid; /* 0 until it has been inspected */
    LIST_ENTRY(gvisor_limits) entry;
    uint64_t counted_cpu_us, cpu_us, cpu_credit_us, measured_us, times_full;

    uint64_t shared_bytes;     /* the guest's memory that is still the template's */
    uint64_t first_heap_bytes; /* the kernel's heap before the guest had a job */
    uint64_t estimated_page_bytes, estimated_bytes, peak_bytes, files;
    uint64_t weigh_after_us, heap_after_us, count_after_us;
    struct child_kills kills;
    bool is_over, is_paused;
};

static inline struct gvisor_limiter *gvisor_limiter_of(const struct gvisor_limits *cell)
{
    return (struct gvisor_limiter *)cell->limits.limiter;
}

struct limiter *gvisor_limiter_new(struct error *err);
/* The cell's only process, or 0 if it has none or several. */
pid_t gvisor_only_process(const struct cell_limits *limits);
/* Signals every process but the init or, if `foreground`, those in the guest's process group. */
int gvisor_signal(const struct cell_limits *limits, int signal_number, bool foreground);
int gvisor_forbid_forks(const struct cell_limits *limits);

/* Fills `members` with the ids of the cell's processes or threads, for gvisor_next_member(). */
int gvisor_list_members(const struct gvisor_limits *cell, enum gvisor_gauge list, struct buffer *members,
                        const char **at);
/* 0 at the end. */
pid_t gvisor_next_member(const char **at);
/* Returns its resident memory. `status` is empty if the process has gone. */
uint64_t gvisor_read_status(pid_t pid, char status[GVISOR_STATUS_BYTES]);

void gvisor_memory_note_idle(struct gvisor_limiter *limiter);
void gvisor_memory_note_spare(struct gvisor_limits *cell);
void gvisor_memory_note_cell_ended(const struct gvisor_limits *cell);
void gvisor_memory_note_templates(struct limiter *limiter, const struct template_memory *templates);
/* Updates `is_over`, `files` and the cell's other figures. Call it before `measured_us` is first set. */
void gvisor_memory_sample(struct gvisor_limits *cell);
