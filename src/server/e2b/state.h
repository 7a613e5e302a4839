/* What the E2B routes keep for each key. */
#pragma once

#include "server/connection.h"

#define E2B_ID_BYTES 21 /* 20 hexadecimal digits, as long as E2B's own, and a NUL */
#define E2B_NAME_BYTES 129

enum e2b_phase {
    E2B_STARTING,
    E2B_RUNNING,
    E2B_PAUSING,
    E2B_PAUSED,
    E2B_RESUMING,
};

struct e2b_context {
    char id[TOKEN_BYTES];
    bool is_first, is_bash;
    struct buffer cwd;
    uint64_t executions;
};

/* What a sandbox is made from. Its forks and snapshots get a copy. */
struct e2b_recipe {
    size_t supervisor;
    char template[E2B_NAME_BYTES];
    struct buffer metadata; /* a JSON object */
    struct buffer contexts; /* an array of struct e2b_context */
    uint64_t cpus, memory_mib;
    bool pauses_at_timeout, resumes_by_itself;
};

struct e2b_sandbox {
    struct e2b_account *account;
    char id[E2B_ID_BYTES], token[TOKEN_BYTES];
    char idempotency_key[E2B_NAME_BYTES];
    struct e2b_recipe recipe;
    uint64_t serial;

    enum e2b_phase phase;
    char session_id[TOKEN_BYTES];
    char checkpoint[TOKEN_BYTES]; /* what it resumes from; empty while it runs, or is paused with its session
                                   */
    uint64_t started_ms, opened_ms, end_ms, timeout_s;
    bool is_due; /* its time-out has passed */
    struct event *timer, *wake;

    TAILQ_HEAD(, e2b_call) calls; /* oldest first */
    struct e2b_call *turn;        /* the one that has its interpreter, or NULL */
    TAILQ_ENTRY(e2b_sandbox) in_account;
};

struct e2b_snapshot {
    char id[E2B_ID_BYTES], name[E2B_NAME_BYTES], sandbox_id[E2B_ID_BYTES];
    char checkpoint[TOKEN_BYTES];
    struct e2b_recipe recipe;
    uint64_t serial, used_ms;
    TAILQ_ENTRY(e2b_snapshot) in_account;
};

struct e2b_account {
    struct tenant *tenant;
    TAILQ_HEAD(e2b_sandboxes, e2b_sandbox) sandboxes; /* oldest first */
    TAILQ_HEAD(, e2b_snapshot) snapshots;             /* newest first */
    size_t call_count;
    uint64_t last_serial;
};

static inline struct e2b_account *e2b_account_of(const struct tenant *tenant)
{
    struct e2b_account *accounts = tenant->server->extension_state;
    return &accounts[tenant - tenant->server->tenants];
}
