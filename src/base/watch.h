/* A descriptor and the event that reads it, with one owner. */
#pragma once

#include <event2/event.h>
#include <stdint.h>

/* A new event loop. It ignores libevent's variables, which could ask for calls that a filter refuses. */
struct event_base *watch_new_base(void);

/* Calls `handler` whenever `fd` is readable. Takes `fd`, which may be negative, even when it fails. */
struct event *watch_new(struct event_base *events, int fd, event_callback_fn handler, void *context);
/* Also closes its descriptor. */
void watch_free(struct event *watch);

/* Starts a timer that enforces a limit. If libevent cannot queue it, it fires at once rather than never. */
void deadline_arm(struct event *timer, uint64_t after_us);
