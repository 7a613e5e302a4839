#include "server/task.h"

#include "server/queue.h"
#include "server/reply.h"

#include <stdlib.h>

static bool runs_code(enum message type)
{
    return type == MSG_RUN || type == MSG_SNIPPET;
}

static bool touches_files(enum message type)
{
    return !runs_code(type) && type != MSG_SESSION;
}

static struct buffer take(struct buffer *from)
{
    struct buffer taken = from ? *from : (struct buffer){ 0 };
    if (from)
        *from = (struct buffer){ 0 };
    return taken;
}

static struct task *task_new(struct tenant *tenant, enum message type, struct buffer *message)
{
    struct task *task = message && message->failed ? NULL : calloc(1, sizeof *task);
    if (!task)
        return NULL;
    *task = (struct task){ .tenant = tenant, .type = type, .created_us = clock_now_us() };
    task->message = take(message);
    return task;
}

/* A run with tools gives up its slot while it waits for one, so it needs the bound that sessions have. */
static bool takes_session_place(const struct order *order)
{
    return order->type == MSG_SESSION || (order->type == MSG_RUN && order->has_tools);
}

static const char *find_overload(const struct tenant *tenant, const struct order *order)
{
    if (takes_session_place(order) && tenant->session_count >= tenant->server->config->max_sessions)
        return "this key has all the sessions that it may (the server's --max-sessions); close one";
    if (touches_files(order->type) && tenant->reply_bytes > tenant_max_bytes(tenant))
        return "this key's clients have left too many answers unread; try again shortly";
    if (!touches_files(order->type) && !queue_has_room(tenant))
        return "this key's share of the queue is full; try again shortly";
    return NULL;
}

static bool admit(struct connection *client, const struct order *order)
{
    const char *overload = find_overload(client->tenant, order);
    struct error err;
    if (client->server->draining && !touches_files(order->type))
        reply_problem(client, PROBLEM_DRAINING, "the server is shutting down");
    else if (order->has_tools && runs_code(order->type) && !order->streams)
        reply_problem(client, PROBLEM_OPTION, "tool calls come as events: set \"stream\" to true");
    else if (order->session && order->session->task)
        reply_problem(client, PROBLEM_CONFLICT, "the session is busy with another request");
    else if (overload)
        reply_problem(client, PROBLEM_OVERLOADED, overload);
    else if (tenant_open(client->tenant, &err) < 0)
        reply_error(client, &err);
    else
        return true;
    return false;
}

static bool assign_job(struct task *task, const struct order *order)
{
    task->in_session = order->type != MSG_RUN;
    if (!task->in_session) {
        task->job = tenant_new_job(task->tenant);
        task->counts_as_session = order->has_tools;
        task->tenant->session_count += task->counts_as_session;
        return true;
    }
    task->session = order->session ? order->session : session_new(task->tenant);
    if (!task->session)
        return false;
    task->session->has_tools |= order->has_tools;
    task->session->task = task;
    task->job = task->session->job;
    return true;
}

void task_submit(struct connection *client, const struct order *order)
{
    if (!admit(client, order))
        return;
    struct task *task = task_new(client->tenant, order->type, order->message);
    if (!task || !assign_job(task, order)) {
        if (task)
            task_finish(task, NULL);
        reply_problem(client, PROBLEM_SANDBOX, "out of memory");
        return;
    }
    task->client = client;
    task->answer = order->answer;
    task->note = take(order->note);
    task->needs_slot = !touches_files(order->type);
    client->task = task;
    queue_add(task);
    if (order->streams) {
        token_make(task->id);
        stream_start(client, task->id);
    }
}

bool task_probe(struct tenant *tenant, struct buffer *record,
                void (*probed)(struct task *task, const struct error *fault))
{
    struct task *task = task_new(tenant, MSG_RUN, record);
    struct error err;
    if (!task)
        return false;
    task->probed = probed;
    task->job = tenant_new_job(tenant);
    if (tenant_open(tenant, &err) < 0) {
        task_finish(task, &err);
        return false;
    }
    queue_add(task);
    return true;
}

struct task *task_find(struct tenant *tenant, const char *id)
{
    struct task *task;
    if (id[0] == '\0')
        return NULL;
    TAILQ_FOREACH (task, &tenant->sent, in_sent)
        if (text_equal(task->id, id))
            return task;
    TAILQ_FOREACH (task, &tenant->queued, in_queue)
        if (text_equal(task->id, id))
            return task;
    return NULL;
}

void task_send(struct task *task)
{
    struct tenant *tenant = task->tenant;
    if (task->is_sent) {
        tenant_send(tenant, task->job, MSG_TOOL_REPLY, &task->tool_reply);
        buffer_free(&task->tool_reply);
        return;
    }
    task->is_sent = true;
    task->queue_us = clock_now_us() - task->created_us;
    TAILQ_INSERT_TAIL(&tenant->sent, task, in_sent);
    tenant_send(tenant, task->job, task->type, &task->message);
}

void task_resume(struct task *task, struct buffer *tool_reply)
{
    task->in_tool = false;
    task->tool_reply = take(tool_reply);
    queue_add(task);
}

void task_cancel(struct task *task)
{
    struct error err;
    if (task->is_sent || (task->in_session && task->type != MSG_SESSION))
        tenant_send(task->tenant, task->job, MSG_CANCEL, NULL);
    if (task->session)
        session_free(task->tenant, task->session);
    if (task->is_sent) {
        task->in_tool = false;
        if (task->is_queued)
            queue_remove(task);
        return;
    }
    task->result.outcome = (struct outcome){ .status = STATUS_CANCELLED,
                                             .session_ended = task->in_session,
                                             .exit_code = OUTCOME_NONE,
                                             .signal = OUTCOME_NONE };
    task->queue_us = clock_now_us() - task->created_us;
    error_set(&err, ERROR_SESSION_ENDED, "the session has been closed");
    task_finish(task, runs_code(task->type) ? NULL : &err);
}

void task_abandon(struct task *task)
{
    task->client->task = NULL;
    task->client = NULL;
    /* A session outlives a request for its files, and a snippet that has not started. */
    if (touches_files(task->type))
        return;
    if (task->type == MSG_SNIPPET && !task->is_sent)
        task_finish(task, &(struct error){ .kind = ERROR_OPTION });
    else
        task_cancel(task);
}

void task_take(struct task *task, const struct frame *frame)
{
    struct error err;
    if (task->client && task->client->streaming)
        stream_relay(task->client, &task->carry, frame);
    if (frame->header.type == MSG_TOOL_CALL) {
        task->in_tool = true;
        queue_remove(task);
    }
    int taken = result_take(&task->result, frame, &err);
    if (taken != 0)
        task_finish(task, taken < 0 ? &err : NULL);
}

static bool ends_session(const struct task *task, const struct error *fault)
{
    if (!fault)
        return task->result.outcome.session_ended;
    return task->type == MSG_SESSION || (fault->kind != ERROR_OPTION && fault->kind != ERROR_NO_SUCH_FILE);
}

static void count(const struct task *task, const struct error *fault)
{
    struct metrics *metrics = &task->tenant->server->metrics;
    const struct outcome *outcome = &task->result.outcome;
    if (fault)
        metrics->faults += fault->kind == ERROR_SANDBOX || fault->kind == ERROR_UNAVAILABLE;
    if (fault || !runs_code(task->type))
        return;
    metrics_count_result(metrics, outcome, task->queue_us);
    if (task->client) {
        struct trace *trace = &task->client->trace;
        trace->result = status_name(outcome->status);
        trace->queue_us = task->queue_us;
        trace->wall_us = outcome->wall_us;
        trace->cpu_us = outcome->cpu_us;
    }
}

static void answer(struct task *task, const struct error *fault)
{
    struct connection *client = task->client;
    client->task = NULL;
    if (client->streaming)
        stream_flush(client, &task->carry);
    if (fault)
        reply_error(client, fault);
    else
        task->answer(client, task);
}

static void task_free(struct task *task)
{
    queue_remove(task);
    if (task->is_sent)
        TAILQ_REMOVE(&task->tenant->sent, task, in_sent);
    task->tenant->session_count -= task->counts_as_session;
    buffer_free(&task->message);
    buffer_free(&task->note);
    buffer_free(&task->tool_reply);
    buffer_free(&task->carry.out);
    buffer_free(&task->carry.err);
    result_free(&task->result);
    free(task);
}

void task_finish(struct task *task, const struct error *fault)
{
    if (task->probed)
        task->probed(task, fault);
    else
        count(task, fault);
    if (task->client)
        answer(task, fault);
    if (task->session) {
        task->session->task = NULL;
        if (ends_session(task, fault)) {
            /* The supervisor may have kept it, and no client could reach it again. */
            tenant_send(task->tenant, task->job, MSG_CANCEL, NULL);
            session_free(task->tenant, task->session);
        }
    }
    task_free(task);
}
