/* The calls of process.Process. */
#include "server/e2b/accept.h"
#include "server/e2b/handlers.h"
#include "server/e2b/process.h"

#include <inttypes.h>
#include <signal.h>
#include <sys/param.h>

enum {
    /* What a process may print ahead of its client. With a pipe's worth more, it still fits in one read. */
    UNREAD_MAX_BYTES = 2 * 1024 * 1024,
    LISTED_MAX_BYTES =
        32 * 1024, /* of a command's arguments and variables; a longer one is listed without them */
    TAG_MAX_BYTES = 1024,
    SIZE_MAX_CELLS = UINT16_MAX,
};

static const struct e2b_kind stream_kind = { .size = sizeof(struct e2b_call), .is_stream = true };

static int read_size(struct span terminal, struct buffer *record, struct error *err)
{
    struct span size = span_plain_member(terminal, "size");
    uint64_t columns = 0, rows = 0;
    if (e2b_read_whole("cols", span_plain_member(size, "cols"), SIZE_MAX_CELLS, &columns, err) < 0 ||
        e2b_read_whole("rows", span_plain_member(size, "rows"), SIZE_MAX_CELLS, &rows, err) < 0)
        return -1;
    e2b_add_number(record, "columns", columns ?: 80);
    e2b_add_number(record, "rows", rows ?: 24);
    return 0;
}

static int read_command(struct e2b_call *call, struct span config, struct error *err)
{
    AUTO_BUFFER struct buffer json = { 0 }, cwd = { 0 };
    struct span arguments = span_plain_member(config, "args");
    if (!span_is(span_plain_member(config, "cmd"), '"'))
        return error_set(err, ERROR_OPTION, "process: give a cmd");
    if ((!span_is_unset(arguments) && field_check_container("args", arguments, '[', err) < 0) ||
        e2b_read_path("cwd", span_plain_member(config, "cwd"), e2b_sandbox_home(call->sandbox), &cwd, err) <
            0)
        return -1;
    e2b_add_span(&json, "{\"command\":[", span_plain_member(config, "cmd"));
    for (struct span each; span_next(&arguments, &each);)
        e2b_add_span(&json, ",", each);
    buffer_add_text(&json, "]");
    e2b_add_span(&json, ",\"env\":", span_plain_member(config, "envs"));
    buffer_add_text(&json, "}");
    record_add_text(&call->record, "cwd", cwd.data);
    return e2b_translate(call->sandbox->account->tenant->server, BODY_OPERATION, " command env ", &json,
                         &call->record, err);
}

static int read_start(struct e2b_process *process, struct span message, struct error *err)
{
    struct e2b_call *call = &process->call;
    const struct limits *ceilings = &call->sandbox->account->tenant->server->config->options.limits;
    struct span config = span_member(message, "process"), terminal = span_member(message, "pty");
    struct span tag = span_member(message, "tag");
    if (!span_is_unset(tag) && (!span_is(tag, '"') || tag.size > TAG_MAX_BYTES))
        return error_set(err, ERROR_OPTION, "tag: give a string of at most %d bytes", TAG_MAX_BYTES);
    process->has_terminal = !span_is_unset(terminal);
    if (read_command(call, config, err) < 0 ||
        (process->has_terminal && read_size(terminal, &call->record, err) < 0))
        return -1;
    if (process->has_terminal)
        record_add_text(&call->record, "terminal", "true");
    else if (span_is(span_member(message, "stdin"), 'f'))
        record_add_text(&call->record, "stdin", "");
    e2b_add_number(&call->record, "output", MIN(ceilings->output_bytes, UNREAD_MAX_BYTES));
    record_add_text(&call->record, "keep_output", "true");
    record_add_text(&call->record, "keep_running", "true");
    e2b_add_span(&process->tag, "", tag);
    e2b_add_span(&call->answer, ",\"tag\":", tag);
    e2b_add_span(&call->answer,
                 ",\"config\":", config.size <= LISTED_MAX_BYTES ? config : (struct span){ "{}", 2 });
    return 0;
}

void e2b_start(const struct call *request)
{
    struct span message;
    struct error err;
    struct e2b_call *follower = e2b_accept(request, &e2b_follower_kind, &message);
    if (!follower)
        return;
    struct e2b_process *process =
        (struct e2b_process *)e2b_call_new(follower->sandbox, NULL, &e2b_process_kind);
    if (!process) {
        e2b_fail(follower, PROBLEM_SANDBOX, "out of memory");
    } else if (read_start(process, message, &err) < 0) {
        e2b_end(&process->call);
        e2b_fail_with(follower, &err);
    } else {
        e2b_start_process(process, (struct e2b_follower *)follower, e2b_timeout_us(request));
    }
}

static struct e2b_process *find_process(const struct e2b_sandbox *sandbox, uint64_t pid, struct span tag)
{
    struct e2b_call *each;
    TAILQ_FOREACH (each, &sandbox->calls, in_sandbox) {
        struct e2b_process *process = e2b_running_process(each);
        if (process && (process->call.pid == pid || (tag.size > 0 && tag.size == process->tag.size &&
                                                     memcmp(tag.data, process->tag.data, tag.size) == 0)))
            return process;
    }
    return NULL;
}

/* If there is none, it fails the call. */
static struct e2b_process *select_process(struct e2b_call *call, struct span message)
{
    struct span selector = span_plain_member(message, "process");
    struct e2b_process *process = NULL;
    struct error err;
    uint64_t pid = 0;
    if (e2b_read_whole("pid", span_plain_member(selector, "pid"), UINT32_MAX, &pid, &err) < 0)
        e2b_fail_with(call, &err);
    else if (!(process = find_process(call->sandbox, pid, span_plain_member(selector, "tag"))))
        e2b_fail(call, PROBLEM_NO_SUCH_PROCESS, "the process was not found; it may have ended");
    return process;
}

void e2b_follow(const struct call *request)
{
    struct span message;
    struct e2b_call *call = e2b_accept(request, &e2b_follower_kind, &message);
    struct e2b_process *process = call ? select_process(call, message) : NULL;
    if (!process)
        return;
    if (e2b_timeout_us(request) > 0)
        e2b_set_timer(call, e2b_timeout_us(request), e2b_time_out);
    e2b_follow_process(process, (struct e2b_follower *)call);
}

static void answer_list(struct e2b_call *call, const struct task *task)
{
    struct e2b_call *each;
    const char *separator = "";
    (void)task;
    if (!e2b_may_answer(call))
        return;
    buffer_add_text(&call->answer, "{\"processes\":[");
    TAILQ_FOREACH (each, &call->sandbox->calls, in_sandbox) {
        const struct e2b_process *process = e2b_running_process(each);
        if (!process)
            continue;
        buffer_printf(&call->answer, "%s{\"pid\":%" PRIu64 "%s}", separator, process->call.pid,
                      buffer_text(&each->answer));
        separator = ",";
    }
    buffer_add_text(&call->answer, "]}");
    e2b_reply_built(call, 200);
}

void e2b_list_processes(const struct call *request)
{
    struct e2b_call *call = e2b_accept(request, &e2b_plain_kind, NULL);
    if (call)
        e2b_begin(call, answer_list);
}

static struct e2b_call *accept_for_process(const struct call *request, struct span *message)
{
    struct e2b_call *call = e2b_accept(request, &e2b_plain_kind, message);
    const struct e2b_process *process = call ? select_process(call, *message) : NULL;
    if (!process)
        return NULL;
    e2b_add_number(&call->record, "pid", process->call.pid);
    return call;
}

static int read_input(struct span holder, struct buffer *bytes, struct error *err)
{
    AUTO_BUFFER struct buffer text = { 0 };
    struct span input = span_plain_member(holder, "input"), typed = span_plain_member(input, "pty");
    struct span encoded = typed.data ? typed : span_plain_member(input, "stdin");
    if (span_is_unset(encoded) || (span_text(encoded, &text) && decode_base64(e2b_span_of(&text), bytes)))
        return 0;
    return error_set(err, ERROR_OPTION, "input: expected a string of base64");
}

static void answer_written(struct e2b_call *call, const struct task *task)
{
    if (call->kind->is_stream) {
        e2b_send_text(call, "{}");
        e2b_end_stream(call);
    } else {
        e2b_answer_done(call, task);
    }
}

static void write_fields(struct e2b_call *call, const struct task *task)
{
    (void)task;
    e2b_operate(call, "write_process", &call->record, 0, answer_written);
}

static void write_input(struct e2b_call *call, const struct buffer *bytes)
{
    record_add(&call->record, "data", buffer_text(bytes), bytes->size);
    e2b_begin(call, write_fields);
}

void e2b_send_input(const struct call *request)
{
    AUTO_BUFFER struct buffer bytes = { 0 };
    struct span message;
    struct error err;
    struct e2b_call *call = accept_for_process(request, &message);
    if (call && read_input(message, &bytes, &err) < 0)
        e2b_fail_with(call, &err);
    else if (call)
        write_input(call, &bytes);
}

/* The first message names the process, and the others have input or nothing. */
static int read_streamed(const struct call *request, struct span *start, struct buffer *bytes,
                         struct error *err)
{
    char *body = request->body;
    size_t size = request->body_size;
    struct span message;
    if (e2b_next_message(&body, &size, &message, err) < 0)
        return -1;
    *start = span_plain_member(message, "start");
    while (size > 0)
        if (e2b_next_message(&body, &size, &message, err) < 0 ||
            read_input(span_plain_member(message, "data"), bytes, err) < 0)
            return -1;
    return 0;
}

void e2b_stream_input(const struct call *request)
{
    AUTO_BUFFER struct buffer bytes = { 0 };
    struct span start;
    struct error err;
    struct e2b_call *call = e2b_accept(request, &stream_kind, NULL);
    if (!call)
        return;
    if (read_streamed(request, &start, &bytes, &err) < 0) {
        e2b_fail_with(call, &err);
        return;
    }
    const struct e2b_process *process = select_process(call, start);
    if (process) {
        e2b_add_number(&call->record, "pid", process->call.pid);
        write_input(call, &bytes);
    }
}

void e2b_close_stdin(const struct call *request)
{
    struct span message;
    struct e2b_call *call = accept_for_process(request, &message);
    if (!call)
        return;
    record_add_text(&call->record, "end", "true");
    e2b_begin(call, write_fields);
}

/* The process's own call may hear of the end later, and the next list must not show it. */
static void answer_signalled(struct e2b_call *call, const struct task *task)
{
    struct span description = e2b_span_of(&task->result.value);
    uint64_t pid = (uint64_t)e2b_guest_number(description, "pid", INT32_MAX, 0);
    struct e2b_process *process = find_process(call->sandbox, pid, (struct span){ 0 });
    if (process && span_is(span_plain_member(description, "running"), 'f'))
        process->is_dead = true;
    e2b_answer_done(call, task);
}

static void send_signal(struct e2b_call *call, const struct task *task)
{
    (void)task;
    e2b_operate(call, "signal_process", &call->record, 0, answer_signalled);
}

void e2b_send_signal(const struct call *request)
{
    AUTO_BUFFER struct buffer name = { 0 };
    struct span message;
    struct e2b_call *call = accept_for_process(request, &message);
    if (!call)
        return;
    span_text(span_member(message, "signal"), &name);
    bool is_kill = text_equal(buffer_text(&name), "SIGNAL_SIGKILL");
    if (!is_kill && !text_equal(buffer_text(&name), "SIGNAL_SIGTERM")) {
        e2b_fail(call, PROBLEM_OPTION, "signal: give SIGNAL_SIGKILL or SIGNAL_SIGTERM");
        return;
    }
    e2b_add_number(&call->record, "signal", is_kill ? SIGKILL : SIGTERM);
    e2b_begin(call, send_signal);
}

static void resize(struct e2b_call *call, const struct task *task)
{
    (void)task;
    e2b_operate(call, "resize_process", &call->record, 0, e2b_answer_done);
}

void e2b_resize(const struct call *request)
{
    struct span message;
    struct error err;
    struct e2b_call *call = accept_for_process(request, &message);
    if (call && read_size(span_member(message, "pty"), &call->record, &err) < 0)
        e2b_fail_with(call, &err);
    else if (call)
        e2b_begin(call, resize);
}
