/*
 * A command is a background process of the session. A read takes its output away, so one call with no client
 * reads it, and passes it to each client that follows the command. With none, the output is dropped, as in
 * E2B.
 */
#pragma once

#include "server/e2b/lifecycle.h"

struct e2b_process {
    struct e2b_call call; /* its `record` has the fields that start it, and its `answer` those of a list */
    struct buffer tag;    /* a JSON string, or empty */
    struct event *deadline;
    size_t request_bytes; /* its part of the tenant's `request_bytes` */
    bool has_terminal, is_held, is_dead;
};

struct e2b_follower {
    struct e2b_call call;
    struct e2b_process *process;
};

extern const struct e2b_kind e2b_process_kind, e2b_follower_kind;

/* NULL if the call is no process, or that is not running. */
struct e2b_process *e2b_running_process(struct e2b_call *call);
/* It is killed after `timeout_us`, unless that is 0. The follower hears of a failure. */
void e2b_start_process(struct e2b_process *process, struct e2b_follower *follower, uint64_t timeout_us);
void e2b_follow_process(struct e2b_process *process, struct e2b_follower *follower);
