/* The proxy's event loop: takes connections from the supervisor and tracks each job's traffic. */
#pragma once

#include "proxy/connection.h"

struct proxy {
    struct dialer dialer;
    struct proxy_limits limits;
    int supervisor;
    LIST_HEAD(, job_traffic) jobs;
};

/* Makes the event loop and the resolver. Call it before confinement: nothing later opens a file. */
bool proxy_prepare(struct proxy *proxy, const char *resolv_conf, const char *hosts);

/* Serves until the supervisor goes away. */
bool proxy_serve(struct proxy *proxy);
