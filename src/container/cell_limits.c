/* Limiting, measuring and pausing a cell: by its cgroup, its slot or a census, whichever it has. */
#include "base/clock.h"
#include "container/pool.h"

#include <signal.h>

/* A share of every core or more needs no cap, and the kernel's costs time to set. */
static uint64_t capped_share(const struct cell *cell, uint64_t cpus_milli)
{
    return cpus_milli < cell->pool->cores * MILLI_PER_CPU ? cpus_milli : 0;
}

int cell_open_cgroup(struct cell *cell, struct error *err)
{
    const struct limits *usual = &cell->pool->options->limits;
    /* The share is capped when a job comes, so that a small one does not slow the start. */
    const struct cgroup_limits limits = {
        .memory_bytes = usual->memory_bytes + cell->pool->view.host.memory_bytes,
        .processes = cell->terms.processes,
        .cpus_milli = usual->cpus_milli < MILLI_PER_CPU ? 0 : capped_share(cell, usual->cpus_milli),
        .pausable = cell->terms.pausable,
    };
    cell->cgroup = cgroup_take(cell->pool->cgroups, cell->id, &limits, &cell->cgroup_entries, err);
    return cell->cgroup ? 0 : -1;
}

int cell_limit(struct cell *cell, uint64_t memory_bytes, uint64_t cpus_milli, struct error *err)
{
    memory_bytes += cell->pool->view.host.memory_bytes;
    return cell->cgroup ? cgroup_update(cell->cgroup, memory_bytes, capped_share(cell, cpus_milli), err) : 0;
}

int cell_measure(struct cell *cell, uint64_t memory_bytes, struct usage *usage)
{
    if (cell->cgroup)
        return cgroup_measure(cell->cgroup, usage);
    memory_bytes += cell->pool->view.host.memory_bytes;
    if (cell->slot) {
        cell->census.taken_us = clock_now_us(); /* the next look at a paused cell is timed from this */
        return slot_measure(cell->slot, memory_bytes, usage);
    }
    return census_take(&cell->census, memory_bytes, cell->terms.processes, usage);
}

static void signal_processes(const struct cell *cell, int signal_number, bool foreground)
{
    if (cell->slot)
        slot_signal(cell->slot, signal_number, foreground);
    else
        census_signal(cell->proc_fd, signal_number, foreground);
}

void cell_interrupt(const struct cell *cell)
{
    signal_processes(cell, SIGINT, true);
}

int cell_pause(struct cell *cell, bool paused)
{
    if (cell->cgroup)
        return cgroup_pause(cell->cgroup, paused);
    signal_processes(cell, paused ? SIGSTOP : SIGCONT, false);
    return 0;
}
