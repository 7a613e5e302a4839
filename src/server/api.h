/* What the handlers of runs and of sessions share. */
#pragma once

#include "server/handlers.h"
#include "server/submit.h"
#include "untrusted/server_fields.h"

/* An empty message, whose limits may not exceed the operator's. */
struct message_builder api_new_builder(const struct call *call);
/* Reads the body as `kind` and submits it. `spec` has its type, session and answer. */
void api_submit(const struct call *call, enum body_kind kind, struct task_spec spec);
/* If there is none, it answers the call. */
struct session *api_find_session(const struct call *call);
void api_answer_result(struct connection *client, const struct task *task);
void sessions_answer_opened(struct connection *client, const struct task *task);
/* Makes a checkpoint of `spec.session`. Its id is the task's `checkpoint`. */
void checkpoints_submit_save(struct connection *client, struct task_spec spec);
