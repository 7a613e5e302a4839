/* A cell's limits, as the pool's limiter is told them. A program that hosts the interpreter gets extra
 * memory. */
#include "supervisor/cells/pool.h"

#include <sys/statfs.h>

/* A share of every core or more needs no cap, and the kernel's costs time to set. */
static uint64_t capped_share(const struct cell *cell, uint64_t cpus_milli)
{
    return cpus_milli < cell->pool->cores * MILLI_PER_CPU ? cpus_milli : 0;
}

int cell_open_limits(struct cell *cell, struct error *err)
{
    struct pool *pool = cell->pool;
    const struct limits *usual = &pool->options->limits;
    /* A share below one core is set only when a job comes, so that it does not slow the start. */
    const struct limit_values values = {
        .memory_bytes = usual->memory_bytes + pool->environment.host.memory_bytes,
        .processes = cell->config.processes,
        .cpus_milli = usual->cpus_milli < MILLI_PER_CPU ? 0 : capped_share(cell, usual->cpus_milli),
        .disk_bytes = cell->config.disk_bytes,
        .pausable = cell->config.pausable,
    };
    cell->limits = pool->limiter->ops->open(pool->limiter, &values, &cell->cgroup_entries, err);
    return cell->limits ? 0 : -1;
}

int cell_limit(struct cell *cell, uint64_t memory_bytes, uint64_t cpus_milli, struct error *err)
{
    memory_bytes += cell->pool->environment.host.memory_bytes;
    return cell->pool->limiter->ops->update(cell->limits, memory_bytes, capped_share(cell, cpus_milli), err);
}

int cell_measure(struct cell *cell, struct usage *usage)
{
    if (cell->pool->limiter->ops->measure(cell->limits, usage) < 0)
        return -1;
    if (cell->pool->driver->ops->add_usage)
        cell->pool->driver->ops->add_usage(cell, usage);
    return 0;
}

struct disk_use cell_measure_disk(struct cell *cell, bool is_exact)
{
    struct statfs scratch;
    if (cell->pool->driver->ops->measure_disk)
        return cell->pool->driver->ops->measure_disk(cell, is_exact);
    if (fstatfs(cell->workspace_fd, &scratch) < 0)
        return (struct disk_use){ .bytes = cell->config.disk_bytes };
    return (struct disk_use){ (scratch.f_blocks - scratch.f_bfree) * (uint64_t)scratch.f_bsize,
                              .is_full =
                                  scratch.f_bavail == 0 || (scratch.f_files > 0 && scratch.f_ffree == 0) };
}

int cell_held_memory(struct cell *cell, uint64_t *bytes)
{
    return cell->pool->limiter->ops->held_memory(cell->limits, bytes);
}

int cell_pause(struct cell *cell, bool paused)
{
    return cell->pool->limiter->ops->pause(cell->limits, paused);
}
