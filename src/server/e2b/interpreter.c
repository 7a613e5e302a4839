/* The code interpreter: running code, and its contexts. */
#include "base/clock.h"
#include "server/e2b/accept.h"
#include "server/e2b/handlers.h"
#include "server/e2b/results.h"
#include "server/reply.h"

#include <inttypes.h>
#include <limits.h>
#include <strings.h>

/* A guest ignores an interrupt that comes before its snippet has begun. */
#define INTERRUPT_EVERY_US US_PER_S

struct execution {
    struct e2b_call call;       /* its `answer` has the lines that are not yet sent */
    struct e2b_context context; /* a copy, whose `cwd` is the call's `path` */
    struct stream_carry carry;
};

static struct e2b_context *find_context(const struct e2b_sandbox *sandbox, const char *id)
{
    for (size_t i = 0; i < e2b_context_count(&sandbox->recipe); i++)
        if (text_equal(e2b_context_at(&sandbox->recipe, i)->id, id))
            return e2b_context_at(&sandbox->recipe, i);
    return NULL;
}

/* If there is none, it fails the call. */
static struct e2b_context *need_context(struct e2b_call *call, const char *id)
{
    struct e2b_context *context = find_context(call->sandbox, id);
    if (!context)
        e2b_fail(call, PROBLEM_NOT_FOUND, "the context was not found");
    return context;
}

static int read_language(struct span value, bool *is_bash, struct error *err)
{
    AUTO_BUFFER struct buffer name = { 0 };
    if (span_is_unset(value))
        return 0;
    if (field_read_name("language", value, &name, err) < 0)
        return -1;
    *is_bash = strcasecmp(name.data, "bash") == 0;
    if (*is_bash || strcasecmp(name.data, "python") == 0)
        return 0;
    return error_set(
        err, ERROR_OPTION,
        "hutch runs python and bash, and not \"%.40s\"; start any other interpreter as a command", name.data);
}

static void send_lines(struct e2b_call *call)
{
    struct span lines = e2b_span_of(&call->answer);
    if (call->client && !call->has_head)
        response_start_chunks(call->client, "application/x-ndjson");
    call->has_head = true;
    if (call->client && call->answer.failed)
        response_cut(call->client);
    else if (call->client && lines.size > 0)
        response_add_chunk(call->client, &lines, 1);
    buffer_free(&call->answer);
}

static void add_carried(struct e2b_call *call, const char *stream, struct buffer *carried, size_t size)
{
    if (size == 0)
        return;
    e2b_add_output(&call->answer, stream, (struct span){ carried->data, size });
    buffer_drop_front(carried, size);
}

static void on_frame(struct e2b_call *call, const struct frame *frame)
{
    struct stream_carry *carry = &((struct execution *)call)->carry;
    uint32_t type = frame->header.type;
    if (type == MSG_STDOUT || type == MSG_STDERR) {
        struct buffer *carried = type == MSG_STDOUT ? &carry->out : &carry->err;
        buffer_add(carried, frame->data, frame->header.size);
        add_carried(call, type == MSG_STDOUT ? "stdout" : "stderr", carried, stream_complete_size(carried));
    } else if (type == MSG_DISPLAY) {
        e2b_add_result(&call->answer, (struct span){ frame->data, frame->header.size });
    }
    send_lines(call);
}

static void end_lines(struct e2b_call *call)
{
    buffer_add_text(&call->answer, "{\"type\":\"end_of_execution\"}\n");
    send_lines(call);
    if (call->client)
        response_end_chunks(call->client);
}

static void finish_execution(struct e2b_call *call, const struct task *task)
{
    struct stream_carry *carry = &((struct execution *)call)->carry;
    add_carried(call, "stdout", &carry->out, carry->out.size);
    add_carried(call, "stderr", &carry->err, carry->err.size);
    e2b_add_failure(&call->answer, &task->result);
    if (call->client)
        task_log_result(task, &call->client->log);
    end_lines(call);
    e2b_end(call);
}

/* When a stream breaks off, the SDKs ask whether the sandbox still runs, and say so if it does not. */
static bool report_in_stream(struct e2b_call *call, enum problem problem, const char *text)
{
    if (!call->client || !call->has_head)
        return false;
    if (problem == PROBLEM_SESSION_ENDED) {
        response_cut(call->client);
        return true;
    }
    e2b_add_error(&call->answer, "SandboxError", text, "");
    end_lines(call);
    return true;
}

static void on_heartbeat(struct e2b_call *call)
{
    buffer_add_text(&call->answer, "{\"type\":\"keepalive\"}\n");
    send_lines(call);
}

static void interrupt(struct e2b_call *call, const struct task *task)
{
    (void)task;
    tenant_send(call->task->tenant, call->task->job, MSG_INTERRUPT, NULL);
    e2b_set_timer(call, INTERRUPT_EVERY_US, interrupt);
}

/* A client's time-out is that it disconnects. The call keeps its turn until the snippet has ended. */
static void on_abandoned(struct e2b_call *call)
{
    if (call->task && call->task->is_sent)
        interrupt(call, NULL);
    else
        e2b_end(call);
}

static void release_execution(struct e2b_call *call)
{
    buffer_free(&((struct execution *)call)->carry.out);
    buffer_free(&((struct execution *)call)->carry.err);
}

static bool submit_snippet(struct e2b_call *call, e2b_step *step)
{
    const struct e2b_context *context = &((struct execution *)call)->context;
    if (!context->is_first)
        record_add_text(&call->record, "context", context->id);
    return e2b_submit(call, (struct task_spec){ .type = MSG_SNIPPET, .message = &call->record }, step);
}

static void execute(struct e2b_call *call, const struct task *task)
{
    struct e2b_context *context = need_context(call, ((struct execution *)call)->context.id);
    (void)task;
    if (!context || !submit_snippet(call, finish_execution))
        return;
    buffer_printf(&call->answer, "{\"type\":\"number_of_executions\",\"execution_count\":%" PRIu64 "}\n",
                  ++context->executions);
    send_lines(call);
}

static int read_code(struct e2b_call *call, struct span body, bool is_bash, struct error *err)
{
    AUTO_BUFFER struct buffer json = { 0 };
    struct span code = span_member(body, "code");
    if (!span_is(code, '"'))
        return error_set(err, ERROR_OPTION, "code: expected a string");
    buffer_printf(&json, "{\"stream\":true,\"structured\":true,\"code\":\"%s", is_bash ? "%%bash\\n" : "");
    buffer_add(&json, code.data + 1, code.size - 1);
    e2b_add_span(&json, ",\"local_env\":", span_member(body, "env_vars"));
    buffer_add_text(&json, "}");
    return e2b_translate(call->sandbox->account->tenant->server, BODY_SNIPPET, NULL, &json, &call->record,
                         err);
}

void e2b_execute(const struct call *request)
{
    static const struct e2b_kind kind = { .size = sizeof(struct execution),
                                          .takes_limits = true,
                                          .frame = on_frame,
                                          .heartbeat = on_heartbeat,
                                          .abandoned = on_abandoned,
                                          .report = report_in_stream,
                                          .release = release_execution };
    AUTO_BUFFER struct buffer id = { 0 };
    struct span body;
    struct error err;
    struct e2b_call *call = e2b_accept(request, &kind, &body);
    if (!call)
        return;
    bool names_context = span_text(span_member(body, "context_id"), &id);
    const struct e2b_context *context =
        names_context ? need_context(call, id.data) : e2b_context_at(&call->sandbox->recipe, 0);
    if (!context)
        return;
    bool is_bash = context->is_bash;
    ((struct execution *)call)->context = *context;
    if (read_language(span_member(body, "language"), &is_bash, &err) < 0 ||
        read_code(call, body, is_bash, &err) < 0)
        e2b_fail_with(call, &err);
    else
        e2b_take_turn(call, execute);
}

static void describe_context(const struct e2b_context *context, struct buffer *json)
{
    buffer_printf(json, "{\"id\":\"%s\",\"language\":\"%s\",", context->id,
                  context->is_bash ? "bash" : "python");
    json_add_member(json, "cwd", buffer_text(&context->cwd));
    buffer_add_text(json, "}");
}

/* Each of these runs an empty snippet. */
static const struct e2b_kind context_kind = { .size = sizeof(struct execution),
                                              .abandoned = e2b_go_on_if_begun };

static void restart(struct e2b_call *call, e2b_step *step)
{
    record_add_text(&call->record, "code", "");
    record_add_text(&call->record, "restart", "true");
    if (call->path.size > 0)
        record_add_text(&call->record, "cwd", call->path.data);
    submit_snippet(call, step);
}

static void answer_created(struct e2b_call *call, const struct task *task)
{
    struct e2b_context *context = &((struct execution *)call)->context;
    context->cwd = call->path;
    if (!e2b_went_well(call, task))
        return;
    describe_context(context, &call->answer);
    if (e2b_add_context(&call->sandbox->recipe, context))
        e2b_reply_built(call, 200);
    else
        e2b_fail(call, PROBLEM_SANDBOX, "out of memory");
}

static void create(struct e2b_call *call, const struct task *task)
{
    (void)task;
    if (e2b_context_count(&call->sandbox->recipe) == E2B_CONTEXTS_MAX)
        e2b_fail(call, PROBLEM_OPTION, "the sandbox has 64 contexts, which is all that it may; remove one");
    else
        restart(call, answer_created);
}

void e2b_create_context(const struct call *request)
{
    struct span body;
    struct error err;
    struct e2b_call *call = e2b_accept_path(request, &context_kind, "cwd", &body);
    if (!call)
        return;
    struct e2b_context *context = &((struct execution *)call)->context;
    token_make(context->id);
    if (read_language(span_member(body, "language"), &context->is_bash, &err) < 0)
        e2b_fail_with(call, &err);
    else if (call->path.size >= PATH_MAX)
        e2b_fail(call, PROBLEM_OPTION, "cwd: the path is too long");
    else
        e2b_take_turn(call, create);
}

static void answer_contexts(struct e2b_call *call, const struct task *task)
{
    (void)task;
    if (!e2b_may_answer(call))
        return;
    for (size_t i = 0; i < e2b_context_count(&call->sandbox->recipe); i++) {
        buffer_add_text(&call->answer, i > 0 ? "," : "[");
        describe_context(e2b_context_at(&call->sandbox->recipe, i), &call->answer);
    }
    buffer_add_text(&call->answer, "]");
    e2b_reply_built(call, 200);
}

void e2b_list_contexts(const struct call *request)
{
    struct e2b_call *call = e2b_accept(request, &e2b_plain_kind, NULL);
    if (call)
        e2b_begin(call, answer_contexts);
}

static void answer_restarted(struct e2b_call *call, const struct task *task)
{
    struct e2b_context *context = need_context(call, ((struct execution *)call)->context.id);
    if (!context)
        return;
    context->executions = 0;
    if (e2b_went_well(call, task))
        e2b_reply(call, 204, NULL);
}

static void restart_in_place(struct e2b_call *call, const struct task *task)
{
    const struct e2b_context *context = need_context(call, ((struct execution *)call)->context.id);
    (void)task;
    if (!context)
        return;
    buffer_add(&call->path, context->cwd.data, context->cwd.size);
    restart(call, answer_restarted);
}

/* Code that names no context needs the first one, so that is only emptied. */
static void answer_deleted(struct e2b_call *call, const struct task *task)
{
    struct e2b_context *context = find_context(call->sandbox, ((struct execution *)call)->context.id);
    (void)task;
    if (context && context->is_first)
        context->executions = 0;
    else if (context)
        e2b_remove_context(&call->sandbox->recipe, context);
    e2b_reply(call, 204, NULL);
}

static void empty(struct e2b_call *call, const struct task *task)
{
    (void)task;
    restart(call, answer_deleted);
}

static void begin_on_context(const struct call *request, e2b_step *step)
{
    struct e2b_call *call = e2b_accept(request, &context_kind, NULL);
    const struct e2b_context *context = call ? need_context(call, request->id) : NULL;
    if (!context)
        return;
    ((struct execution *)call)->context = *context;
    e2b_take_turn(call, step);
}

void e2b_restart_context(const struct call *request)
{
    begin_on_context(request, restart_in_place);
}

void e2b_delete_context(const struct call *request)
{
    begin_on_context(request, empty);
}
