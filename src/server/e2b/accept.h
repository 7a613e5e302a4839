/* The start of a request to one sandbox. Where these return NULL, they have answered. */
#pragma once

#include "server/e2b/lifecycle.h"
#include "server/handlers.h"
#include "untrusted/e2b_fields.h"

/* True if the request is for a sandbox, and not for the API that takes a key. */
bool e2b_is_for_sandbox(const struct server_request *request);
/* The account's sandbox whose token the request has, or NULL. It does not answer. */
struct e2b_sandbox *e2b_find_by_token(const struct e2b_account *account,
                                      const struct server_request *request);

/* For a route that takes a key, and names the sandbox in its path. */
struct e2b_sandbox *e2b_named_sandbox(const struct call *request);
/* Reads a body that is a JSON object, or empty. False if it has answered. */
bool e2b_read_body(const struct call *request, struct span *object);

/* For a route that takes a sandbox's token. Unless `message` is NULL, it gets the body's JSON object. */
struct e2b_call *e2b_accept(const struct call *request, const struct e2b_kind *kind, struct span *message);
/* The same for a message with a path in the member `name`, which becomes the call's `path`. */
struct e2b_call *e2b_accept_path(const struct call *request, const struct e2b_kind *kind, const char *name,
                                 struct span *message);
int e2b_check_user(const char *name, struct error *err);
/* A stream's time-out, or 0. */
uint64_t e2b_timeout_us(const struct call *request);
e2b_step e2b_time_out;

/* Reads a body of hutch's own API, so that its checks and ceilings apply, and adds the fields to `record`. */
int e2b_translate(const struct server *server, enum body_kind kind, const char *allowed,
                  const struct buffer *json, struct buffer *record, struct error *err);
