#include "server/queue.h"

#include "base/clock.h"

#include <event2/event.h>
#include <sys/param.h>

/*
 * A client that sends one run after another has none waiting when its slot falls free. A flood would take
 * the slot each time, so for this long it is kept from tenants that have one already.
 */
#define SLOT_KEPT_US (250 * US_PER_MS)

/* How much longer one slot is kept for tenants that have just given up their last. */
static uint64_t slot_kept_us(const struct server *server)
{
    uint64_t now_us = clock_now_us(), until_us = now_us;
    for (const struct tenant *at = server->tenants; at < server->tenants + server->tenant_count; at++)
        if (at->slots_taken == 0)
            until_us = MAX(until_us, at->slot_kept_until_us);
    return until_us - now_us;
}

static bool has_slot_for(const struct tenant *tenant, bool one_is_kept)
{
    const struct server *server = tenant->server;
    return server->slots_taken + (one_is_kept && tenant->slots_taken > 0) < server->slots;
}

/* A tenant whose clients do not read their answers gets no more of them made. */
static bool can_start(const struct tenant *tenant, bool one_is_kept)
{
    const struct task *task = TAILQ_FIRST(&tenant->queued);
    if (!task || !tenant->is_ready)
        return false;
    if (!task->needs_slot)
        return true;
    return has_slot_for(tenant, one_is_kept) &&
           (task->is_sent || tenant->reply_bytes <= tenant_max_bytes(tenant));
}

/* The one with the fewest runs in progress; of several, the one that has waited longest for a turn. */
static struct tenant *choose(struct server *server)
{
    struct tenant *best = NULL;
    uint64_t kept_us = slot_kept_us(server);
    for (struct tenant *at = server->tenants; at < server->tenants + server->tenant_count; at++)
        if (can_start(at, kept_us > 0) &&
            (!best || at->slots_taken < best->slots_taken ||
             (at->slots_taken == best->slots_taken && at->last_turn < best->last_turn)))
            best = at;
    if (!best && kept_us > 0) {
        struct timeval span = clock_timeval(kept_us);
        event_add(server->queue_wake, &span);
    }
    return best;
}

static void on_wake(evutil_socket_t fd, short what, void *context)
{
    struct server *server = context;
    (void)fd, (void)what;
    for (struct tenant *tenant; (tenant = choose(server));) {
        struct task *task = TAILQ_FIRST(&tenant->queued);
        queue_remove(task);
        if (task->needs_slot) {
            task->has_slot = true;
            tenant->slots_taken++;
            server->slots_taken++;
            tenant->last_turn = ++server->turns;
        }
        task_send(task);
    }
}

int queue_init(struct server *server)
{
    server->queue_wake = event_new(server->events, -1, 0, on_wake, server);
    return server->queue_wake ? 0 : -1;
}

void queue_wake(struct server *server)
{
    event_active(server->queue_wake, 0, 0);
}

bool queue_has_room(const struct tenant *tenant)
{
    const struct server *server = tenant->server;
    size_t share = (server->config->queue + server->tenant_count - 1) / server->tenant_count;
    /* Those that are about to start do not count as waiting. */
    return tenant->queued_count < share + (server->slots - server->slots_taken);
}

void queue_add(struct task *task)
{
    struct tenant *tenant = task->tenant;
    struct task *first = TAILQ_FIRST(&tenant->queued);
    /* Those that need no slot stay at the very front, where nothing holds them up. */
    while (first && !first->needs_slot)
        first = TAILQ_NEXT(first, in_queue);
    if (first && (task->is_sent || !task->needs_slot))
        TAILQ_INSERT_BEFORE(first, task, in_queue);
    else
        TAILQ_INSERT_TAIL(&tenant->queued, task, in_queue);
    task->is_queued = true;
    tenant->queued_count++;
    queue_wake(tenant->server);
}

void queue_remove(struct task *task)
{
    struct tenant *tenant = task->tenant;
    if (task->is_queued) {
        TAILQ_REMOVE(&tenant->queued, task, in_queue);
        tenant->queued_count--;
    }
    if (task->has_slot) {
        tenant->slots_taken--;
        tenant->slot_kept_until_us = clock_now_us() + SLOT_KEPT_US;
        tenant->server->slots_taken--;
        queue_wake(tenant->server);
    }
    task->is_queued = task->has_slot = false;
}
