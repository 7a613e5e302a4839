/* The limiter that gives each cell a cgroup. */
#include "limits/cgroup_session.h"
#include "limits/cgroup_tree.h"

#include <stdlib.h>

struct cgroup_limiter {
    struct limiter limiter;
    struct cgroup_tree *tree;
};

struct cgroup_cell {
    struct cell_limits limits;
    struct cgroup *cgroup;
    struct guest_handles guest;
    struct cgroup_session session;
};

static struct cgroup_tree *tree_of(struct limiter *limiter)
{
    return ((struct cgroup_limiter *)limiter)->tree;
}

static struct cgroup *cgroup_of(struct cell_limits *limits)
{
    return ((struct cgroup_cell *)limits)->cgroup;
}

static struct cell_limits *open_limits(struct limiter *limiter, const struct limit_values *values,
                                       struct fds *join, struct error *err)
{
    struct cgroup_cell *cell = malloc(sizeof *cell);
    if (!cell) {
        error_no_memory(err);
        return NULL;
    }
    *cell = (struct cgroup_cell){ { limiter }, cgroup_take(tree_of(limiter), values, join, err) };
    if (cell->cgroup)
        return &cell->limits;
    free(cell);
    return NULL;
}

static int attach(struct cell_limits *limits, const struct guest_handles *guest, struct error *err)
{
    ((struct cgroup_cell *)limits)->guest = *guest;
    return cgroup_check_member(cgroup_of(limits), guest->process_fd, err);
}

static int update(struct cell_limits *limits, uint64_t memory_bytes, uint64_t cpus_milli, struct error *err)
{
    return cgroup_update(cgroup_of(limits), memory_bytes, cpus_milli, err);
}

static int measure(struct cell_limits *limits, struct usage *usage)
{
    struct cgroup_cell *cell = (struct cgroup_cell *)limits;
    return limits->is_session ? cgroup_session_measure(&cell->session, cell->cgroup, &cell->guest, usage)
                              : cgroup_measure(cell->cgroup, usage);
}

static int held_memory(struct cell_limits *limits, uint64_t *bytes)
{
    return cgroup_held_memory(cgroup_of(limits), bytes);
}

static int set_paused(struct cell_limits *limits, bool paused)
{
    return cgroup_pause(cgroup_of(limits), paused);
}

static void let_die(struct cell_limits *limits)
{
    cgroup_let_die(cgroup_of(limits));
}

static void close_limits(struct cell_limits *limits)
{
    cgroup_give_back(tree_of(limits->limiter), cgroup_of(limits));
    free(limits);
}

static void free_limiter(struct limiter *limiter)
{
    free(limiter);
}

struct limiter *cgroup_limiter_new(struct cgroup_tree *tree)
{
    static const struct limiter_ops ops = { open_limits,  attach,       update,
                                            measure,      held_memory,  set_paused,
                                            close_limits, free_limiter, .let_die = let_die };
    struct cgroup_limiter *made = malloc(sizeof *made);
    if (!made)
        return NULL;
    *made = (struct cgroup_limiter){
        { &ops, "cgroup", .caps_cpu = tree->caps_cpu, .pauses_only_if_set = tree->own.version == 1 }, tree
    };
    return &made->limiter;
}
