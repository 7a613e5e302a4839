/* A key's own Sandbox: a supervisor that starts with its first request, and again after it has died. */
#pragma once

#include "client/launch.h"
#include "server/server.h"
#include "wire/link.h"

#define TOKEN_BYTES 33 /* 128 random bits in hexadecimal, and a NUL */

struct session {
    char id[TOKEN_BYTES];
    uint32_t job;
    bool has_tools;
    struct task *task; /* its request in hand, or NULL */
    TAILQ_ENTRY(session) in_tenant;
};

TAILQ_HEAD(task_list, task);

struct tenant {
    struct server *server;
    const char *name;

    struct supervisor_process process;
    struct link *link; /* NULL while there is no supervisor */
    bool is_ready;
    struct buffer ready; /* the latest READY record */
    struct error failure;
    uint64_t failed_us; /* when it last failed to start, with `failure` */
    uint32_t last_job;

    struct task_list queued, sent;
    TAILQ_HEAD(, session) sessions;
    size_t connection_count, queued_count, session_count, slots_taken;
    uint64_t last_turn, slot_kept_until_us;
    size_t request_bytes, reply_bytes; /* held for its connections */
};

void tenant_init(struct tenant *tenant, struct server *server, const char *name);
/* Starts the supervisor if there is none. */
int tenant_open(struct tenant *tenant, struct error *err);
/* Ends the supervisor and the sessions, and fails each task with `err`. */
void tenant_close(struct tenant *tenant, const struct error *err);
void tenant_send(struct tenant *tenant, uint32_t job, enum message type, const struct buffer *message);
uint32_t tenant_new_job(struct tenant *tenant);
/* The bound on `request_bytes`, and on `reply_bytes`. */
size_t tenant_max_bytes(const struct tenant *tenant);

struct session *session_new(struct tenant *tenant);
struct session *session_find(struct tenant *tenant, const char *id);
/* Forgets it; its task, if it has one, goes on alone. */
void session_free(struct tenant *tenant, struct session *session);
void token_make(char token[TOKEN_BYTES]);
