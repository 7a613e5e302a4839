/* The proxy's event loop: takes connections from the supervisor and keeps an account for each job. */
#pragma once

#include "egress/connection.h"

struct proxy {
    struct dialer dialer;
    struct proxy_limits limits;
    int supervisor;
    LIST_HEAD(, account) accounts;
};

/* Makes the event loop and the resolver: all that needs a file, so that the rest can run with none. */
bool proxy_prepare(struct proxy *proxy, const char *resolv_conf, const char *hosts);

/* Serves until the supervisor goes away. */
bool proxy_serve(struct proxy *proxy);
