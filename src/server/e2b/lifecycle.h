/*
 * A sandbox's start, time-out, pause and end, and the order in which its calls go.
 *
 * A pause makes a checkpoint and closes the session. If no checkpoint can be made, the session stays and its
 * commands are stopped: hutch gives an idle session no CPU anyway.
 */
#pragma once

#include "server/e2b/call.h"

#define E2B_DEFAULT_TIMEOUT_S 300
#define E2B_TIMEOUT_MAX_S UINT32_MAX

/* Copies the recipe. NULL if memory ran out. The sandbox ends again unless e2b_open() follows and succeeds.
 */
struct e2b_sandbox *e2b_sandbox_new(struct e2b_account *account, const struct e2b_recipe *recipe,
                                    uint64_t timeout_s);
/* Opens its session with the call's `record`. `step` must call e2b_set_running(). */
void e2b_open(struct e2b_call *call, e2b_step *step);
void e2b_set_running(struct e2b_sandbox *sandbox);
/* Fails its calls, and frees it. */
void e2b_end_sandbox(struct e2b_sandbox *sandbox);
/* From now, but not past its session's lifetime. */
void e2b_set_deadline(struct e2b_sandbox *sandbox, uint64_t timeout_s);

/* Takes the step once the sandbox is running, which may be at once. */
void e2b_begin(struct e2b_call *call, e2b_step *step);
/* The same, once the call also has the interpreter to itself. It keeps that until it ends. */
void e2b_take_turn(struct e2b_call *call, e2b_step *step);
/* Answers the client, which is NULL for a pause at the time-out. */
void e2b_pause_sandbox(struct e2b_sandbox *sandbox, struct connection *client);
