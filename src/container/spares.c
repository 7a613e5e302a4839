/* Which cell a job gets, and how many spares to keep. */
#include "base/cleanup.h"
#include "base/clock.h"
#include "container/pool.h"

#include <event2/event.h>
#include <sys/param.h>

/* A rush is over when no job has had to wait for this long. */
#define CALM_US US_PER_S
enum {
    FIRST_SPARES = 2,
    SPARES_MAX = 16,
    SPENT_NETWORKS_MAX = 16,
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
           cell->terms.fresh == terms->fresh && cell->terms.template == terms->template &&
           (can_pause || !terms->pausable);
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
    event_add(pool->calm, &span);
}

/*
 * Discards the ready spares beyond those wanted, and returns how many suit the latest job. Each template also
 * keeps some of other kinds, in case jobs alternate.
 */
static size_t trim(struct pool *pool)
{
    size_t suitable = 0, others[TEMPLATES_MAX] = { 0 };
    /* A single-use Sandbox wants no spares, but its first cell is for the job that is about to come. */
    size_t most = MAX(pool->spares_wanted, 1);
    for (struct cell *cell = TAILQ_FIRST(&pool->cells), *next; cell; cell = next) {
        next = TAILQ_NEXT(cell, in_pool);
        size_t *kept = suits(cell, &pool->wanted) ? &suitable : &others[cell->terms.template];
        if (cell_is_spare(cell) && *kept >= most && cell->state == CELL_READY)
            cell_discard(cell);
        else
            *kept += cell_is_spare(cell);
    }
    return suitable;
}

static void on_calm(evutil_socket_t fd, short what, void *context)
{
    struct pool *pool = context;
    (void)fd, (void)what;
    fds_close(&pool->spent_networks);
    pool->spares_wanted = MIN(pool->spares_wanted, most_spares(pool, false));
    trim(pool);
}

/* The kernel waits as long to clear one away as many, so in a rush they gather. None is used again. */
void pool_drop_network(struct pool *pool, int network_fd)
{
    if (network_fd >= 0)
        fds_add(&pool->spent_networks, network_fd);
    if (pool->spent_networks.count == SPENT_NETWORKS_MAX || !evtimer_pending(pool->calm, NULL))
        fds_close(&pool->spent_networks);
}

/* The one that is nearest to ready, and of those one that has copied its template's memory ahead. */
static struct cell *best_spare(const struct pool *pool, const struct cell_terms *terms, uint64_t memory_bytes)
{
    struct cell *best = NULL, *cell;
    TAILQ_FOREACH (cell, &pool->cells, in_pool) {
        if (!cell_is_spare(cell) || !suits(cell, terms) ||
            cell->copy_ahead_bytes > memory_bytes / COPY_AHEAD_SHARE)
            continue;
        if (!best || cell->state > best->state || (cell->state == best->state && cell->copy_ahead_bytes > 0))
            best = cell;
    }
    return best;
}

struct cell *pool_take(struct pool *pool, const struct job *job, struct error *err)
{
    const struct request *request = &job->request;
    struct cell_terms terms = terms_for(pool, &request->limits, job->is_session || request->has_tools);
    struct cell *cell = NULL;
    pool->has_served |= pool->nursery != NULL;
    terms.fresh |= request->needs_fresh;
    if (!request->needs_fresh) {
        terms.template = templates_choose(pool, job);
        pool->wanted = terms;
        uint64_t taken_bytes = MIN(request->file_bytes + request->code.size, request->limits.memory_bytes);
        cell = best_spare(pool, &terms, job->is_session ? 0 : request->limits.memory_bytes - taken_bytes);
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
    size_t unready = 0;
    TAILQ_FOREACH (cell, &pool->cells, in_pool)
        if (cell->state < CELL_READY && (cell->user || ++unready > most_spares(pool, false)))
            return true;
    return false;
}

void pool_refill(struct pool *pool)
{
    for (size_t count = trim(pool); count < pool->spares_wanted && order(pool, &pool->wanted, NULL);)
        count++;
    templates_start_wanted(pool);
}

void spares_stock_template(struct pool *pool, uint8_t index)
{
    struct cell_terms terms = pool->wanted;
    terms.template = index;
    /* The new template may need the memory that was spent on copies. */
    for (struct cell *cell = TAILQ_FIRST(&pool->cells), *next; cell; cell = next) {
        next = TAILQ_NEXT(cell, in_pool);
        if (cell_is_spare(cell) && cell->copy_ahead_bytes > 0)
            cell_discard(cell);
    }
    for (size_t count = 0; count < FIRST_SPARES && order(pool, &terms, NULL);)
        count++;
}

void spares_drop_template(struct pool *pool, uint8_t index)
{
    if (pool->wanted.template == index)
        pool->wanted.template = 0;
    for (struct cell *cell = TAILQ_FIRST(&pool->cells), *next; cell; cell = next) {
        next = TAILQ_NEXT(cell, in_pool);
        if (cell_is_spare(cell) && cell->terms.template == index)
            cell_discard(cell);
    }
}

int spares_complete_plan(struct pool *pool)
{
    write_command(pool, NULL, &pool->view.plan);
    return pool->view.plan.failed ? -1 : 0;
}

int spares_open(struct pool *pool)
{
    pool->wanted = terms_for(pool, &pool->options->limits, false);
    pool->spares_wanted = sandbox_is_single_use(pool->sandbox) ? 0 : FIRST_SPARES;
    pool->calm = evtimer_new(pool->events, on_calm, pool);
    return pool->calm && order(pool, &pool->wanted, NULL) ? 0 : -1;
}

void spares_close(struct pool *pool)
{
    if (pool->calm)
        event_free(pool->calm);
    fds_close(&pool->spent_networks);
}
