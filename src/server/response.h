/* Writes HTTP responses. If memory runs out part-way through one, the connection is cut. */
#pragma once

#include "server/connection.h"
#include "untrusted/decode.h"

/* Breaks the response off. The event loop then finds the socket closed, and frees the connection. */
void response_cut(struct connection *connection);
/* Sends "100 Continue". */
void response_continue(struct connection *connection);
/* Adds a header to the response that is sent next. */
void response_add_header(struct connection *connection, const char *name, const char *value);
/* Sends a whole response, and takes what `body` holds. `type` may be NULL. */
void response_send(struct connection *connection, int status, const char *type, struct buffer *body);

/* A 200 response whose length is not known at its start. */
void response_start_chunks(struct connection *connection, const char *type);
/* Sends the parts as one chunk. They must not all be empty. */
void response_add_chunk(struct connection *connection, const struct span *parts, size_t count);
void response_end_chunks(struct connection *connection);
