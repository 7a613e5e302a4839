/* Looks a host up and connects to it. The name is resolved once, and connect() gets an address that was
 * checked, so DNS rebinding cannot lead to a forbidden one. */
#pragma once

#include "untrusted/host_rules.h"

#include <event2/dns.h>
#include <event2/event.h>

struct dialer {
    struct event_base *events;
    struct evdns_base *resolver;
    struct rules rules;
};

enum dial_outcome {
    DIAL_CONNECTED,
    DIAL_NOT_FOUND,
    DIAL_FORBIDDEN, /* none of its addresses is allowed */
    DIAL_UNREACHABLE,
};

/* Called once, never from within dial_start. The dial is already freed. The callback owns `fd`, if not -1. */
typedef void dial_callback(void *context, enum dial_outcome outcome, int fd);

struct dial *dial_start(const struct dialer *dialer, const struct endpoint *target, dial_callback *done,
                        void *context);
void dial_cancel(struct dial *dial);
