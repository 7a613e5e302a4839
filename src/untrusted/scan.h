/* The result of parsing input that may be incomplete. */
#pragma once

#include <stddef.h>

enum scan {
    SCAN_DONE,
    SCAN_MORE, /* nothing wrong so far; call again with more bytes */
    SCAN_BAD,
};

/* Bytes inside the caller's buffer; not terminated. */
struct span {
    const char *data;
    size_t size;
};
