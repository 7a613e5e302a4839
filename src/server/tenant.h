/* What the server keeps for each API key: its supervisors, its sessions, and its share of the caps. */
#pragma once

#include "server/state.h"
#include "untrusted/link.h"

#define TOKEN_BYTES 33 /* 128 random bits in hexadecimal, and a NUL */

/* A job's number starts with the index of its supervisor, so that the number alone says where a message goes.
 */
#define JOB_SUPERVISOR_SHIFT 24

struct supervisor {
    struct tenant *tenant;
    struct link *link; /* NULL while it is not running */
    bool is_ready;
    struct buffer ready; /* the latest READY record */
    struct error failure;
    uint64_t failed_us; /* when it last failed to start, with `failure` */
};

struct session {
    char id[TOKEN_BYTES];
    uint32_t job;
    bool has_tools;
    bool has_ended;    /* it stays only so that its files can be read, and gives way to a new one */
    struct task *task; /* its current snippet or file request, or NULL */
    TAILQ_ENTRY(session) in_tenant;
};

struct tenant {
    struct server *server;
    const char *name;

    struct supervisor *supervisors; /* the config's `supervisor_count`; hutch's own routes use the first */
    uint32_t last_job;

    struct queue_group queued;
    TAILQ_HEAD(, task) sent;
    TAILQ_HEAD(, session) sessions;
    size_t connection_count, session_count;
    size_t concurrent_count, concurrent_bytes; /* of its OPERATION_CONCURRENT tasks, and of their answers */
    size_t request_bytes, reply_bytes;         /* held for its connections */
};

static inline struct supervisor *supervisor_of_job(const struct tenant *tenant, uint32_t job)
{
    return &tenant->supervisors[job >> JOB_SUPERVISOR_SHIFT];
}

/* False if memory ran out. Either way it must be freed. */
bool tenant_init(struct tenant *tenant, struct server *server, const char *name);
void tenant_free(struct tenant *tenant);
void tenant_send(struct tenant *tenant, uint32_t job, enum message type, const struct buffer *message);
/* Frees a checkpoint, and does not wait for the answer. */
void tenant_forget_checkpoint(struct tenant *tenant, size_t supervisor, const char *name);
/* The bound on `request_bytes`, and on `reply_bytes`. */
size_t tenant_max_bytes(const struct tenant *tenant);

/* The oldest that `has_ended`, or NULL. */
struct session *session_find_ended(const struct tenant *tenant);
size_t tenant_count_ended(const struct tenant *tenant);
struct session *session_new(struct tenant *tenant, uint32_t job);
struct session *session_find(struct tenant *tenant, const char *id);
struct session *session_of_job(struct tenant *tenant, uint32_t job);
void token_make(char token[TOKEN_BYTES]);
