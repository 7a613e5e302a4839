#include "base/queue.h"

#include "base/clock.h"

#include <event2/event.h>
#include <sys/param.h>

/*
 * A client that sends one run after another has nothing waiting at the moment when its slot is freed, so a
 * busy group would take that slot every time. For this long, one slot is reserved for groups that have none.
 */
#define RESERVED_US (250 * US_PER_MS)

/* How much longer a slot is reserved; 0 if none is. */
static uint64_t reservation_left_us(const struct queue *queue)
{
    uint64_t now_us = clock_now_us(), until_us = now_us;
    const struct queue_group *group;
    STAILQ_FOREACH (group, &queue->groups, in_queue)
        if (group->slots_taken == 0)
            until_us = MAX(until_us, group->reserved_until_us);
    return until_us - now_us;
}

static bool can_start(const struct queue_group *group, bool one_is_reserved)
{
    const struct queue *queue = group->queue;
    const struct queue_entry *entry = TAILQ_FIRST(&group->waiting);
    if (!entry || (queue->handlers->may_start && !queue->handlers->may_start(entry->owner)))
        return false;
    return entry->priority == QUEUE_NO_SLOT ||
           queue->slots_taken + (one_is_reserved && group->slots_taken > 0) < queue->slots;
}

static bool goes_before(const struct queue_group *group, const struct queue_group *other)
{
    if (group->slots_taken != other->slots_taken)
        return group->slots_taken < other->slots_taken;
    return group->last_turn < other->last_turn;
}

static struct queue_group *choose_group(struct queue *queue)
{
    struct queue_group *group, *best = NULL;
    uint64_t reserved_us = reservation_left_us(queue);
    STAILQ_FOREACH (group, &queue->groups, in_queue)
        if (can_start(group, reserved_us > 0) && (!best || goes_before(group, best)))
            best = group;
    if (!best && reserved_us > 0) {
        struct timeval span = clock_timeval(reserved_us);
        event_add(queue->wake, &span);
    }
    return best;
}

static void on_wake(evutil_socket_t fd, short what, void *context)
{
    struct queue *queue = context;
    (void)fd, (void)what;
    for (struct queue_group *group; queue->waiting_count > 0 && (group = choose_group(queue));) {
        struct queue_entry *entry = TAILQ_FIRST(&group->waiting);
        queue_remove(entry);
        if (entry->priority != QUEUE_NO_SLOT) {
            entry->has_slot = true;
            group->slots_taken++;
            queue->slots_taken++;
            group->last_turn = ++queue->turns;
        }
        queue->handlers->start(entry->owner);
    }
}

int queue_init(struct queue *queue, struct event_base *events, const struct queue_handlers *handlers)
{
    *queue = (struct queue){ .handlers = handlers, .wake = event_new(events, -1, 0, on_wake, queue) };
    STAILQ_INIT(&queue->groups);
    return queue->wake ? 0 : -1;
}

void queue_free(struct queue *queue)
{
    if (queue->wake)
        event_free(queue->wake);
    queue->wake = NULL;
}

void queue_set_slots(struct queue *queue, size_t slots)
{
    queue->slots = slots;
    queue_wake(queue);
}

void queue_add_group(struct queue *queue, struct queue_group *group)
{
    *group = (struct queue_group){ .queue = queue };
    TAILQ_INIT(&group->waiting);
    STAILQ_INSERT_TAIL(&queue->groups, group, in_queue);
}

void queue_wake(struct queue *queue)
{
    if (queue->waiting_count > 0)
        event_active(queue->wake, 0, 0);
}

void queue_add(struct queue_group *group, struct queue_entry *entry, void *owner,
               enum queue_priority priority)
{
    *entry = (struct queue_entry){ .group = group, .owner = owner, .priority = priority, .is_waiting = true };
    /* Entries that need no slot stay at the very front, so that one that does cannot hold them up. */
    struct queue_entry *first = TAILQ_FIRST(&group->waiting);
    while (first && first->priority == QUEUE_NO_SLOT)
        first = TAILQ_NEXT(first, in_group);
    if (first && priority != QUEUE_NEW)
        TAILQ_INSERT_BEFORE(first, entry, in_group);
    else
        TAILQ_INSERT_TAIL(&group->waiting, entry, in_group);
    group->waiting_count++;
    group->queue->waiting_count++;
    queue_wake(group->queue);
}

void queue_remove(struct queue_entry *entry)
{
    struct queue_group *group = entry->group;
    if (entry->is_waiting) {
        TAILQ_REMOVE(&group->waiting, entry, in_group);
        group->waiting_count--;
        group->queue->waiting_count--;
    }
    if (entry->has_slot) {
        group->slots_taken--;
        group->queue->slots_taken--;
        group->reserved_until_us = clock_now_us() + RESERVED_US;
        queue_wake(group->queue);
    }
    entry->is_waiting = entry->has_slot = false;
}
