/* A cell's beginning and end. */
#include "container/cell.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/process.h"
#include "container/pool.h"

#include <event2/event.h>
#include <signal.h>

/* Long, since a start may include the import of large preloads on a slow machine. */
#define START_TIMEOUT_US (300 * US_PER_S)
#define DEATH_TIMEOUT_US (30 * US_PER_S)

static void arm(struct cell *cell, uint64_t after_us)
{
    struct timeval span = clock_timeval(after_us);
    event_add(cell->timer, &span);
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    struct cell *cell = context;
    struct error err;
    (void)fd, (void)what;
    if (cell->is_special && cell->state < CELL_READY) {
        error_set(&err, ERROR_OPTION, "env: the interpreter did not start in time with these variables");
        cell_fail(cell, &err);
        return;
    }
    error_set(&err, ERROR_SANDBOX,
              cell->state == CELL_KILLED ? "a killed guest did not die within 30 seconds"
                                         : "the interpreter did not start within 5 minutes");
    pool_reset(cell->pool, &err);
}

struct cell *cell_new(struct pool *pool, uint32_t id, const struct cell_terms *terms)
{
    struct cell *cell = calloc(1, sizeof *cell);
    struct event *timer = cell ? evtimer_new(pool->events, on_timer, cell) : NULL;
    if (!timer) {
        free(cell);
        return NULL;
    }
    *cell =
        (struct cell){ .pool = pool, .id = id, .terms = *terms, .timer = timer, .stream_fd = { -1, -1, -1 } };
    cell->init_fd = cell->proc_fd = cell->guest_fd = cell->workspace_fd = cell->spool_fd = cell->listener_fd =
        -1;
    cell->doorway_fd = cell->network_fd = -1;
    TAILQ_INSERT_TAIL(&pool->cells, cell, in_pool);
    arm(cell, START_TIMEOUT_US);
    return cell;
}

void cell_expect_within(struct cell *cell, uint64_t span_us)
{
    arm(cell, span_us < START_TIMEOUT_US ? span_us : START_TIMEOUT_US);
}

void cell_fail(struct cell *cell, const struct error *err)
{
    const struct cell_handlers *handlers = cell->handlers;
    struct pool *pool = cell->pool;
    void *user = cell->user;
    /* The user may still have events on the cell's descriptors, so it lets go first. */
    cell->user = NULL;
    cell->is_special = true;
    if (user)
        handlers->failed(user, err);
    cell_discard(cell);
    pool_cell_failed(pool, err);
}

void cell_kill(struct cell *cell)
{
    if (cell->state >= CELL_KILLED)
        return;
    cell->state = CELL_KILLED;
    /* When an init dies the kernel kills its whole namespace, but the guest need not wait for that. */
    if (cell->guest_fd >= 0)
        process_signal(cell->guest_fd, SIGKILL);
    if (cell->slot)
        slot_kill(cell->slot, cell->init_fd);
    else
        process_signal(cell->init_fd, SIGKILL);
    if (cell->cgroup)
        cgroup_release(cell->cgroup);
    arm(cell, DEATH_TIMEOUT_US);
}

static void close_handles(struct cell *cell)
{
    link_free(cell->control);
    cell->control = NULL;
    if (cell->listener)
        event_free(cell->listener);
    cell->listener = NULL;
    int *fds[] = { &cell->workspace_fd, &cell->proc_fd,      &cell->guest_fd,
                   &cell->spool_fd,     &cell->listener_fd,  &cell->stream_fd[0],
                   &cell->stream_fd[1], &cell->stream_fd[2], &cell->doorway_fd };
    for (size_t i = 0; i < COUNT_OF(fds); i++)
        fd_close(fds[i]);
}

void cell_discard(struct cell *cell)
{
    cell->user = NULL;
    if (cell->state == CELL_DEAD || !cell->death) {
        if (cell->init_fd >= 0)
            process_signal(cell->init_fd, SIGKILL);
        cell_free(cell);
        return;
    }
    /* Whoever lets go of a mount last must tear it down, and that should be the init, not us. */
    fd_close(&cell->workspace_fd);
    fd_close(&cell->proc_fd);
    cell_kill(cell);
    close_handles(cell);
}

void cell_free(struct cell *cell)
{
    TAILQ_REMOVE(&cell->pool->cells, cell, in_pool);
    close_handles(cell);
    if (cell->death)
        event_free(cell->death);
    event_free(cell->timer);
    fd_close(&cell->init_fd);
    pool_drop_network(cell->pool, cell->network_fd);
    slot_free(cell->slot);
    fds_close(&cell->cgroup_entries);
    cgroup_give_back(cell->pool->cgroups, cell->cgroup);
    buffer_free(&cell->command);
    free(cell);
}
