/* The functions that answer routes. Those named dify_* and fusion_* are in compat_*.c. */
#pragma once

#include "server/connection.h"

/* It lasts only until the handler returns. */
struct call {
    struct connection *client;
    const struct route *route;
    const char *id, *path; /* what stood for {id} and for any other placeholder, decoded */
    char *body;
    size_t body_size;
};

/* Each answers its call, at once or through a task. */
typedef void handler(const struct call *call);

struct route {
    const char *method, *pattern;
    handler *handle;
    bool is_public;
    enum compat compat; /* 0 for hutch's own */
    struct route_operation {
        const char *name;
        void (*answer)(struct connection *client, const struct task *task);
        unsigned traits; /* enum operation_trait */
        /* With a space before and after each. A POST has them in a JSON body, and others in the query. */
        const char *fields;
    } operation;
};

/* In operations.c. It ends with an entry whose method is NULL. */
extern const struct route operation_routes[];

handler api_describe, api_run, api_call, api_exec, api_grade, api_cancel, api_tool_reply;
handler sessions_open, sessions_close, sessions_run, sessions_interrupt;
handler checkpoints_make, checkpoints_roll_back, checkpoints_fork, checkpoints_delete;
handler monitoring_health, monitoring_metrics;
handler fusion_ping, fusion_run;
handler dify_health, dify_run, dify_dependencies;
problem_writer fusion_write_problem, dify_write_problem;
