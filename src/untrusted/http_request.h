/* Reads one request from a guest with llhttp, and writes it out again for the server.
 *
 * What the server gets is written from the parsed parts. The lengths and line ends in it are ours, so the
 * server cannot disagree with the proxy about where the request ends. */
#pragma once

#include "untrusted/endpoint.h"
#include "untrusted/scan.h"

#include <event2/buffer.h>
#include <llhttp.h>

enum {
    HTTP_HEAD_BYTES = 32 * 1024
};

struct http_request {
    size_t head_size;
    bool is_tunnel;         /* CONNECT, for which nothing is written */
    struct endpoint target; /* always with a port */
    const char *problem;    /* the reason for SCAN_BAD */

    /* The rest is the parser's own state. It points to this struct, which therefore must not move. */
    llhttp_t parser;
    struct evbuffer *out;
    struct span method, path, header_name;
    bool in_body;
    uint64_t data_left; /* of the body, or of its current chunk */
    char previous;      /* the last byte read that was not body data */
};

/*
 * After SCAN_MORE, call again with the same bytes and more. The head written to `out` names the target as its
 * Host and asks the server to close. After SCAN_BAD, `out` may hold part of a head and must not be sent.
 */
enum scan http_request_read_head(struct http_request *request, const char *data, size_t size,
                                 struct evbuffer *out);

/* Takes the next bytes after the head, and adds the body in them to `out`. Bytes past its end are ignored. */
enum scan http_request_read_body(struct http_request *request, const char *data, size_t size);
