/* Which handler gets a request. */
#pragma once

#include "server/connection.h"

#define ROUTES_NEED_KEY "the key is missing or wrong; send it as Authorization: Bearer KEY"

struct call {
    struct connection *client;
    const char *id, *path; /* what stood for {id} and {path}, decoded */
    char *body;
    size_t body_size;
};

/* Each answers its call, at once or through a task. */
typedef void handler(const struct call *call);

handler api_describe, api_run, api_call, api_cancel, api_tool_reply;
handler sessions_open, sessions_close, sessions_run, sessions_interrupt;
handler sessions_list_files, sessions_read_file, sessions_write_file;
handler fusion_ping, fusion_run;
handler dify_health, dify_run, dify_dependencies;
problem_writer fusion_write_problem, dify_write_problem;

/* Notes the route that a path has, so that a refusal before the body is in that API's words. */
void routes_foresee(struct connection *connection, struct span path);
void routes_dispatch(struct connection *connection);

/* NULL if the request has no such header. */
const char *request_header(const struct connection *connection, const char *name);
/* Whether the body is declared as this media type. */
bool request_has_type(const struct connection *connection, const char *type);
