#include "container/pool.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/process.h"
#include "jail/landlock.h"
#include "jail/remedy.h"

#include <event2/event.h>
#include <signal.h>

/* A rush is over when no job has had to wait for this long. */
#define CALM_US US_PER_S
#define BEHIND_US (20 * US_PER_MS)
enum {
    SPARES_MAX = 16,
    SPENT_NETWORKS_MAX = 16,
    /* Few enough that their notes always fit in the makers' sockets. */
    IN_THE_MAKING_MAX = 16,
};

static struct cell_terms terms_for(const struct pool *pool, const struct limits *limits, bool pausable)
{
    return (struct cell_terms){
        .disk_bytes = limits->disk_bytes,
        .processes = (uint32_t)limits->processes + pool->view.host.tasks,
        .sampled = !pool->cgroups,
        .slotted = pool->slots != NULL,
        .explain = pool->options->explain,
        .fresh = pool->always_fresh,
        .pausable = pausable,
        .networked = pool->options->allow_hosts.count > 0,
    };
}

static bool suits(const struct cell *cell, const struct cell_terms *terms)
{
    /* Only cgroup v1 must know beforehand that a cell may be paused. */
    bool can_pause =
        cell->terms.pausable || !cell->pool->cgroups || cgroup_tree_version(cell->pool->cgroups) == 2;
    return cell->terms.disk_bytes == terms->disk_bytes && cell->terms.processes == terms->processes &&
           cell->terms.fresh == terms->fresh && (can_pause || !terms->pausable);
}

static bool is_spare(const struct cell *cell)
{
    return !cell->user && !cell->is_special && cell->state <= CELL_READY;
}

/* `request` is NULL but for a job whose variables must be there from the start. */
static void write_command(const struct pool *pool, const struct request *request, struct buffer *record)
{
    AUTO_STRINGS struct strings variables = { 0 };
    AUTO_STRINGS struct strings prefixed = { 0 };
    const char *prefix = pool->view.host.variable_prefix;
    view_variables(pool->options, (request ? &request->limits : &pool->options->limits)->cpus_milli,
                   &variables);
    struct record fields = request ? request->record : (struct record){ 0 };
    for (struct field field; record_find(&fields, "env", &field);)
        strings_put_variable(&variables, field.data);
    record_add_texts(record, "arg", &pool->view.command);
    for (size_t i = 0; i < variables.count; i++)
        strings_addf(&prefixed, "%s%s", prefix ? prefix : "", variables.items[i]);
    record_add_texts(record, "env", &prefixed);
    record->failed |= variables.failed || prefixed.failed;
}

static struct cell *order(struct pool *pool, const struct cell_terms *terms, const struct request *special)
{
    if (++pool->cells_made == 0) /* 0 is the template's */
        pool->cells_made = 1;
    struct cell *cell = cell_new(pool, pool->cells_made, terms);
    if (!cell)
        return NULL;
    cell->is_special = special != NULL;
    if (terms->fresh)
        write_command(pool, special, &cell->command);
    if (cell->command.failed) {
        cell_free(cell);
        return NULL;
    }
    event_active(pool->tender, 0, 0);
    return cell;
}

/* Forked cells are small, and cost less when several are made together, so a rush has more of those. */
static size_t most_spares(const struct pool *pool, bool in_a_rush)
{
    size_t running = (size_t)pool->options->concurrency;
    size_t most = in_a_rush && !pool->always_fresh && !pool->slots ? 6 * running : running + 1;
    return most < SPARES_MAX ? most : SPARES_MAX;
}

/* A job that has to wait shows that demand has outgrown the pool. */
static void note_shortage(struct pool *pool)
{
    struct timeval span = clock_timeval(CALM_US);
    if (pool->spares_wanted > 0 && pool->spares_wanted < most_spares(pool, true))
        pool->spares_wanted++;
    pool->shortage_us = clock_now_us();
    event_add(pool->calm, &span);
}

static void on_calm(evutil_socket_t fd, short what, void *context)
{
    struct pool *pool = context;
    (void)fd, (void)what;
    fds_close(&pool->spent_networks);
    if (pool->spares_wanted <= most_spares(pool, false))
        return;
    size_t kept = 0;
    pool->spares_wanted = most_spares(pool, false);
    for (struct cell *cell = TAILQ_FIRST(&pool->cells), *next; cell; cell = next) {
        next = TAILQ_NEXT(cell, in_pool);
        if (is_spare(cell) && cell->state == CELL_READY && suits(cell, &pool->wanted) &&
            ++kept > pool->spares_wanted)
            cell_discard(cell);
    }
}

/* The kernel waits as long to clear one away as many, so in a rush they gather. None is used again. */
void pool_drop_network(struct pool *pool, int network_fd)
{
    if (network_fd >= 0)
        fds_add(&pool->spent_networks, network_fd);
    if (pool->spent_networks.count == SPENT_NETWORKS_MAX || !evtimer_pending(pool->calm, NULL))
        fds_close(&pool->spent_networks);
}

struct cell *pool_take(struct pool *pool, const struct job *job, struct error *err)
{
    const struct request *request = &job->request;
    struct cell_terms terms = terms_for(pool, &request->limits, job->is_session || request->has_tools);
    struct cell *cell = NULL, *each;
    pool->has_served |= pool->nursery != NULL;
    terms.fresh |= request->needs_fresh;
    if (!request->needs_fresh) {
        pool->wanted = terms;
        TAILQ_FOREACH (each, &pool->cells, in_pool)
            if (is_spare(each) && suits(each, &terms) && (!cell || each->state > cell->state))
                cell = each;
    }
    if (!request->needs_fresh && (!cell || cell->state != CELL_READY))
        note_shortage(pool);
    if (!cell && !(cell = order(pool, &terms, request->needs_fresh ? request : NULL)))
        error_no_memory(err);
    else if (cell->is_special)
        cell_expect_within(cell, request->limits.timeout_us + 4 * pool->opening_us + 5 * US_PER_S);
    return cell;
}

bool pool_is_behind(const struct pool *pool)
{
    const struct cell *cell;
    TAILQ_FOREACH (cell, &pool->cells, in_pool)
        if (cell->user && cell->state < CELL_READY)
            return true;
    return clock_now_us() < pool->shortage_us + BEHIND_US;
}

void pool_refill(struct pool *pool)
{
    size_t suitable = 0, others = 0;
    for (struct cell *cell = TAILQ_FIRST(&pool->cells), *next; cell; cell = next) {
        next = TAILQ_NEXT(cell, in_pool);
        if (!is_spare(cell))
            continue;
        /* Some of another kind stay, in case jobs alternate. */
        if (suits(cell, &pool->wanted))
            suitable++;
        else if (++others > pool->spares_wanted && cell->state == CELL_READY)
            cell_discard(cell);
    }
    while (suitable < pool->spares_wanted && order(pool, &pool->wanted, NULL))
        suitable++;
}

static void on_note(void *context, enum maker from, const struct note *note, struct fds *fds)
{
    struct pool *pool = context;
    struct cell *cell;
    if (note->type == NOTE_TEMPLATE_READY && from == MAKER_TEMPLATE) {
        pool->template = TEMPLATE_READY;
        event_active(pool->tender, 0, 0);
        return;
    }
    TAILQ_FOREACH (cell, &pool->cells, in_pool)
        if (note->type == NOTE_EXITED ? cell->guest_pid == note->pid : cell->id == note->cell)
            break;
    /* The template may speak only of its own guests. */
    if (cell && (from == MAKER_WARDEN || (!cell->terms.fresh && cell->state >= CELL_FORKING)))
        cell_take_note(cell, note, fds);
    else if (note->type == NOTE_BUILT && from == MAKER_WARDEN && fds->count > BUILT_INIT)
        process_signal(fds->fd[BUILT_INIT], SIGKILL);
}

static void on_nursery_failed(void *pool, const struct error *err)
{
    pool_reset(pool, err);
}

static int start_nursery(struct pool *pool, struct error *err)
{
    static const struct nursery_handlers handlers = { on_note, on_nursery_failed };
    return (pool->nursery = nursery_new(pool->events, &handlers, pool, err)) ? 0 : -1;
}

static int brief_nursery(struct pool *pool, struct error *err)
{
    if (nursery_send_plan(pool->nursery, record_of(&pool->view.plan), err) < 0)
        return -1;
    if (pool->always_fresh)
        return 0;
    pool->template = TEMPLATE_STARTING;
    return nursery_start_template(pool->nursery, pool->cgroups, pool->options->limits.memory_bytes, err);
}

static struct cell *next_to_build(const struct pool *pool)
{
    struct cell *cell, *next = NULL;
    size_t in_the_making = 0;
    TAILQ_FOREACH (cell, &pool->cells, in_pool) {
        in_the_making += cell->state == CELL_BUILDING || cell->state == CELL_FORKING;
        if (!next && cell->state == CELL_QUEUED && (cell->terms.fresh || pool->template == TEMPLATE_READY))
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
        (start_nursery(pool, &err) < 0 || brief_nursery(pool, &err) < 0)) {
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
    pool->template = TEMPLATE_NONE;
}

void pool_reset(struct pool *pool, const struct error *err)
{
    bool restart = pool->has_served && pool->template != TEMPLATE_STARTING;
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
    pool->spares_wanted = sandbox_is_single_use(sandbox) ? 0 : 2;
    TAILQ_INIT(&pool->cells);
}

static int open_cgroups(struct pool *pool, struct error *err)
{
    const char *parent = pool->options->cgroup_parent;
    if (record_text(record_of(&pool->view.plan), "slotted"))
        return (pool->slots = slots_new(&pool->view.plan, err)) ? 0 : -1;
    if (parent)
        record_add_text(&pool->view.plan, "cgroup_parent", parent);
    if (parent && text_equal(parent, "none"))
        return 0;
    pool->cgroups = cgroup_tree_new(parent, err);
    if (pool->cgroups || (!parent && !strings_has(&pool->options->require, "cgroup")))
        return 0;
    return remedy_for_cgroups(err);
}

/* Cgroups come first: the supervisor may move to another, and the warden must be there too. */
int pool_prepare(struct pool *pool, struct error *err)
{
    return open_cgroups(pool, err) < 0 ? -1 : start_nursery(pool, err);
}

int pool_open(struct pool *pool, struct error *err)
{
    /* A shared mapping of /dev/zero is memory that sampling cannot see. /dev/full reads the same. */
    view_add(&pool->view, "bind", "/dev/zero", pool->cgroups ? "/dev/zero" : "/dev/full");
    write_command(pool, NULL, &pool->view.plan);
    pool->wanted = terms_for(pool, &pool->options->limits, false);
    pool->tender = event_new(pool->events, -1, 0, on_tend, pool);
    pool->calm = evtimer_new(pool->events, on_calm, pool);
    if (pool->view.plan.failed || !pool->tender || !pool->calm || !order(pool, &pool->wanted, NULL))
        return error_no_memory(err);
    return brief_nursery(pool, err);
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
    if (pool->calm)
        event_free(pool->calm);
    fds_close(&pool->spent_networks);
    slots_free(pool->slots);
    cgroup_tree_free(pool->cgroups);
    view_free(&pool->view);
}
