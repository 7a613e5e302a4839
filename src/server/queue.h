/* Whose turn it is. The server runs `slots` guests at once, and shares them evenly among the tenants. */
#pragma once

#include "server/task.h"

int queue_init(struct server *server);
/* Looks for tasks to start, once the current callback is over. */
void queue_wake(struct server *server);
/* False if the tenant's share of the queue is full. */
bool queue_has_room(const struct tenant *tenant);
/* A task that has run before goes ahead of its tenant's others. */
void queue_add(struct task *task);
/* Gives up the task's place in the queue or its slot, whichever it has. */
void queue_remove(struct task *task);
