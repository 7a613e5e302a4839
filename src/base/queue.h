/*
 * Work that waits for one of a fixed number of slots. Each entry belongs to a group, and the groups share
 * the slots evenly. The server has a group for each tenant; the supervisor has one for all its jobs.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/queue.h>

struct event_base;

enum queue_priority {
    QUEUE_NEW,     /* goes to the back of its group */
    QUEUE_RESUMED, /* has waited once already, and gave up its slot for a tool call: goes to the front */
    QUEUE_NO_SLOT, /* needs no slot, so waits only for may_start() */
};

/* All zero is an entry that neither waits nor has a slot. */
struct queue_entry {
    struct queue_group *group;
    void *owner;
    enum queue_priority priority;
    bool is_waiting, has_slot;
    TAILQ_ENTRY(queue_entry) in_group;
};

struct queue_group {
    struct queue *queue;
    TAILQ_HEAD(, queue_entry) waiting;
    size_t waiting_count, slots_taken;
    uint64_t last_turn, reserved_until_us;
    STAILQ_ENTRY(queue_group) in_queue;
};

/* They get an entry's owner, and are called from the event loop, never from within a queue function. */
struct queue_handlers {
    /* Optional. False holds up the entry and those behind it, until queue_wake(). */
    bool (*may_start)(void *owner);
    void (*start)(void *owner);
};

struct queue {
    const struct queue_handlers *handlers;
    struct event *wake;
    STAILQ_HEAD(, queue_group) groups;
    size_t slots, slots_taken, waiting_count;
    uint64_t turns;
};

/* The queue has no slots until queue_set_slots(). */
int queue_init(struct queue *queue, struct event_base *events, const struct queue_handlers *handlers);
void queue_free(struct queue *queue);
void queue_set_slots(struct queue *queue, size_t slots);
void queue_add_group(struct queue *queue, struct queue_group *group);
/* Starts whatever can start, once the current callback has returned. */
void queue_wake(struct queue *queue);

void queue_add(struct queue_group *group, struct queue_entry *entry, void *owner,
               enum queue_priority priority);
/* Gives up the entry's place in the queue or its slot, if it has either. */
void queue_remove(struct queue_entry *entry);
