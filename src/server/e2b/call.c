#include "server/e2b/call.h"

#include "base/cleanup.h"
#include "base/watch.h"
#include "server/e2b/errors.h"
#include "server/e2b/results.h"
#include "server/reply.h"
#include "untrusted/e2b_fields.h"

#include <endian.h>
#include <event2/event.h>
#include <inttypes.h>

#define TOO_MUCH_UNREAD "this key's clients have left too many answers unread; try again shortly"

enum {
    END_OF_STREAM = 2, /* a Connect message's flag */
    BEHIND_BYTES = 256 * 1024,
    /* A command is two calls. The third leaves room for the input or signal that it may be waiting for. */
    CALLS_PER_COMMAND = 3,
};

const struct e2b_kind e2b_plain_kind = { .size = sizeof(struct e2b_call) };

static void on_heartbeat(void *context)
{
    struct e2b_call *call = context;
    if (call->kind->heartbeat)
        call->kind->heartbeat(call);
}

static void on_drained(void *context)
{
    struct e2b_call *call = context;
    if (call->kind->drained)
        call->kind->drained(call);
}

static void detach_client(struct e2b_call *call)
{
    if (call->client)
        call->client->holder = NULL;
    call->client = NULL;
}

static void on_abandoned(void *context)
{
    struct e2b_call *call = context;
    detach_client(call);
    (call->kind->abandoned ?: e2b_end)(call);
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    struct e2b_call *call = context;
    (void)fd, (void)what;
    call->on_timer(call, NULL);
}

static bool holds_too_much(const struct e2b_account *account)
{
    return account->tenant->reply_bytes > tenant_max_bytes(account->tenant);
}

bool e2b_admit(struct connection *client)
{
    if (!holds_too_much(e2b_account_of(client->tenant)))
        return true;
    reply_problem(client, PROBLEM_OVERLOADED, TOO_MUCH_UNREAD);
    return false;
}

bool e2b_may_answer(struct e2b_call *call)
{
    if (!holds_too_much(call->sandbox->account))
        return true;
    e2b_fail(call, PROBLEM_OVERLOADED, TOO_MUCH_UNREAD);
    return false;
}

/* A call that waits has no task, so the caps on tasks do not count it, but it holds a connection. */
static bool has_room(const struct e2b_account *account)
{
    const struct tenant *tenant = account->tenant;
    return account->call_count <
           CALLS_PER_COMMAND * submit_waiting_max(tenant) + tenant->server->config->max_sessions;
}

struct e2b_call *e2b_call_new(struct e2b_sandbox *sandbox, struct connection *client,
                              const struct e2b_kind *kind)
{
    static const struct connection_holder holder = { on_heartbeat, on_drained, on_abandoned };
    struct e2b_account *account = sandbox->account;
    if (client && !e2b_admit(client))
        return NULL;
    if (client && !has_room(account)) {
        reply_problem(client, PROBLEM_OVERLOADED,
                      "this key has all the requests under way that it may (its share of the server's "
                      "--max-connections); try again shortly");
        return NULL;
    }
    struct e2b_call *call = calloc(1, kind->size);
    struct event *timer = call ? evtimer_new(account->tenant->server->events, on_timer, call) : NULL;
    if (!timer) {
        free(call);
        if (client)
            reply_problem(client, PROBLEM_SANDBOX, "out of memory");
        return NULL;
    }
    *call = (struct e2b_call){ .kind = kind, .sandbox = sandbox, .client = client, .timer = timer };
    if (client) {
        client->holder = &holder;
        client->holder_context = call;
    }
    TAILQ_INSERT_TAIL(&sandbox->calls, call, in_sandbox);
    account->call_count++;
    return call;
}

/* Any other task is left to finish. It may have to wait, as input does for a process that does not read. */
static void drop_task(struct task *task)
{
    task->listener = (struct task_listener){ 0 };
    task_charge_message(task);
    if (task->type == MSG_SNIPPET && !task->is_sent)
        task_withdraw(task);
    else if (task->traits & OPERATION_WAITS)
        task_cancel(task);
}

void e2b_end(struct e2b_call *call)
{
    struct e2b_sandbox *sandbox = call->sandbox;
    detach_client(call);
    TAILQ_REMOVE(&sandbox->calls, call, in_sandbox);
    sandbox->account->call_count--;
    if (call->task)
        drop_task(call->task);
    if (sandbox->turn == call) {
        sandbox->turn = NULL;
        event_active(sandbox->wake, 0, 0);
    }
    if (call->kind->release)
        call->kind->release(call);
    event_free(call->timer);
    buffer_free(&call->record);
    buffer_free(&call->path);
    buffer_free(&call->answer);
    free(call);
}

void e2b_reply(struct e2b_call *call, int status, const char *json)
{
    if (call->client && json)
        reply_text(call->client, status, json);
    else if (call->client)
        reply_empty(call->client);
    e2b_end(call);
}

void e2b_reply_built(struct e2b_call *call, int status)
{
    if (call->client)
        reply_json(call->client, status, &call->answer);
    e2b_end(call);
}

static void send_prefixed(struct e2b_call *call, char flags, struct span json)
{
    char prefix[CONNECT_PREFIX_BYTES] = { flags };
    uint32_t size = htobe32((uint32_t)json.size);
    if (!call->client)
        return;
    /* Many clients may follow one command, and each gets a copy of its output. */
    if (!call->is_cut && e2b_is_behind(call) && holds_too_much(call->sandbox->account)) {
        call->is_cut = true;
        response_cut(call->client);
    }
    if (call->is_cut)
        return;
    if (!call->has_head)
        response_start_chunks(call->client, "application/connect+json");
    call->has_head = true;
    memcpy(prefix + 1, &size, sizeof size);
    const struct span parts[] = { { prefix, sizeof prefix }, json };
    response_add_chunk(call->client, parts, COUNT_OF(parts));
    if (flags == END_OF_STREAM)
        response_end_chunks(call->client);
}

void e2b_send_message(struct e2b_call *call, struct span json)
{
    send_prefixed(call, 0, json);
}

void e2b_send_text(struct e2b_call *call, const char *json)
{
    send_prefixed(call, 0, (struct span){ json, strlen(json) });
}

void e2b_end_stream(struct e2b_call *call)
{
    send_prefixed(call, END_OF_STREAM, (struct span){ "{}", 2 });
    e2b_end(call);
}

bool e2b_is_behind(const struct e2b_call *call)
{
    return call->client && call->client->reply_charge > BEHIND_BYTES;
}

static void fail_stream(struct e2b_call *call, enum problem problem, const char *text)
{
    AUTO_BUFFER struct buffer json = { 0 };
    buffer_add_text(&json, "{\"error\":");
    e2b_write_connect_problem(problem, text, &json);
    buffer_add_text(&json, "}");
    call->client->log.problem = problem_type(problem);
    send_prefixed(call, END_OF_STREAM, e2b_span_of(&json));
}

void e2b_fail(struct e2b_call *call, enum problem problem, const char *text)
{
    bool is_reported = call->kind->report && call->kind->report(call, problem, text);
    if (!is_reported && call->client && call->kind->is_stream)
        fail_stream(call, problem, text);
    else if (!is_reported && call->client)
        reply_problem(call->client, problem, text);
    e2b_end(call);
}

void e2b_fail_with(struct e2b_call *call, const struct error *err)
{
    e2b_fail(call, problem_of(err), err->text);
}

void e2b_fail_calls(struct e2b_sandbox *sandbox, const char *why)
{
    while (!TAILQ_EMPTY(&sandbox->calls))
        e2b_fail(TAILQ_FIRST(&sandbox->calls), PROBLEM_SESSION_ENDED, why);
}

void e2b_set_timer(struct e2b_call *call, uint64_t span_us, e2b_step *step)
{
    call->on_timer = step;
    deadline_arm(call->timer, span_us);
}

static void on_frame(void *context, const struct frame *frame)
{
    struct e2b_call *call = context;
    if (call->kind->frame)
        call->kind->frame(call, frame);
}

static void on_task_ended(void *context, const struct task *task, const struct error *fault)
{
    struct e2b_call *call = context;
    bool has_died = e2b_has_died(call->sandbox);
    bool is_tolerated = fault && (call->tolerated & E2B_TOLERATE(fault->kind));
    call->task = NULL;
    call->tolerated = 0;
    if (has_died)
        event_active(call->sandbox->wake, 0, 0);
    if ((has_died && (fault || !call->kind->takes_limits)) ||
        (task->type == MSG_OPERATION && task->result.outcome.session_ended))
        e2b_fail(call, PROBLEM_SESSION_ENDED, E2B_GONE);
    else if (fault && !is_tolerated)
        e2b_fail_with(call, fault);
    else if (!fault && task->type == MSG_OPERATION && task->result.outcome.status != STATUS_OK)
        e2b_fail(call, PROBLEM_SANDBOX, "the process that serves the sandbox's commands and files has died");
    else
        call->step(call, fault ? NULL : task);
}

bool e2b_submit(struct e2b_call *call, struct task_spec spec, e2b_step *step)
{
    struct refusal refusal;
    if (spec.type != MSG_SESSION && !(spec.session = e2b_session(call->sandbox))) {
        event_active(call->sandbox->wake, 0, 0);
        e2b_fail(call, PROBLEM_SESSION_ENDED, E2B_GONE);
        return false;
    }
    spec.continues |= call->has_submitted && spec.type == MSG_OPERATION;
    call->has_submitted = true;
    call->step = step;
    call->task = submit_for(call->sandbox->account->tenant, &spec,
                            (struct task_listener){ on_frame, on_task_ended, call }, &refusal);
    if (call->task)
        return true;
    e2b_fail(call, refusal.problem, refusal.err.text);
    return false;
}

static struct buffer take_operation(const struct e2b_sandbox *sandbox, const char *operation,
                                    struct buffer *fields)
{
    struct buffer record = *fields;
    *fields = (struct buffer){ 0 };
    record_add_text(&record, "session", sandbox->session_id);
    record_add_text(&record, "operation", operation);
    return record;
}

void e2b_operate_unheard(struct e2b_sandbox *sandbox, const char *operation, struct buffer *fields)
{
    AUTO_BUFFER struct buffer record = take_operation(sandbox, operation, fields);
    struct task_spec spec = { .type = MSG_OPERATION,
                              .message = &record,
                              .session = e2b_session(sandbox),
                              .traits = OPERATION_CONCURRENT,
                              .continues = true };
    struct refusal ignored;
    if (spec.session)
        submit_for(sandbox->account->tenant, &spec, (struct task_listener){ 0 }, &ignored);
}

void e2b_signal(struct e2b_sandbox *sandbox, uint64_t pid, int number)
{
    struct buffer fields = { 0 };
    e2b_add_number(&fields, "pid", pid);
    e2b_add_number(&fields, "signal", (uint64_t)number);
    e2b_operate_unheard(sandbox, "signal_process", &fields);
}

bool e2b_next_field(struct e2b_call *call, struct field *field)
{
    if (call->position == call->record.size)
        return false;
    struct record rest = { call->record.data + call->position, call->record.size - call->position };
    bool has_one = record_next(&rest, field);
    call->position = call->record.size - rest.size;
    return has_one;
}

bool e2b_went_well(struct e2b_call *call, const struct task *task)
{
    struct error err;
    if (task->result.outcome.status == STATUS_OK)
        return true;
    e2b_explain(&task->result, &err);
    e2b_fail_with(call, &err);
    return false;
}

void e2b_go_on_if_begun(struct e2b_call *call)
{
    if (!call->task)
        e2b_end(call);
}

void e2b_operate(struct e2b_call *call, const char *operation, struct buffer *fields, unsigned traits,
                 e2b_step *step)
{
    AUTO_BUFFER struct buffer record = take_operation(call->sandbox, operation, fields);
    e2b_submit(call,
               (struct task_spec){
                   .type = MSG_OPERATION, .message = &record, .traits = traits | OPERATION_CONCURRENT },
               step);
}

void e2b_operate_on_path(struct e2b_call *call, const char *operation, e2b_step *step)
{
    struct buffer fields = { 0 };
    record_add_text(&fields, "path", buffer_text(&call->path));
    e2b_operate(call, operation, &fields, 0, step);
}

void e2b_add_number(struct buffer *record, const char *name, uint64_t number)
{
    char text[24];
    text_format(text, sizeof text, "%" PRIu64, number);
    record_add_text(record, name, text);
}

void e2b_finish(struct e2b_call *call, const struct task *task)
{
    (void)task;
    e2b_end(call);
}

void e2b_answer_done(struct e2b_call *call, const struct task *task)
{
    (void)task;
    e2b_reply(call, 200, "{}");
}
