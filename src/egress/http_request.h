/* The head of a request to the proxy. Pure functions; hostile input.
 *
 * libevent's HTTP server cannot adopt a connected socket, stream a body or turn into a tunnel, hence this.
 * It accepts only what has one reading, and the head that goes out is written afresh from the parts. */
#pragma once

#include "egress/endpoint.h"
#include "egress/scan.h"

#include <event2/buffer.h>

enum {
    HTTP_HEAD_BYTES = 32 * 1024
};

struct http_request {
    size_t head_size;
    bool is_tunnel;         /* CONNECT */
    struct endpoint target; /* always with a port */
    struct span method;
    struct span path; /* with the query */
    struct span version;
    struct span headers;
    bool has_length;
    bool chunked;
    uint64_t length;
    const char *problem; /* why SCAN_BAD */
};

enum scan http_request_parse(const char *data, size_t size, struct http_request *out);

/* Writes the head for the origin server: its Host is the target that was checked, and it asks to close. */
int http_request_write(const struct http_request *request, struct evbuffer *out);
