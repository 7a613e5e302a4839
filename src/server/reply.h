/* Answers, nearly all in JSON. Each of these is the whole answer, so a handler calls only one. */
#pragma once

#include "client/result.h"
#include "server/response.h"

/* Takes what the buffer holds. */
void reply_json(struct connection *connection, int status, struct buffer *json);
void reply_text(struct connection *connection, int status, const char *json);
void reply_empty(struct connection *connection);
/* The one file of a result, as bytes. */
void reply_file(struct connection *connection, const struct result *result);
/* If a stream has begun, these end it with an `error` event. */
void reply_problem(struct connection *connection, enum problem problem, const char *text);
void reply_error(struct connection *connection, const struct error *err);
