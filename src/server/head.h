/*
 * A look at a request's head before its body is read, which evhttp does not offer. It finds out whose request
 * this is and how much to read of it. Framing and routing stay with evhttp.
 */
#pragma once

#include "server/decode.h"
#include "server/keys.h"

#define HEAD_MAX_BYTES ((size_t)16 * 1024)
#define HEAD_MAX_LINES 100

/* The bytes up to and with the empty line, or 0 if that has not come. Counts the lines before it. */
size_t head_measure(struct span received, size_t *lines);
/* The path in the request line, without its query. */
struct span head_path(struct span head);
/* The value of the first header of that name; it is absent if there is none. */
struct span head_field(struct span head, const char *name);
/* Content-Length, or 0. Saturates. */
uint64_t head_body_bytes(struct span head);
/* The index of the key sent as a bearer token, as a Basic password or in X-Api-Key; or -1. */
int head_find_key(struct span head, const struct keys *keys);
