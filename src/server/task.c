#include "server/task.h"

#include "base/clock.h"
#include "server/grade.h"
#include "server/reply.h"

#include <event2/event.h>
#include <stdlib.h>

enum {
    SMALL_ANSWER_BYTES = 64 * 1024
};

static bool has_result(const struct task *task)
{
    return (runs_code(task->type) && !(task->traits & OPERATION_ON_CHECKPOINT)) ||
           (task->traits & OPERATION_HAS_RESULT);
}

void session_free(struct tenant *tenant, struct session *session)
{
    if (session->task)
        session->task->session = NULL;
    TAILQ_REMOVE(&tenant->sessions, session, in_tenant);
    tenant->session_count--;
    free(session);
}

void session_close(struct tenant *tenant, struct session *session)
{
    if (session->task && session->task->type != MSG_OPERATION) {
        task_cancel(session->task);
        return;
    }
    tenant_send(tenant, session->job, MSG_CANCEL, NULL);
    session_free(tenant, session);
}

struct task *task_of_job(struct tenant *tenant, uint32_t job)
{
    struct task *task;
    TAILQ_FOREACH (task, &tenant->sent, in_sent)
        if (task->job == job || grade_has_job(task, job))
            break;
    return task;
}

struct task *task_find(struct tenant *tenant, const char *id)
{
    struct task *task;
    struct queue_entry *entry;
    if (id[0] == '\0')
        return NULL;
    TAILQ_FOREACH (task, &tenant->sent, in_sent)
        if (text_equal(task->id, id))
            return task;
    TAILQ_FOREACH (entry, &tenant->queued.waiting, in_group) {
        task = entry->owner;
        if (text_equal(task->id, id))
            return task;
    }
    return NULL;
}

/* No new run starts for a tenant whose clients leave too many answers unread. */
bool task_may_start(void *context)
{
    const struct task *task = context;
    const struct tenant *tenant = task->tenant;
    return supervisor_of_job(tenant, task->job)->is_ready &&
           (task->turn.priority != QUEUE_NEW || tenant->reply_bytes <= tenant_max_bytes(tenant));
}

void task_start(void *context)
{
    struct task *task = context;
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
    task->tool_reply = *tool_reply;
    *tool_reply = (struct buffer){ 0 };
    queue_add(&task->tenant->queued, &task->turn, task, QUEUE_RESUMED);
}

void task_cancel(struct task *task)
{
    struct error err;
    if (task->is_sent || (task->in_session && task->type != MSG_SESSION))
        tenant_send(task->tenant, task->job, MSG_CANCEL, NULL);
    if (task->session)
        session_free(task->tenant, task->session);
    task->session = NULL;
    if (task->is_sent) {
        task->in_tool = false;
        if (task->turn.is_waiting)
            queue_remove(&task->turn);
        return;
    }
    task->result.outcome = (struct outcome){ .status = STATUS_CANCELLED,
                                             .session_ended = task->in_session,
                                             .exit_code = OUTCOME_NONE,
                                             .signal = OUTCOME_NONE };
    task->queue_us = clock_now_us() - task->created_us;
    error_set(&err, ERROR_SESSION_ENDED, "the session has been closed");
    task_finish(task, has_result(task) ? NULL : &err);
}

static void detach_client(struct task *task)
{
    if (task->client)
        task->client->task = NULL;
    task->client = NULL;
}

void task_withdraw(struct task *task)
{
    detach_client(task);
    /* This kind of fault is counted in no metric, and does not end a snippet's session. */
    task_finish(task, &(struct error){ .kind = ERROR_OPTION });
}

void task_abandon(struct task *task)
{
    detach_client(task);
    /* The session goes on if the request was for its files or a checkpoint, or its snippet had not started.
     */
    if ((task->type == MSG_OPERATION && !(task->traits & OPERATION_CONCURRENT)) || task->type == MSG_FORGET ||
        (task->is_sent && (task->traits & OPERATION_ON_CHECKPOINT)))
        return;
    if (task->type == MSG_SNIPPET && !task->is_sent)
        task_withdraw(task);
    else
        task_cancel(task);
}

void task_charge_message(struct task *task)
{
    task->tenant->request_bytes += task->message.size - task->request_bytes;
    task->request_bytes = task->message.size;
}

/* No slot bounds how many of these there are. False if the tenant's other answers leave no room for it. */
static bool charge_answer(struct task *task, size_t bytes)
{
    struct tenant *tenant = task->tenant;
    size_t own_bytes = task->answer_bytes + (task->client ? task->client->reply_charge : 0);
    size_t other_bytes = tenant->concurrent_bytes + tenant->reply_bytes - own_bytes;
    task->answer_bytes += bytes;
    tenant->concurrent_bytes += bytes;
    return task->answer_bytes <= SMALL_ANSWER_BYTES || other_bytes <= tenant_max_bytes(tenant);
}

/* What the supervisor still sends for it is ignored. */
static void cut_short(struct task *task)
{
    struct error err;
    tenant_send(task->tenant, task->job, MSG_CANCEL, NULL);
    error_set(&err, ERROR_SANDBOX,
              "this key's answers hold too much memory, so the request was ended; run fewer commands at "
              "once, or lower their output");
    task_finish(task, &err);
}

void task_take(struct task *task, const struct frame *frame)
{
    struct error err;
    if (task->is_grading && grade_take(task, frame))
        return;
    if ((task->traits & OPERATION_CONCURRENT) && !charge_answer(task, frame->header.size)) {
        cut_short(task);
        return;
    }
    if (task->client && task->client->streaming)
        stream_relay(task->client, &task->carry, frame);
    if (task->listener.frame)
        task->listener.frame(task->listener.context, frame);
    if (frame->header.type == MSG_TOOL_CALL) {
        task->in_tool = true;
        queue_remove(&task->turn);
    }
    int taken = result_take(&task->result, frame, &err);
    if (taken != 0)
        task_finish(task, taken < 0 ? &err : NULL);
}

static bool ends_session(const struct task *task, const struct error *fault)
{
    if (task->type == MSG_OPERATION)
        return false; /* the supervisor reports that on the session's own job */
    if (!fault)
        return task->result.outcome.session_ended && !task->result.outcome.keeps_files;
    return task->type == MSG_SESSION || !error_spares_session(fault->kind);
}

static void note_ended(const struct task *task, const struct error *fault)
{
    bool has_ended = fault ? fault->kind == ERROR_ONLY_FILES_LEFT : task->result.outcome.session_ended;
    bool is_rolled_back = !fault && (task->traits & OPERATION_ON_CHECKPOINT);
    struct session *session =
        has_ended || is_rolled_back ? session_of_job(task->tenant, task->session_job) : NULL;
    if (session)
        session->has_ended = has_ended;
}

void task_log_result(const struct task *task, struct request_log *log)
{
    log->result = status_name(task->result.outcome.status);
    log->queue_us = task->queue_us;
    log->wall_us = task->result.outcome.wall_us;
    log->cpu_us = task->result.outcome.cpu_us;
}

static void record_outcome(const struct task *task, const struct error *fault)
{
    struct metrics *metrics = &task->tenant->server->metrics;
    const struct outcome *outcome = &task->result.outcome;
    if (fault)
        metrics->faults += fault->kind == ERROR_SANDBOX || fault->kind == ERROR_UNAVAILABLE;
    if (fault || !has_result(task))
        return;
    metrics_count_result(metrics, outcome, task->queue_us);
    if (task->client)
        task_log_result(task, &task->client->log);
}

static void answer(struct task *task, const struct error *fault)
{
    struct connection *client = task->client;
    client->task = NULL;
    if (client->streaming)
        stream_flush(client, &task->carry);
    if (fault)
        reply_error(client, fault);
    else if (task->type == MSG_OPERATION && !has_result(task) && task->result.outcome.status != STATUS_OK)
        reply_problem(client, PROBLEM_SESSION_ENDED, "the session ended before the request was carried out");
    else
        task->answer(client, task);
}

/* Gives back its place and its share of the caps. */
static void task_release(struct task *task)
{
    grade_free(task);
    queue_remove(&task->turn);
    if (task->wait_timer)
        event_free(task->wait_timer);
    if (task->is_sent)
        TAILQ_REMOVE(&task->tenant->sent, task, in_sent);
    task->tenant->session_count -= task->counts_as_session;
    task->tenant->concurrent_count -= (task->traits & OPERATION_CONCURRENT) != 0;
    task->tenant->concurrent_bytes -= task->answer_bytes;
    task->tenant->request_bytes -= task->request_bytes;
}

static void task_free(struct task *task)
{
    buffer_free(&task->message);
    buffer_free(&task->answer_data);
    buffer_free(&task->tool_reply);
    buffer_free(&task->carry.out);
    buffer_free(&task->carry.err);
    result_free(&task->result);
    free(task);
}

void task_forget_checkpoint(const struct task *task)
{
    tenant_forget_checkpoint(task->tenant, task->job >> JOB_SUPERVISOR_SHIFT, task->checkpoint);
}

void task_finish(struct task *task, const struct error *fault)
{
    if (task->probed)
        task->probed(task, fault);
    else
        record_outcome(task, fault);
    note_ended(task, fault);
    if (task->checkpoint[0] && (task->type == MSG_SESSION || !(task->client || task->listener.ended)))
        task_forget_checkpoint(task);
    if (task->client)
        answer(task, fault);
    if (task->session) {
        task->session->task = NULL;
        if (ends_session(task, fault)) {
            /* The supervisor may still have the session, which no client can reach any more. */
            tenant_send(task->tenant, task->session->job, MSG_CANCEL, NULL);
            session_free(task->tenant, task->session);
            task->session = NULL;
        }
    }
    task_release(task);
    if (task->listener.ended)
        task->listener.ended(task->listener.context, task, fault);
    task_free(task);
}
