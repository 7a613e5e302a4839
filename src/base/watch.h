/* A descriptor and the event that reads it, with one owner. */
#pragma once

#include <event2/event.h>

/* Calls `handler` whenever `fd` is readable. Takes `fd`, which may be negative, even when it fails. */
struct event *watch_new(struct event_base *events, int fd, event_callback_fn handler, void *context);
/* Also closes its descriptor. */
void watch_free(struct event *watch);
