/* One connection from a guest, inside the proxy: its request, the checks, then the relay. */
#pragma once

#include "protocol/proxy_message.h"
#include "proxy/dial.h"

#include <sys/queue.h>

struct proxy_limits {
    uint64_t connections; /* open at once */
    uint64_t bytes;       /* both ways together, in one run or snippet */
};

/* One job's connections, and its use of the limits. */
struct job_traffic {
    LIST_ENTRY(job_traffic) link;
    LIST_HEAD(, connection) connections;
    const struct dialer *dialer;
    const struct proxy_limits *limits;
    int supervisor;
    uint64_t job;
    uint64_t open;   /* connections now */
    uint64_t opened; /* connections in this run or snippet */
    uint64_t bytes;
};

/* Takes ownership of `fd`, a stream socket of any family. */
void connection_open(struct job_traffic *traffic, int fd);
void connection_close_all(struct job_traffic *traffic);
