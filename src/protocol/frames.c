/* Generated from src/protocol/schema.toml. Edit that, and run `make generate`. */
/* clang-format off */
#include "protocol/frames.h"

#include "base/error.h"

_Static_assert(sizeof(struct frame_header) == 12, "Python assumes no padding");
_Static_assert(sizeof(struct outcome) == 64, "Python assumes no padding");
_Static_assert(ERROR_OPTION == 1, "base/error.h must agree with the schema");
_Static_assert(ERROR_UNAVAILABLE == 2, "base/error.h must agree with the schema");
_Static_assert(ERROR_SANDBOX == 3, "base/error.h must agree with the schema");
_Static_assert(ERROR_SESSION_ENDED == 4, "base/error.h must agree with the schema");
_Static_assert(ERROR_NO_SUCH_FILE == 5, "base/error.h must agree with the schema");
_Static_assert(ERROR_FILE_EXISTS == 6, "base/error.h must agree with the schema");
_Static_assert(ERROR_NOT_PERMITTED == 7, "base/error.h must agree with the schema");
_Static_assert(ERROR_IS_A_FOLDER == 8, "base/error.h must agree with the schema");
_Static_assert(ERROR_NOT_A_FOLDER == 9, "base/error.h must agree with the schema");
_Static_assert(ERROR_NO_SUCH_PROCESS == 10, "base/error.h must agree with the schema");
_Static_assert(ERROR_CONNECTION_REFUSED == 11, "base/error.h must agree with the schema");
_Static_assert(ERROR_ONLY_FILES_LEFT == 12, "base/error.h must agree with the schema");
_Static_assert(ERROR_CHECKPOINT == 13, "base/error.h must agree with the schema");
_Static_assert(ERROR_NO_SUCH_CHECKPOINT == 14, "base/error.h must agree with the schema");

static const char *const status_names[] = {
    [STATUS_OK] = "ok",
    [STATUS_ERROR] = "error",
    [STATUS_CRASHED] = "crashed",
    [STATUS_TIMEOUT] = "timeout",
    [STATUS_CPU_LIMIT] = "cpu_limit",
    [STATUS_MEMORY_LIMIT] = "memory_limit",
    [STATUS_OUTPUT_LIMIT] = "output_limit",
    [STATUS_CANCELLED] = "cancelled",
};

const char *status_name(enum status status)
{
    return status_names[status];
}

static const char *const limit_names[] = {
    [LIMIT_TIMEOUT] = "timeout",
    [LIMIT_CPU_TIME] = "cpu_time",
    [LIMIT_MEMORY] = "memory",
    [LIMIT_PROCESSES] = "processes",
    [LIMIT_DISK] = "disk",
    [LIMIT_OUTPUT] = "output",
    [LIMIT_TOOL_CALLS] = "tool_calls",
    [LIMIT_TOOL_SIZE] = "tool_size",
    [LIMIT_LIFETIME] = "lifetime",
    [LIMIT_NETWORK_CONNECTIONS] = "network_connections",
    [LIMIT_NETWORK_BYTES] = "network_bytes",
    [LIMIT_TOTAL_MEMORY] = "total_memory",
    [LIMIT_TOTAL_PROCESSES] = "total_processes",
};

const char *limit_name(enum limit limit)
{
    return limit_names[limit];
}
