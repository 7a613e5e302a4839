/* Which cell a job gets, and how many spares to keep. */
#include "base/cleanup.h"
#include "base/clock.h"
#include "supervisor/cells/pool.h"
#include "untrusted/record.h"

#include <event2/event.h>
#include <sys/param.h>

/* A burst is over when no job has had to wait for this long. */
#define BURST_END_US US_PER_S
enum {
    FIRST_SPARES = 2,
    SPARES_MAX = 16,
};

static struct cell_config config_for(const struct pool *pool, const struct limits *limits, bool pausable)
{
    return (struct cell_config){
        .disk_bytes = limits->disk_bytes,
        .processes = (uint32_t)limits->processes + pool->environment.host.tasks,
        .kind = (uint8_t)pool->driver->kind,
        .sampled = pool->limiter->samples,
        .explain = pool->options->explain,
        .fresh = pool->always_fresh,
        /* With no cpu controller, a guest is kept to its share by pausing it. */
        .pausable = pausable || (!pool->limiter->samples && !pool->limiter->caps_cpu),
        .networked = pool->options->allow_hosts.count > 0,
    };
}

/* The shared root tells a guest only the Sandbox's usual limits, and not how much it has used. */
static bool needs_own_sizes(const struct pool *pool, const struct job *job)
{
    const struct limits *usual = &pool->options->limits, *own = &job->request.limits;
    bool differs = own->memory_bytes != usual->memory_bytes || own->cpus_milli != usual->cpus_milli;
    return (job->is_session || differs) && sizes_are_planned(&pool->environment);
}

static bool suits(const struct cell *cell, const struct cell_config *config)
{
    bool can_pause = cell->config.pausable || !cell->pool->limiter->pauses_only_if_set;
    return cell->config.disk_bytes == config->disk_bytes && cell->config.processes == config->processes &&
           cell->config.fresh == config->fresh && cell->config.template == config->template &&
           (can_pause || !config->pausable) && (cell->config.has_own_sizes || !config->has_own_sizes);
}

/* `request` is NULL but for a job whose variables must be there from the start. */
static void write_command(const struct pool *pool, const struct request *request, struct buffer *record)
{
    AUTO_STRINGS struct strings variables = { 0 };
    AUTO_STRINGS struct strings prefixed = { 0 };
    const char *prefix = pool->environment.host.variable_prefix;
    environment_variables(&pool->environment, pool->options,
                          (request ? &request->limits : &pool->options->limits)->cpus_milli, &variables);
    sizes_add_variables(pool->options, request ? &request->limits : &pool->options->limits, &variables);
    struct record fields = request ? request->record : (struct record){ 0 };
    for (struct field field; record_find(&fields, "env", &field);)
        strings_put_variable(&variables, field.data);
    record_add_texts(record, "arg", &pool->environment.command);
    for (size_t i = 0; i < variables.count; i++)
        strings_addf(&prefixed, "%s%s", prefix ? prefix : "", variables.items[i]);
    record_add_texts(record, "env", &prefixed);
    record->failed |= variables.failed || prefixed.failed;
}

static struct cell *order(struct pool *pool, const struct cell_config *config,
                          const struct request *own_request)
{
    if (++pool->cells_made == 0) /* 0 stands for the template */
        pool->cells_made = 1;
    struct cell *cell = cell_new(pool, pool->cells_made, config);
    if (!cell)
        return NULL;
    cell->is_reserved = own_request != NULL;
    if (config->fresh)
        write_command(pool, own_request, &cell->command);
    if (cell->command.failed) {
        cell_free(cell);
        return NULL;
    }
    event_active(pool->builder, 0, 0);
    return cell;
}

/* Forked cells are small, and cost less when several are made together, so in a burst we keep more of them.
 */
static size_t most_spares(const struct pool *pool, bool in_burst)
{
    size_t running = (size_t)pool->options->concurrency;
    size_t most =
        in_burst && !pool->always_fresh && pool->driver->has_cheap_cells ? 6 * running : running + 1;
    return most < SPARES_MAX ? most : SPARES_MAX;
}

/* A job that has to wait shows that demand has outgrown the pool. */
static void note_shortage(struct pool *pool)
{
    struct timeval span = clock_timeval(BURST_END_US);
    if (pool->spares_wanted > 0 && pool->spares_wanted < most_spares(pool, true))
        pool->spares_wanted++;
    event_add(pool->burst_end, &span);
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
        size_t *kept = suits(cell, &pool->wanted) ? &suitable : &others[cell->config.template];
        if (cell_is_spare(cell) && *kept >= most && cell->state == CELL_READY)
            cell_discard(cell);
        else
            *kept += cell_is_spare(cell);
    }
    return suitable;
}

static void on_burst_end(evutil_socket_t fd, short what, void *context)
{
    struct pool *pool = context;
    (void)fd, (void)what;
    if (pool->driver->ops->burst_ended)
        pool->driver->ops->burst_ended(pool->driver);
    pool->spares_wanted = MIN(pool->spares_wanted, most_spares(pool, false));
    trim(pool);
}

bool pool_is_in_burst(const struct pool *pool)
{
    return evtimer_pending(pool->burst_end, NULL);
}

/* The one that is nearest to ready, and of those one that has copied its template's memory ahead. */
static struct cell *best_spare(const struct pool *pool, const struct cell_config *config,
                               uint64_t memory_bytes)
{
    struct cell *best = NULL, *cell;
    TAILQ_FOREACH (cell, &pool->cells, in_pool) {
        if (!cell_is_spare(cell) || !suits(cell, config) ||
            cell->copy_ahead_bytes > memory_bytes / COPY_AHEAD_SHARE)
            continue;
        if (!best || cell->state > best->state || (cell->state == best->state && cell->copy_ahead_bytes > 0))
            best = cell;
    }
    return best;
}

struct cell *pool_take(struct pool *pool, const struct job *job, bool is_for_restore, struct error *err)
{
    const struct request *request = &job->request;
    struct cell_config config = config_for(pool, &request->limits, job->is_session || request->has_tools);
    const bool needs_fresh = request->needs_fresh && !is_for_restore;
    struct cell *cell = NULL;
    pool->has_served |= pool->makers != NULL;
    config.fresh |= needs_fresh;
    config.has_own_sizes = needs_own_sizes(pool, job);
    if (!needs_fresh) {
        config.template = is_for_restore ? 0 : templates_choose(pool, job); /* it has least to discard */
        pool->wanted = config;
        uint64_t taken_bytes = MIN(request->file_bytes + request->code.size, request->limits.memory_bytes);
        cell = best_spare(pool, &config, job->is_session ? 0 : request->limits.memory_bytes - taken_bytes);
    }
    if (!needs_fresh && (!cell || cell->state != CELL_READY))
        note_shortage(pool);
    if (!cell && !(cell = order(pool, &config, needs_fresh ? request : NULL)))
        error_no_memory(err);
    else if (cell->is_reserved)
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
    struct cell_config config = pool->wanted;
    config.template = index;
    /* The new template may need the memory that was spent on copies. */
    for (struct cell *cell = TAILQ_FIRST(&pool->cells), *next; cell; cell = next) {
        next = TAILQ_NEXT(cell, in_pool);
        if (cell_is_spare(cell) && cell->copy_ahead_bytes > 0)
            cell_discard(cell);
    }
    for (size_t count = 0; count < FIRST_SPARES && order(pool, &config, NULL);)
        count++;
}

void spares_drop_template(struct pool *pool, uint8_t index)
{
    if (pool->wanted.template == index)
        pool->wanted.template = 0;
    for (struct cell *cell = TAILQ_FIRST(&pool->cells), *next; cell; cell = next) {
        next = TAILQ_NEXT(cell, in_pool);
        if (cell_is_spare(cell) && cell->config.template == index)
            cell_discard(cell);
    }
}

int spares_complete_plan(struct pool *pool)
{
    write_command(pool, NULL, &pool->environment.plan);
    return pool->environment.plan.failed ? -1 : 0;
}

int spares_open(struct pool *pool)
{
    pool->wanted = config_for(pool, &pool->options->limits, false);
    pool->spares_wanted = sandbox_is_single_use(pool->sandbox) ? 0 : FIRST_SPARES;
    pool->burst_end = evtimer_new(pool->events, on_burst_end, pool);
    return pool->burst_end && order(pool, &pool->wanted, NULL) ? 0 : -1;
}

void spares_close(struct pool *pool)
{
    if (pool->burst_end)
        event_free(pool->burst_end);
}
