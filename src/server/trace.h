/* What is logged and counted of one request. All its text is the server's own: none is a client's. */
#pragma once

#include <stdint.h>

#define TRACE_CLIENT_LEFT 499 /* nginx's number for it */

struct server;

/* Text that does not apply is NULL. */
struct trace {
    uint64_t started_us;
    const char *tenant, *method, *route;
    const char *problem;
    const char *result; /* the run's status; with it come the times */
    uint64_t queue_us, wall_us, cpu_us;
};

void trace_end(struct server *server, const struct trace *trace, int status);
