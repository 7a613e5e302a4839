/* One connection from a guest, inside the proxy: its request, the checks, then the relay. */
#pragma once

#include "egress/dial.h"
#include "egress/message.h"

#include <sys/queue.h>

struct proxy_limits {
    uint64_t connections; /* open at once */
    uint64_t bytes;       /* both ways together, in one run or snippet */
};

/* What one job has open, and what it has used. */
struct account {
    LIST_ENTRY(account) link;
    LIST_HEAD(, connection) connections;
    const struct dialer *dialer;
    const struct proxy_limits *limits;
    int supervisor;
    uint64_t job;
    uint64_t open;
    uint64_t opened;
    uint64_t bytes;
};

/* Takes `fd`, a stream socket of any family. */
void connection_open(struct account *account, int fd);
void connection_close_all(struct account *account);
