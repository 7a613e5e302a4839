/* Finds where a request's body ends, so that nothing after it reaches the server unchecked.
 * A pure state machine; hostile input. */
#pragma once

#include "egress/scan.h"

#include <stdbool.h>
#include <stdint.h>

enum http_body_state {
    BODY_DATA,
    BODY_DATA_CR,
    BODY_DATA_LF,
    BODY_SIZE_FIRST,
    BODY_SIZE,
    BODY_SIZE_LF,
    BODY_LAST_CR,
    BODY_LAST_LF,
    BODY_ENDED,
    BODY_BROKEN,
};

struct http_body {
    enum http_body_state state;
    bool chunked;
    uint64_t left;
};

struct http_body http_body_start(bool chunked, uint64_t length);

/* Sets `*used` to how many of these bytes belong to the body. Chunk extensions and trailers are refused. */
enum scan http_body_scan(struct http_body *body, const char *data, size_t size, size_t *used);
