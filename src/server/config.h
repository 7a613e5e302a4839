/* What the operator chose. It does not change while the server runs. */
#pragma once

#include "options/options.h"
#include "server/keys.h"

enum compat {
    COMPAT_SANDBOXFUSION = 1 << 0,
    COMPAT_DIFY = 1 << 1,
    COMPAT_E2B = 1 << 2,
};

struct config {
    struct options options;  /* of each Sandbox. Its limits are the ceilings, and `concurrency` is not 0 */
    struct keys keys;        /* none under --no-auth */
    size_t supervisor_count; /* for each key: one with `options`, and any that --compat e2b adds */
    const char *listen;
    const char *e2b_domain; /* or NULL */
    unsigned compat;
    const struct extension *extension; /* or NULL */
    struct strings templates;          /* more images, for --compat e2b */
    uint64_t queue;
    uint64_t max_connections;
    uint64_t max_sessions;
    uint64_t max_body_bytes;
    uint64_t client_timeout_us;
    uint64_t drain_timeout_us;
};
