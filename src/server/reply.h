/* Answering a request. Each of these is the whole answer: the handler then uses the connection no more. */
#pragma once

#include "server/connection.h"

/* These take what the buffer holds. */
void reply_bytes(struct connection *connection, int status, const char *type, struct buffer *body);
void reply_json(struct connection *connection, int status, struct buffer *json);

void reply_text(struct connection *connection, int status, const char *json);
void reply_empty(struct connection *connection);
/* If a stream has begun, these end it with an `error` event. */
void reply_problem(struct connection *connection, enum problem problem, const char *text);
void reply_error(struct connection *connection, const struct error *err);
/* Answers a request that evhttp has not finished reading, and ends the connection's output. */
void reply_early(struct connection *connection, enum problem problem, const char *text);

/* These two come before an answer. */
void reply_add_header(struct connection *connection, const char *name, const char *value);
/* Adds the headers that every answer has, and its type unless that is NULL. */
void reply_add_usual_headers(struct connection *connection, const char *type);
