/* Checkpoints, rollbacks and forks. Each tenant has its own supervisor, so no key can name another's. */
#include "server/api.h"
#include "server/reply.h"
#include "untrusted/record.h"

/* The request was cut short if the session ended meanwhile. */
static bool went_well(struct connection *client, const struct task *task)
{
    if (task->result.outcome.status != STATUS_OK)
        reply_problem(client, PROBLEM_SESSION_ENDED, "the session ended before the request was carried out");
    return task->result.outcome.status == STATUS_OK;
}

static void answer_saved(struct connection *client, const struct task *task)
{
    AUTO_BUFFER struct buffer json = { 0 };
    if (!went_well(client, task))
        return;
    buffer_printf(&json, "{\"id\":\"%s\"}", task->checkpoint);
    reply_json(client, 201, &json);
}

static void answer_done(struct connection *client, const struct task *task)
{
    if (went_well(client, task))
        reply_empty(client);
}

void checkpoints_submit_save(struct connection *client, struct task_spec spec)
{
    AUTO_BUFFER struct buffer message = { 0 };
    char id[TOKEN_BYTES];
    token_make(id);
    record_add_text(&message, "save", id);
    spec.type = MSG_SNIPPET;
    spec.message = &message;
    spec.traits |= OPERATION_ON_CHECKPOINT;
    spec.checkpoint = id;
    submit_task(client, &spec);
}

/* Reads the body as if it were an operation's, with only these fields. */
static int read_body(const struct call *call, const char *allowed, struct message_builder *builder)
{
    struct span object = { "{}", 2 };
    struct error err;
    builder->allowed = allowed;
    if ((call->body_size == 0 || decode_object(call->body, call->body_size, &object, &err) == 0) &&
        builder_add_body(builder, allowed ? BODY_OPERATION : BODY_SESSION, object, &err) == 0)
        return 0;
    reply_error(call->client, &err);
    return -1;
}

void checkpoints_make(const struct call *call)
{
    AUTO_BUILDER struct message_builder builder = api_new_builder(call);
    struct session *session = api_find_session(call);
    if (session && read_body(call, "", &builder) == 0)
        checkpoints_submit_save(call->client,
                                (struct task_spec){ .session = session, .answer = answer_saved });
}

void checkpoints_roll_back(const struct call *call)
{
    AUTO_BUILDER struct message_builder builder = api_new_builder(call);
    struct session *session = api_find_session(call);
    if (!session || read_body(call, " checkpoint ", &builder) < 0)
        return;
    if (!record_text(record_of(&builder.record), "checkpoint"))
        reply_problem(call->client, PROBLEM_OPTION, "checkpoint: expected a string");
    else
        submit_task(call->client, &(struct task_spec){ .type = MSG_SNIPPET,
                                                       .message = &builder.record,
                                                       .session = session,
                                                       .traits = OPERATION_ON_CHECKPOINT,
                                                       .answer = answer_done });
}

/* `answer_data` has the new session's fields. Its checkpoint is freed once it has opened, or failed to. */
static void open_fork(struct connection *client, const struct task *task)
{
    AUTO_BUFFER struct buffer message = { 0 };
    if (!went_well(client, task))
        return;
    buffer_add(&message, task->answer_data.data, task->answer_data.size);
    record_add_text(&message, "checkpoint", task->checkpoint);
    record_add_text(&message, "fork", "true");
    submit_task(client, &(struct task_spec){ .type = MSG_SESSION,
                                             .message = &message,
                                             .checkpoint = task->checkpoint,
                                             .supervisor = task->job >> JOB_SUPERVISOR_SHIFT,
                                             .has_tools = (task->session && task->session->has_tools) ||
                                                          record_text(record_of(&message), "tool"),
                                             .answer = sessions_answer_opened });
    if (!client->task)
        task_forget_checkpoint(task);
}

void checkpoints_fork(const struct call *call)
{
    AUTO_BUILDER struct message_builder builder = api_new_builder(call);
    struct session *session = api_find_session(call);
    if (!session || read_body(call, NULL, &builder) < 0)
        return;
    if (record_text(record_of(&builder.record), "checkpoint"))
        reply_problem(call->client, PROBLEM_OPTION,
                      "a fork takes no checkpoint; give that to POST /v1/sessions");
    else
        checkpoints_submit_save(
            call->client,
            (struct task_spec){ .session = session, .answer_data = &builder.record, .answer = open_fork });
}

void checkpoints_delete(const struct call *call)
{
    AUTO_BUFFER struct buffer message = { 0 };
    record_add_text(&message, "checkpoint", call->id);
    submit_task(call->client, &(struct task_spec){ .type = MSG_FORGET,
                                                   .message = &message,
                                                   .traits = OPERATION_CONCURRENT,
                                                   .answer = answer_done });
}
