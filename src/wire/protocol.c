#include "wire/protocol.h"

const char *status_name(enum status status)
{
    static const char *const names[STATUS_COUNT] = {
        "ok", "error", "crashed", "timeout", "cpu_limit", "memory_limit", "output_limit", "cancelled",
    };
    return names[status];
}

const char *limit_name(enum limit limit)
{
    static const char *const names[LIMIT_COUNT] = {
        "timeout",    "cpu_time",  "memory",   "processes",           "disk",          "output",
        "tool_calls", "tool_size", "lifetime", "network_connections", "network_bytes",
    };
    return names[limit];
}
