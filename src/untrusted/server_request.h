/* Reads one HTTP/1.x request to `hutch serve`, with llhttp, as its bytes arrive. */
#pragma once

#include "base/buffer.h"

#include <llhttp.h>

#define SERVER_HEAD_MAX_BYTES ((size_t)16 * 1024)
#define SERVER_HEAD_MAX_LINES 100

enum request_state {
    REQUEST_IN_HEAD,
    REQUEST_IN_BODY,
    /* After each of these, no more bytes are read. */
    REQUEST_COMPLETE,
    REQUEST_MALFORMED,
    REQUEST_HEAD_TOO_LARGE,
    REQUEST_NO_MEMORY,
};

/* It points to itself, so it must not be moved. */
struct server_request {
    llhttp_t parser;
    enum request_state state;
    size_t received_bytes;
    struct buffer method_text, target;
    unsigned words_read;   /* of those two */
    struct buffer headers; /* names and values in turn, with a NUL after each */
    size_t header_count;
    bool in_header_value, has_lone_lf;
    uint64_t data_left; /* of the body, or of its current chunk */
    char previous;      /* the last byte read that was not body data */
    struct evhttp_uri *uri;

    /* These are set once the head is complete. */
    const char *method;       /* a constant, so it is safe to log; "other" if no route takes it */
    const char *path, *query; /* still percent-encoded; never NULL */
    bool is_http_1_0, keep_alive, has_body, expects_continue;
    uint64_t content_length; /* 0 if the body is chunked */

    struct buffer body; /* without the chunks' framing. The caller must cap it */
};

void server_request_init(struct server_request *request);
/* Parses as far as the end of the request or an error, and returns how many of the bytes that took. */
size_t server_request_feed(struct server_request *request, const char *data, size_t size);
/* The first header of that name, trimmed; or NULL. The head must be complete. */
const char *server_request_header(const struct server_request *request, const char *name);
/* Frees the target, the headers and the body. The method and the flags stay readable. */
void server_request_free(struct server_request *request);

/*
 * Matches the path against a pattern, in which {path} stands for all the rest, and any other {name} for one
 * component. Unless they are NULL, `id` gets {id} and `rest` the other, percent-decoded. They may hold a NUL.
 */
bool server_request_matches(const struct server_request *request, const char *pattern, struct buffer *id,
                            struct buffer *rest);
