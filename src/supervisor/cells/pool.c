/* A pool's life: it opens, has its cells made, and starts again if their makers die. */
#include "supervisor/cells/pool.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/process.h"
#include "confine/landlock.h"

#include <event2/event.h>
#include <fcntl.h>
#include <signal.h>

enum {
    /* Few enough that their packets always fit in the makers' sockets. */
    BUILDING_MAX = 16
};

static void on_packet(void *context, enum maker from, const struct packet *packet, struct fds *fds)
{
    struct pool *pool = context;
    struct cell *cell;
    if (packet->type == PACKET_TEMPLATE_READY && from != MAKER_FACTORY) {
        templates_ready(pool, (uint8_t)(from - MAKER_TEMPLATE), packet);
        event_active(pool->builder, 0, 0);
        return;
    }
    TAILQ_FOREACH (cell, &pool->cells, in_pool)
        if (packet->type == PACKET_EXITED ? cell->guest_pid == packet->pid : cell->id == packet->cell)
            break;
    /* A template may speak only of its own guests, and cannot vouch for them. */
    bool is_own_guest = cell && from == cell_maker(cell) && cell->state >= CELL_FORKING;
    if (cell && (from == MAKER_FACTORY || (is_own_guest && packet->type != PACKET_INSPECTED)))
        cell_take_packet(cell, packet, fds);
    else if (packet->type == PACKET_BUILT && from == MAKER_FACTORY && fds->count > BUILT_INIT)
        process_signal(fds->fd[BUILT_INIT], SIGKILL);
}

static void on_makers_failed(void *pool, enum maker maker, const struct error *err)
{
    if (maker == MAKER_FACTORY || !templates_give_up(pool, (uint8_t)(maker - MAKER_TEMPLATE)))
        pool_reset(pool, err);
}

static int start_makers(struct pool *pool, struct error *err)
{
    static const struct makers_handlers handlers = { on_packet, on_makers_failed };
    const struct makers_setting setting = { pool->events,  sandbox_spawner(pool->sandbox),
                                            pool->limiter, pool->driver,
                                            &handlers,     pool };
    return (pool->makers = makers_new(&setting, err)) ? 0 : -1;
}

static int start_template(struct pool *pool, struct error *err)
{
    if (pool->always_fresh || pool->templates.all[0].state != TEMPLATE_NONE)
        return 0;
    pool->templates.all[0].state = TEMPLATE_STARTING;
    return makers_start_template(pool->makers, pool->options->limits.memory_bytes, err);
}

static struct cell *next_to_build(const struct pool *pool)
{
    struct cell *cell, *next = NULL;
    size_t building = 0;
    TAILQ_FOREACH (cell, &pool->cells, in_pool) {
        building += cell->state == CELL_BUILDING || cell->state == CELL_FORKING;
        bool has_maker =
            cell->config.fresh || pool->templates.all[cell->config.template].state == TEMPLATE_READY;
        if (!next && cell->state == CELL_QUEUED && has_maker)
            next = cell;
    }
    return building < BUILDING_MAX ? next : NULL;
}

/* Cells are built only from the event loop, so that no failure calls back into whoever ordered one. */
static void on_build(evutil_socket_t fd, short what, void *context)
{
    struct pool *pool = context;
    struct error err;
    (void)fd, (void)what;
    if (TAILQ_EMPTY(&pool->cells))
        return;
    if ((!pool->makers && start_makers(pool, &err) < 0) || start_template(pool, &err) < 0) {
        pool_reset(pool, &err);
        return;
    }
    for (struct cell *cell; (cell = next_to_build(pool));)
        cell_build(cell);
}

static void list_layers(const struct pool *pool, struct strings *layers)
{
    const char *const namespaces[] = { "user_namespace", pool->driver->root_layer, "pid_namespace",
                                       "ipc_namespace",  "uts_namespace",          "network_namespace",
                                       "read_only_root" };
    static const char *const always[] = { "no_capabilities", "no_new_privs", "seccomp", "rlimits" };
    for (size_t i = 0; i < COUNT_OF(namespaces) && pool->driver->root_layer; i++)
        strings_add(layers, namespaces[i]);
    for (size_t i = 0; i < COUNT_OF(always); i++)
        strings_add(layers, always[i]);
    if (pool->has_landlock)
        strings_add(layers, "landlock");
    strings_add(layers, pool->limiter->layer);
    strings_extend(layers, &pool->environment.layers);
}

void pool_cell_ready(struct pool *pool, const char *python_version)
{
    const struct image *image = pool->environment.image;
    event_active(pool->builder, 0, 0);
    if (pool->is_open)
        return;
    struct description description = { .python_version = python_version,
                                       .image = image ? image->name : NULL,
                                       .image_digest = image ? image->digest : NULL };
    pool->is_open = true;
    pool->opening_us = clock_now_us() - pool->born_us;
    list_layers(pool, &description.layers);
    sandbox_ready(pool->sandbox, &description);
    strings_free(&description.layers);
    pool_refill(pool);
}

void pool_cell_failed(struct pool *pool, const struct error *err)
{
    sandbox_failed(pool->sandbox, err);
    event_active(pool->builder, 0, 0);
}

static void end_all(struct pool *pool)
{
    struct cell *cell;
    TAILQ_FOREACH (cell, &pool->cells, in_pool) {
        cell_kill(cell);
        cell->state = CELL_DEAD;
    }
    makers_free(pool->makers);
    pool->makers = NULL;
    pool->wanted.template = 0;
    templates_reset(pool);
    checkpoints_forget_all(sandbox_checkpoints(pool->sandbox));
}

void pool_reset(struct pool *pool, const struct error *err)
{
    bool restart = pool->has_served && pool->templates.all[0].state != TEMPLATE_STARTING;
    sandbox_failed(pool->sandbox, err);
    pool->has_served = false;
    end_all(pool);
    /* A user that was still waiting orders another cell, which comes after all these. */
    for (struct cell *cell; (cell = TAILQ_FIRST(&pool->cells)) && cell->state == CELL_DEAD;)
        cell_fail(cell, err);
    if (restart)
        pool_refill(pool);
}

void pool_init(struct pool *pool, struct sandbox *sandbox, bool always_fresh)
{
    pool->sandbox = sandbox;
    pool->events = sandbox_events(sandbox);
    pool->options = sandbox_options(sandbox);
    pool->born_us = clock_now_us();
    pool->cores = process_cores();
    pool->always_fresh = always_fresh;
    TAILQ_INIT(&pool->cells);
}

int pool_prepare(struct pool *pool, struct buffer *spawner_setup, struct error *err)
{
    const struct buffer *plan = &pool->environment.plan;
    environment_add(&pool->environment, "bind", "/dev/zero", "/dev/zero");
    pool->builder = event_new(pool->events, -1, 0, on_build, pool);
    if (!pool->builder || spares_complete_plan(pool) < 0 || templates_open(pool) < 0)
        return error_no_memory(err);
    record_add_text(spawner_setup, "program", pool->driver->factory);
    record_add(spawner_setup, "plan", plan->data, plan->size);
    if (!pool->always_fresh)
        record_add_text(spawner_setup, "has_template", "");
    /* Inside a tier's kernel they would take memory that its size does not allow for. */
    if (!pool->always_fresh && !record_text(sandbox_open_request(pool->sandbox), "_agent"))
        record_add_text(spawner_setup, "has_checkpoints", "");
    pool->has_landlock = landlock_version() > 0;
    return 0;
}

int pool_launch(struct pool *pool, struct fds *folders, struct error *err)
{
    struct checkpoints *checkpoints = sandbox_checkpoints(pool->sandbox);
    if (start_makers(pool, err) < 0 || makers_await_root(pool->makers, folders, err) < 0)
        return -1;
    if (folders->count == ROOT_COUNT) {
        checkpoints->read_fd = folders->fd[--folders->count];
        if ((checkpoints->write_fd = fcntl(folders->fd[ROOT_CHECKPOINTS], F_DUPFD_CLOEXEC, 0)) < 0)
            return error_errno(err, ERROR_SANDBOX, "cannot keep the folder for checkpoints");
    }
    return spares_open(pool) < 0 ? error_no_memory(err) : 0;
}

void pool_close(struct pool *pool)
{
    end_all(pool);
    for (struct cell *cell = TAILQ_FIRST(&pool->cells), *next; cell; cell = next) {
        next = TAILQ_NEXT(cell, in_pool);
        cell_free(cell);
    }
    if (pool->builder)
        event_free(pool->builder);
    spares_close(pool);
    templates_close(pool);
    if (pool->driver)
        pool->driver->ops->free(pool->driver);
    if (pool->limiter)
        pool->limiter->ops->free(pool->limiter);
    environment_free(&pool->environment);
}
