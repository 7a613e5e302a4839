#include "base/clock.h"
#include "supervisor/cells/pool.h"

#include <event2/event.h>
#include <sys/param.h>

/* How long an unused template stays. That doubles whenever one is wanted again after it has gone. */
#define FIRST_KEEP_US (60 * US_PER_S)
#define KEEP_MAX_US (960 * US_PER_S)
/* When all places are taken, only a template that has been unused this long gives up its own. */
#define EVICT_AFTER_US (5 * US_PER_S)
/* With less memory than this, importing a package may itself pass the limit. The result must not depend on
 * whether a template was ready. */
#define PACKAGES_MIN_MEMORY_BYTES (UINT64_C(128) << 20)
/* Copies made ahead: for each template with packages, and for all the others together with their own memory.
 */
#define PACKAGES_COPY_BYTES (UINT64_C(48) << 20)
#define STANDARD_LIBRARY_BYTES (UINT64_C(25) << 20)
enum {
    /* A pool whose cores are never free starts a template once this many jobs have gone without it. */
    WANTED_MAX = 4,
    /* No run's limits cover a template's loading, so replacing templates may use only a tenth of a core.
     */
    REST_PER_LOAD = 9,
};

static bool has_failed(const struct templates *templates, uint32_t sets)
{
    return templates->failed[sets / 64] >> (sets % 64) & 1;
}

static bool has_users(const struct pool *pool, uint8_t index)
{
    const struct cell *cell;
    TAILQ_FOREACH (cell, &pool->cells, in_pool)
        if (cell->config.template == index && cell->user)
            return true;
    return false;
}

static void report_memory(const struct pool *pool)
{
    struct template_memory memory = { 0 };
    for (size_t i = 1; i < TEMPLATES_MAX; i++) {
        const struct template *template = &pool->templates.all[i];
        memory.heap_bytes += template->added_bytes;
        memory.count += template->state != TEMPLATE_NONE;
        memory.is_loading |= template->state == TEMPLATE_STARTING;
    }
    if (pool->limiter && pool->limiter->ops->templates_changed)
        pool->limiter->ops->templates_changed(pool->limiter, &memory);
}

static void stop(struct pool *pool, uint8_t index)
{
    spares_drop_template(pool, index);
    makers_stop_template(pool->makers, index);
    pool->templates.all[index] = (struct template){ TEMPLATE_NONE };
    report_memory(pool);
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    struct pool *pool = context;
    struct templates *templates = &pool->templates;
    uint64_t now_us = clock_now_us(), next_us = UINT64_MAX;
    (void)fd, (void)what;
    for (uint8_t i = 1; i < (uint8_t)TEMPLATES_MAX; i++) {
        struct template *template = &templates->all[i];
        if (template->state != TEMPLATE_READY)
            continue;
        /* A session's code is not known when it takes its cell, so its template has to be there already. */
        uint64_t keep_us = template->sets == templates->of_sessions ? KEEP_MAX_US : templates->keep_us;
        keep_us = MIN(keep_us, pool->options->limits.idle_timeout_us);
        if (has_users(pool, i))
            template->used_us = now_us;
        if (template->used_us + keep_us > now_us) {
            next_us = MIN(next_us, template->used_us + keep_us);
            continue;
        }
        templates->retired |= template->sets;
        if (templates->of_sessions == template->sets)
            templates->of_sessions = 0;
        stop(pool, i);
    }
    struct timeval span = clock_timeval(MAX(next_us - now_us, US_PER_S / 10));
    if (next_us != UINT64_MAX)
        event_add(templates->timer, &span);
}

/* The sets that a template may hold if it is to serve this job. */
static uint32_t allowed_for(const struct pool *pool, const struct job *job)
{
    /* BLAS sizes its pool as it loads, which in a template is by the Sandbox's share. */
    bool suits_packages = job->limits.memory_bytes >= PACKAGES_MIN_MEMORY_BYTES &&
                          job->limits.cpus_milli == pool->options->limits.cpus_milli;
    return ~job->request.imports.avoided & (suits_packages ? UINT32_MAX : WARM_STANDARD_LIBRARY);
}

static uint32_t with_needs(const struct templates *templates, uint32_t sets)
{
    sets &= templates->installed;
    for (unsigned set = 0; set < WARM_SET_COUNT; set++)
        if (sets & WARM_BIT(set))
            sets |= warm_sets[set].needs;
    return sets;
}

static void want(struct templates *templates, uint32_t sets)
{
    for (size_t i = 0; i < TEMPLATES_MAX; i++)
        if (templates->all[i].state != TEMPLATE_NONE && templates->all[i].sets == sets)
            return;
    if (has_failed(templates, sets))
        return;
    templates->wanted = sets;
    templates->times_wanted++;
}

/* Sets that load more slowly have higher bits, so this picks the template that saves most, and of those the
 * smallest. */
static uint8_t best_for(const struct templates *templates, uint32_t sets, uint32_t allowed)
{
    uint8_t best = 0;
    for (uint8_t i = 1; i < (uint8_t)TEMPLATES_MAX; i++) {
        uint32_t held = templates->all[i].sets, best_held = templates->all[best].sets;
        if (templates->all[i].state != TEMPLATE_READY || (held & ~allowed))
            continue;
        if ((held & sets) > (best_held & sets) || ((held & sets) == (best_held & sets) && held < best_held))
            best = i;
    }
    return best;
}

uint8_t templates_choose(struct pool *pool, const struct job *job)
{
    struct templates *templates = &pool->templates;
    uint32_t allowed = allowed_for(pool, job);
    uint32_t asked = job->request.imports.wanted | (job->is_session ? templates->of_sessions : 0);
    uint32_t sets = with_needs(templates, asked & allowed);
    if (sets == 0)
        return 0;
    want(templates, sets);
    uint8_t best = best_for(templates, sets, allowed);
    templates->all[best].used_us = clock_now_us();
    return best;
}

void templates_note_snippet(struct pool *pool, const struct job *job)
{
    struct templates *templates = &pool->templates;
    uint32_t sets = with_needs(templates, job->request.imports.wanted & allowed_for(pool, job));
    if (sets & ~templates->of_sessions)
        want(templates, templates->of_sessions |= sets);
}

/* A free place, or else that of the template which has gone unused longest. 0 if there is neither. */
static uint8_t find_place(const struct pool *pool)
{
    uint64_t now_us = clock_now_us();
    uint64_t oldest_us = now_us < pool->templates.evict_after_us ? 1 : now_us - EVICT_AFTER_US;
    uint8_t place = 0;
    for (uint8_t i = 1; i < (uint8_t)TEMPLATES_MAX; i++) {
        const struct template *template = &pool->templates.all[i];
        if (template->state == TEMPLATE_STARTING)
            return 0; /* one at a time */
        if (template->used_us < oldest_us && !has_users(pool, i)) {
            oldest_us = template->used_us;
            place = i;
        }
    }
    return place;
}

void templates_start_wanted(struct pool *pool)
{
    struct templates *templates = &pool->templates;
    uint32_t sets = templates->wanted;
    bool has_core =
        sandbox_running_jobs(pool->sandbox) < pool->cores || templates->times_wanted >= WANTED_MAX;
    uint8_t index = sets && has_core && templates->all[0].state == TEMPLATE_READY ? find_place(pool) : 0;
    if (index == 0)
        return;
    stop(pool, index);
    templates->wanted = templates->times_wanted = 0;
    /* Without it jobs only import more slowly, and the next to want it tries again. */
    if (makers_fork_template(pool->makers, index, sets) < 0)
        return;
    templates->all[index] = (struct template){ .state = TEMPLATE_STARTING, .sets = sets };
    templates->started_us = clock_now_us();
    report_memory(pool);
    if (!(sets & ~templates->retired)) {
        templates->keep_us = MIN(2 * templates->keep_us, KEEP_MAX_US);
        templates->retired = 0;
    }
}

static bool has_packages(const struct template *template)
{
    return template->sets & ~WARM_STANDARD_LIBRARY;
}

uint64_t templates_copy_ahead_bytes(const struct pool *pool, const struct cell *spare)
{
    const struct template *all = pool->templates.all, *own = &all[spare->config.template];
    const struct cell *cell;
    uint64_t used = 0;
    if (own == all || !pool->driver->has_cheap_cells || spare->config.pausable)
        return 0;
    TAILQ_FOREACH (cell, &pool->cells, in_pool) {
        if (!cell_is_spare(cell) || cell->copy_ahead_bytes == 0)
            continue;
        if (&all[cell->config.template] == own)
            return 0;
        used += has_packages(&all[cell->config.template]) ? 0 : cell->copy_ahead_bytes;
    }
    for (size_t i = 1; i < TEMPLATES_MAX; i++)
        used += has_packages(&all[i]) ? 0 : all[i].added_bytes;
    uint64_t room =
        has_packages(own) ? PACKAGES_COPY_BYTES : STANDARD_LIBRARY_BYTES - MIN(used, STANDARD_LIBRARY_BYTES);
    room = MIN(room, pool->options->limits.memory_bytes / COPY_AHEAD_SHARE);
    return MIN(room, pool->templates.first_bytes + own->added_bytes);
}

void templates_ready(struct pool *pool, uint8_t index, const struct packet *packet)
{
    struct templates *templates = &pool->templates;
    struct template *template = &templates->all[index];
    if (template->state != TEMPLATE_STARTING)
        return;
    template->state = TEMPLATE_READY;
    template->used_us = clock_now_us();
    if (index == 0) {
        templates->first_bytes = packet->memory_bytes;
        return;
    }
    templates->evict_after_us =
        template->used_us + REST_PER_LOAD * (template->used_us - templates->started_us);
    template->added_bytes = packet->memory_bytes - MIN(packet->memory_bytes, templates->first_bytes);
    report_memory(pool);
    spares_stock_template(pool, index);
    event_active(templates->timer, 0, 0);
    templates_start_wanted(pool);
}

bool templates_give_up(struct pool *pool, uint8_t index)
{
    struct templates *templates = &pool->templates;
    uint32_t sets = templates->all[index].sets;
    if (index == 0 || templates->all[index].state != TEMPLATE_STARTING)
        return false;
    templates->failed[sets / 64] |= UINT64_C(1) << (sets % 64);
    stop(pool, index);
    templates_start_wanted(pool);
    return true;
}

void templates_reset(struct pool *pool)
{
    memset(pool->templates.all, 0, sizeof pool->templates.all);
    report_memory(pool);
}

int templates_open(struct pool *pool)
{
    struct templates *templates = &pool->templates;
    templates->installed = pool->always_fresh ? 0 : environment_warm_sets(&pool->environment);
    templates->keep_us = FIRST_KEEP_US;
    return (templates->timer = evtimer_new(pool->events, on_timer, pool)) ? 0 : -1;
}

void templates_close(struct pool *pool)
{
    if (pool->templates.timer)
        event_free(pool->templates.timer);
}
