/* Sessions and their files. */
#include "server/api.h"
#include "server/reply.h"
#include "wire/text.h"

/* Another tenant's session is as unknown as one that never was. */
static struct session *find_session(const struct call *call)
{
    struct session *session = session_find(call->client->tenant, call->id);
    if (!session)
        reply_problem(
            call->client, PROBLEM_SESSION_ENDED,
            "there is no such session; it may have been closed, or met a limit such as idle_timeout");
    return session;
}

static void answer_opened(struct connection *client, const struct task *task)
{
    AUTO_BUFFER struct buffer json = { 0 };
    if (!task->session) {
        reply_problem(client, PROBLEM_SANDBOX, "the session ended as it started");
        return;
    }
    buffer_printf(&json, "{\"id\":\"%s\"}", task->session->id);
    reply_json(client, 201, &json);
}

void sessions_open(const struct call *call)
{
    api_submit(call, FORM_SESSION, (struct order){ .type = MSG_SESSION, .answer = answer_opened });
}

void sessions_close(const struct call *call)
{
    struct tenant *tenant = call->client->tenant;
    struct session *session = find_session(call);
    if (!session)
        return;
    if (session->task) {
        task_cancel(session->task);
    } else {
        tenant_send(tenant, session->job, MSG_CANCEL, NULL);
        session_free(tenant, session);
    }
    reply_empty(call->client);
}

void sessions_run(const struct call *call)
{
    struct session *session = find_session(call);
    if (session)
        api_submit(call, FORM_SNIPPET,
                   (struct order){ .type = MSG_SNIPPET,
                                   .session = session,
                                   .has_tools = session->has_tools,
                                   .answer = api_answer_result });
}

void sessions_interrupt(const struct call *call)
{
    struct session *session = find_session(call);
    if (!session)
        return;
    if (session->task && session->task->is_sent)
        tenant_send(call->client->tenant, session->job, MSG_INTERRUPT, NULL);
    reply_empty(call->client);
}

static void submit(const struct call *call, struct order order)
{
    order.session = find_session(call);
    if (order.session)
        task_submit(call->client, &order);
}

static void answer_list(struct connection *client, const struct task *task)
{
    AUTO_BUFFER struct buffer json = { 0 };
    struct record files = record_of(&task->result.files);
    const char *separator = "";
    buffer_add_text(&json, "{\"files\":[");
    for (struct field file; record_next(&files, &file); separator = ",") {
        buffer_add_text(&json, separator);
        text_add_json(&json, file.name, strlen(file.name));
    }
    buffer_add_text(&json, "]}");
    reply_json(client, 200, &json);
}

void sessions_list_files(const struct call *call)
{
    submit(call, (struct order){ .type = MSG_LIST_FILES, .answer = answer_list });
}

/* The type is never guessed from the name: a guest's page must not run as this server's. */
static void answer_file(struct connection *client, const struct task *task)
{
    AUTO_BUFFER struct buffer bytes = { 0 };
    struct record files = record_of(&task->result.files);
    struct field file;
    if (!record_next(&files, &file)) {
        reply_problem(client, PROBLEM_SESSION_ENDED, "the session ended before the file was read");
        return;
    }
    buffer_add(&bytes, file.data, file.size);
    reply_add_header(client, "Content-Disposition", "attachment");
    reply_bytes(client, 200, "application/octet-stream", &bytes);
}

void sessions_read_file(const struct call *call)
{
    AUTO_BUFFER struct buffer message = { 0 };
    buffer_add_text(&message, call->path);
    submit(call, (struct order){ .type = MSG_READ_FILE, .message = &message, .answer = answer_file });
}

static void answer_written(struct connection *client, const struct task *task)
{
    (void)task;
    reply_empty(client);
}

void sessions_write_file(const struct call *call)
{
    AUTO_BUFFER struct buffer message = { 0 };
    buffer_add(&message, call->path, strlen(call->path) + 1);
    buffer_add(&message, call->body, call->body_size);
    submit(call, (struct order){ .type = MSG_WRITE_FILE, .message = &message, .answer = answer_written });
}
