/* A pool's life: it opens, has its cells made, and starts again if their makers die. */
#include "container/pool.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/process.h"
#include "jail/landlock.h"
#include "jail/remedy.h"

#include <event2/event.h>
#include <signal.h>

enum {
    /* Few enough that their notes always fit in the makers' sockets. */
    IN_THE_MAKING_MAX = 16
};

static void on_note(void *context, enum maker from, const struct note *note, struct fds *fds)
{
    struct pool *pool = context;
    struct cell *cell;
    if (note->type == NOTE_TEMPLATE_READY && from != MAKER_WARDEN) {
        templates_ready(pool, (uint8_t)(from - MAKER_TEMPLATE), note);
        event_active(pool->tender, 0, 0);
        return;
    }
    TAILQ_FOREACH (cell, &pool->cells, in_pool)
        if (note->type == NOTE_EXITED ? cell->guest_pid == note->pid : cell->id == note->cell)
            break;
    /* A template may speak only of its own guests. */
    if (cell && (from == MAKER_WARDEN || (from == cell_maker(cell) && cell->state >= CELL_FORKING)))
        cell_take_note(cell, note, fds);
    else if (note->type == NOTE_BUILT && from == MAKER_WARDEN && fds->count > BUILT_INIT)
        process_signal(fds->fd[BUILT_INIT], SIGKILL);
}

static void on_nursery_failed(void *pool, enum maker maker, const struct error *err)
{
    if (maker == MAKER_WARDEN || !templates_give_up(pool, (uint8_t)(maker - MAKER_TEMPLATE)))
        pool_reset(pool, err);
}

static int start_nursery(struct pool *pool, struct error *err)
{
    static const struct nursery_handlers handlers = { on_note, on_nursery_failed };
    return (pool->nursery = nursery_new(pool->events, &handlers, pool, err)) ? 0 : -1;
}

static int send_plan(struct pool *pool, struct error *err)
{
    return nursery_send_plan(pool->nursery, record_of(&pool->view.plan), !pool->always_fresh, err);
}

static int start_template(struct pool *pool, struct error *err)
{
    if (pool->always_fresh)
        return 0;
    pool->templates.all[0].state = TEMPLATE_STARTING;
    return nursery_start_template(pool->nursery, pool->cgroups, pool->options->limits.memory_bytes, err);
}

static struct cell *next_to_build(const struct pool *pool)
{
    struct cell *cell, *next = NULL;
    size_t in_the_making = 0;
    TAILQ_FOREACH (cell, &pool->cells, in_pool) {
        in_the_making += cell->state == CELL_BUILDING || cell->state == CELL_FORKING;
        bool has_maker =
            cell->terms.fresh || pool->templates.all[cell->terms.template].state == TEMPLATE_READY;
        if (!next && cell->state == CELL_QUEUED && has_maker)
            next = cell;
    }
    return in_the_making < IN_THE_MAKING_MAX ? next : NULL;
}

/* All making starts here, from the event loop, so that no failure calls back into whoever ordered a cell. */
static void on_tend(evutil_socket_t fd, short what, void *context)
{
    struct pool *pool = context;
    struct error err;
    (void)fd, (void)what;
    if (!pool->nursery && !TAILQ_EMPTY(&pool->cells) &&
        (start_nursery(pool, &err) < 0 || send_plan(pool, &err) < 0 || start_template(pool, &err) < 0)) {
        pool_reset(pool, &err);
        return;
    }
    for (struct cell *cell; (cell = next_to_build(pool));)
        cell_build(cell);
}

static void list_layers(const struct pool *pool, struct strings *layers)
{
    static const char *const always[] = { "user_namespace", "mount_namespace", "pid_namespace",
                                          "ipc_namespace",  "uts_namespace",   "network_namespace",
                                          "read_only_root", "no_capabilities", "no_new_privs",
                                          "seccomp",        "rlimits" };
    for (size_t i = 0; i < COUNT_OF(always); i++)
        strings_add(layers, pool->slots && text_equal(always[i], "mount_namespace") ? "chroot" : always[i]);
    if (landlock_version() > 0)
        strings_add(layers, "landlock");
    strings_add(layers, pool->cgroups ? "cgroup" : "sampled_limits");
    strings_extend(layers, &pool->view.layers);
}

void pool_cell_ready(struct pool *pool, const char *python_version)
{
    const struct image *image = pool->view.image;
    event_active(pool->tender, 0, 0);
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
    event_active(pool->tender, 0, 0);
}

static void end_all(struct pool *pool)
{
    struct cell *cell;
    TAILQ_FOREACH (cell, &pool->cells, in_pool) {
        if (cell->init_fd >= 0)
            cell_kill(cell);
        cell->state = CELL_DEAD;
    }
    nursery_free(pool->nursery);
    pool->nursery = NULL;
    pool->wanted.template = 0;
    templates_reset(pool);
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

/* Limits are sampled only if the host refused a cgroup, as `err` says, and the user did not ask for one. */
static int do_without_cgroups(struct pool *pool, struct error *err)
{
    cgroup_tree_free(pool->cgroups);
    pool->cgroups = NULL;
    bool required = pool->options->cgroup_parent || strings_has(&pool->options->require, "cgroup");
    return required || err->kind != ERROR_UNAVAILABLE ? remedy_for_cgroups(err) : 0;
}

static int locate_cgroups(struct pool *pool, struct error *err)
{
    const char *parent = pool->options->cgroup_parent;
    if (record_text(record_of(&pool->view.plan), "slotted"))
        return (pool->slots = slots_new(&pool->view.plan, err)) ? 0 : -1;
    if (parent)
        record_add_text(&pool->view.plan, "cgroup_parent", parent);
    if (parent && text_equal(parent, "none"))
        return 0;
    return (pool->cgroups = cgroup_tree_locate(parent, err)) ? 0 : do_without_cgroups(pool, err);
}

static int make_cgroups(struct pool *pool, struct error *err)
{
    return pool->cgroups && cgroup_tree_make(pool->cgroups, err) < 0 ? do_without_cgroups(pool, err) : 0;
}

/* Cgroups are located first: the supervisor may move to another, and the warden must be there too. */
int pool_prepare(struct pool *pool, struct error *err)
{
    return locate_cgroups(pool, err) < 0 ? -1 : start_nursery(pool, err);
}

int pool_open(struct pool *pool, struct error *err)
{
    view_add(&pool->view, "bind", "/dev/zero", "/dev/zero");
    if (spares_complete_plan(pool) < 0)
        return error_no_memory(err);
    /* The warden builds the root while we make the cgroups. */
    if (send_plan(pool, err) < 0 || make_cgroups(pool, err) < 0)
        return -1;
    pool->tender = event_new(pool->events, -1, 0, on_tend, pool);
    if (!pool->tender || templates_open(pool) < 0 || spares_open(pool) < 0)
        return error_no_memory(err);
    return start_template(pool, err);
}

void pool_close(struct pool *pool)
{
    end_all(pool);
    for (struct cell *cell = TAILQ_FIRST(&pool->cells), *next; cell; cell = next) {
        next = TAILQ_NEXT(cell, in_pool);
        cell_free(cell);
    }
    if (pool->tender)
        event_free(pool->tender);
    spares_close(pool);
    templates_close(pool);
    slots_free(pool->slots);
    cgroup_tree_free(pool->cgroups);
    view_free(&pool->view);
}
