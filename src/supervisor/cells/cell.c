/* A cell's beginning and end. */
#include "supervisor/cells/cell.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/watch.h"
#include "supervisor/cells/pool.h"

#include <event2/event.h>

/* Long, since a start may include the import of large preloads on a slow machine. */
#define START_TIMEOUT_US (300 * US_PER_S)
#define DEATH_TIMEOUT_US (30 * US_PER_S)

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    struct cell *cell = context;
    struct error err;
    (void)fd, (void)what;
    if (cell->is_reserved && cell->state < CELL_READY) {
        error_set(&err, ERROR_OPTION, "env: the interpreter did not start in time with these variables");
        cell_fail(cell, &err);
        return;
    }
    error_set(&err, ERROR_SANDBOX,
              cell->state == CELL_KILLED ? "a killed guest did not die within 30 seconds"
                                         : "the interpreter did not start within 5 minutes");
    pool_reset(cell->pool, &err);
}

struct cell *cell_new(struct pool *pool, uint32_t id, const struct cell_config *config)
{
    struct cell *cell = calloc(1, sizeof *cell);
    struct event *timer = cell ? evtimer_new(pool->events, on_timer, cell) : NULL;
    if (!timer) {
        free(cell);
        return NULL;
    }
    *cell = (struct cell){
        .pool = pool, .id = id, .config = *config, .timer = timer, .stream_fd = { -1, -1, -1 }
    };
    cell->workspace_fd = cell->layers_fd = cell->sizes_fd = cell->spool_fd = cell->proxy_port_fd = -1;
    cell->input_fd = -1;
    TAILQ_INSERT_TAIL(&pool->cells, cell, in_pool);
    deadline_arm(cell->timer, START_TIMEOUT_US);
    return cell;
}

void cell_expect_within(struct cell *cell, uint64_t span_us)
{
    deadline_arm(cell->timer, span_us < START_TIMEOUT_US ? span_us : START_TIMEOUT_US);
}

void cell_fail(struct cell *cell, const struct error *err)
{
    const struct cell_handlers *handlers = cell->handlers;
    struct pool *pool = cell->pool;
    void *user = cell->user;
    /* The user is told first, since it may still have events on the cell's descriptors. */
    cell->user = NULL;
    cell->is_reserved = true;
    if (user)
        handlers->failed(user, err);
    cell_discard(cell);
    pool_cell_failed(pool, err);
}

static void kill_processes(struct cell *cell, bool is_last_use)
{
    const struct limiter_ops *limiter = cell->pool->limiter->ops;
    cell->pool->driver->ops->kill(cell, is_last_use);
    if (cell->state >= CELL_KILLED)
        return;
    cell->state = CELL_KILLED;
    if (limiter->let_die)
        limiter->let_die(cell->limits);
    deadline_arm(cell->timer, DEATH_TIMEOUT_US);
}

void cell_kill(struct cell *cell)
{
    if (cell->state == CELL_FORKING || cell->state == CELL_READY)
        kill_processes(cell, false);
}

void cell_died(struct cell *cell)
{
    struct error err;
    bool expected = cell->state == CELL_KILLED;
    cell->state = CELL_DEAD;
    event_del(cell->timer);
    if (!expected) {
        error_set(&err, ERROR_SANDBOX, "a cell's init was killed from outside");
        cell_fail(cell, &err);
    } else if (cell->user) {
        cell->handlers->dead(cell->user);
    } else {
        cell_free(cell);
    }
}

static void close_streams(struct cell *cell)
{
    link_free(cell->control);
    cell->control = NULL;
    fd_close(&cell->spool_fd);
    fd_close(&cell->input_fd);
    fd_close(&cell->sizes_fd);
    fd_close(&cell->proxy_port_fd);
    for (size_t i = 0; i < COUNT_OF(cell->stream_fd); i++)
        fd_close(&cell->stream_fd[i]);
}

void cell_discard(struct cell *cell)
{
    cell->user = NULL;
    if (cell->state < CELL_FORKING || cell->state == CELL_DEAD) {
        cell_free(cell);
        return;
    }
    fd_close(&cell->workspace_fd);
    fd_close(&cell->layers_fd);
    kill_processes(cell, true);
    close_streams(cell);
}

void cell_free(struct cell *cell)
{
    struct pool *pool = cell->pool;
    TAILQ_REMOVE(&pool->cells, cell, in_pool);
    close_streams(cell);
    fd_close(&cell->workspace_fd);
    fd_close(&cell->layers_fd);
    fds_close(&cell->cgroup_entries);
    if (cell->driver_state)
        pool->driver->ops->destroy(cell);
    if (cell->limits)
        pool->limiter->ops->close(cell->limits);
    event_free(cell->timer);
    buffer_free(&cell->command);
    buffer_free(&cell->refusal);
    free(cell);
}

void cell_interrupt(struct cell *cell)
{
    cell->pool->driver->ops->interrupt(cell);
}

void cell_act_as_guest(struct cell *cell, bool on)
{
    if (cell->pool->driver->ops->act_as_guest)
        cell->pool->driver->ops->act_as_guest(cell, on);
}
