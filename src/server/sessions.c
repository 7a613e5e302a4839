/* Sessions and their snippets. */
#include "server/api.h"
#include "server/reply.h"

void sessions_answer_opened(struct connection *client, const struct task *task)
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
    api_submit(call, BODY_SESSION,
               (struct task_spec){ .type = MSG_SESSION, .answer = sessions_answer_opened });
}

void sessions_close(const struct call *call)
{
    struct session *session = api_find_session(call);
    if (!session)
        return;
    session_close(call->client->tenant, session);
    reply_empty(call->client);
}

void sessions_run(const struct call *call)
{
    struct session *session = api_find_session(call);
    if (session)
        api_submit(call, BODY_SNIPPET,
                   (struct task_spec){ .type = MSG_SNIPPET,
                                       .session = session,
                                       .has_tools = session->has_tools,
                                       .answer = api_answer_result });
}

void sessions_interrupt(const struct call *call)
{
    struct session *session = api_find_session(call);
    if (!session)
        return;
    if (session->task && session->task->is_sent)
        tenant_send(call->client->tenant, session->job, MSG_INTERRUPT, NULL);
    reply_empty(call->client);
}
