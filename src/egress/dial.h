/* Looks a host up and connects to it. The address that is checked is the very one given to connect(), so a
 * name that changes its answer gains nothing. */
#pragma once

#include "egress/rules.h"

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

/* Called once, never from within dial_start. The dial is gone by then; `fd` is the callee's, or -1. */
typedef void dial_callback(void *context, enum dial_outcome outcome, int fd);

struct dial *dial_start(const struct dialer *dialer, const struct endpoint *target, dial_callback *done,
                        void *context);
void dial_abandon(struct dial *dial);
