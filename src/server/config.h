/* What the operator chose. It does not change while the server runs. */
#pragma once

#include "options/options.h"
#include "server/keys.h"

enum compat {
    COMPAT_SANDBOXFUSION = 1 << 0,
    COMPAT_DIFY = 1 << 1,
};

struct config {
    struct options options; /* each tenant's Sandbox; its limits are also the ceilings */
    struct keys keys;       /* none under --no-auth */
    const char *listen;
    unsigned compat;
    uint64_t queue;
    uint64_t max_connections;
    uint64_t max_sessions;
    uint64_t max_body_bytes;
    uint64_t client_timeout_us;
    uint64_t drain_timeout_us;
};

/* Serves until a signal has been received and the work in hand is done. */
int server_run(const struct config *config, struct error *err);
