#include "server/e2b/process.h"

#include "base/clock.h"
#include "base/watch.h"
#include "untrusted/e2b_fields.h"
#include "untrusted/text.h"

#include <ctype.h>
#include <event2/event.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/param.h>

/* Between reads of output that nobody follows, so that a process that prints without end costs little. */
#define REST_US (50 * US_PER_MS)

enum {
    MESSAGE_MAX_BYTES = 48 * 1024, /* of output. Older SDKs take quadratic time over a longer message */
    EXIT_CODE_MAX = 255,
};

struct e2b_process *e2b_running_process(struct e2b_call *call)
{
    struct e2b_process *process = call->kind == &e2b_process_kind ? (struct e2b_process *)call : NULL;
    return process && process->call.pid > 0 && !process->is_dead ? process : NULL;
}

/* The first after `previous`, or from the start. */
static struct e2b_call *next_follower(const struct e2b_process *process, struct e2b_call *previous)
{
    struct e2b_call *each =
        previous ? TAILQ_NEXT(previous, in_sandbox) : TAILQ_FIRST(&process->call.sandbox->calls);
    while (each && (each->kind != &e2b_follower_kind || ((struct e2b_follower *)each)->process != process))
        each = TAILQ_NEXT(each, in_sandbox);
    return each;
}

/* Its end then no longer affects the process. */
static struct e2b_call *take_follower(const struct e2b_process *process)
{
    struct e2b_call *follower = next_follower(process, NULL);
    if (follower)
        ((struct e2b_follower *)follower)->process = NULL;
    return follower;
}

static void broadcast(const struct e2b_process *process, const struct buffer *json)
{
    for (struct e2b_call *each = NULL; (each = next_follower(process, each));)
        if (!each->is_waiting)
            e2b_send_message(each, e2b_span_of(json));
}

static void send_output(const struct e2b_process *process, const char *stream, const struct buffer *bytes)
{
    for (size_t at = 0; at < bytes->size && next_follower(process, NULL); at += MESSAGE_MAX_BYTES) {
        AUTO_BUFFER struct buffer json = { 0 };
        buffer_printf(&json, "{\"event\":{\"data\":{\"%s\":", stream);
        text_add_base64(&json, bytes->data + at, MIN(bytes->size - at, MESSAGE_MAX_BYTES));
        buffer_add_text(&json, "}}}");
        broadcast(process, &json);
    }
}

/* In the words of Go's os package, which is what envd sends. */
static void send_end(const struct e2b_process *process, struct span description)
{
    AUTO_BUFFER struct buffer json = { 0 };
    int number = (int)e2b_guest_number(description, "signal", NSIG - 1, 0);
    int code = number ? -1 : (int)e2b_guest_number(description, "exit_code", EXIT_CODE_MAX, EXIT_CODE_MAX);
    char status[64];
    if (number)
        text_format(status, sizeof status, "signal: %c%s", tolower(strsignal(number)[0]),
                    strsignal(number) + 1);
    else
        text_format(status, sizeof status, "exit status %d", code);
    buffer_printf(&json, "{\"event\":{\"end\":{\"exitCode\":%d,\"exited\":%s,\"status\":\"%s\"", code,
                  number ? "false" : "true", status);
    if (code != 0)
        buffer_printf(&json, ",\"error\":\"%s\"", status);
    buffer_add_text(&json, "}}}");
    broadcast(process, &json);
    for (struct e2b_call *each; (each = take_follower(process));)
        e2b_end_stream(each);
}

static e2b_step take_output;

/* While a client is behind, nothing is read, and the process waits once its own buffer is full. */
static void read_on(struct e2b_call *call, const struct task *task)
{
    struct e2b_process *process = (struct e2b_process *)call;
    struct buffer fields = { 0 };
    (void)task;
    process->is_held = false;
    for (struct e2b_call *each = NULL; (each = next_follower(process, each));)
        process->is_held |= e2b_is_behind(each);
    if (process->is_held)
        return;
    e2b_add_number(&fields, "pid", process->call.pid);
    record_add_text(&fields, "wait", "30s");
    e2b_operate(call, "read_process", &fields, OPERATION_WAITS, take_output);
}

static void take_output(struct e2b_call *call, const struct task *task)
{
    struct e2b_process *process = (struct e2b_process *)call;
    struct span description = e2b_span_of(&task->result.value);
    send_output(process, process->has_terminal ? "pty" : "stdout", &task->result.out);
    send_output(process, "stderr", &task->result.err);
    if (!span_is(span_plain_member(description, "running"), 't')) {
        send_end(process, description);
        e2b_end(call);
    } else if (next_follower(process, NULL)) {
        read_on(call, NULL);
    } else {
        e2b_set_timer(call, REST_US, read_on);
    }
}

static void send_start(struct e2b_call *follower, uint64_t pid)
{
    char json[64];
    text_format(json, sizeof json, "{\"event\":{\"start\":{\"pid\":%" PRIu64 "}}}", pid);
    e2b_send_text(follower, json);
}

static void kill_process(struct e2b_process *process)
{
    if (process->call.pid == 0 || process->is_dead)
        return;
    process->is_dead = true;
    e2b_signal(process->call.sandbox, process->call.pid, SIGKILL);
}

static void fail_followers(const struct e2b_process *process, enum problem problem, const char *text)
{
    for (struct e2b_call *each; (each = take_follower(process));)
        e2b_fail(each, problem, text);
}

static void resume_if_held(struct e2b_process *process)
{
    if (process && process->is_held) {
        process->is_held = false;
        e2b_set_timer(&process->call, 0, read_on);
    }
}

static void on_deadline(evutil_socket_t fd, short what, void *context)
{
    struct e2b_process *process = context;
    (void)fd, (void)what;
    kill_process(process);
    fail_followers(process, PROBLEM_TIMED_OUT, "the command has met its time-out, and has been killed");
    resume_if_held(process);
}

/* Its fields are held until it has started, and its client may leave before that. */
static void set_charge(struct e2b_process *process, size_t bytes)
{
    struct tenant *tenant = process->call.sandbox->account->tenant;

    tenant->request_bytes = tenant->request_bytes - process->request_bytes + bytes;
    process->request_bytes = bytes;
}

static void on_started(struct e2b_call *call, const struct task *task)
{
    struct e2b_process *process = (struct e2b_process *)call;
    set_charge(process, 0);
    process->call.pid = (uint64_t)e2b_guest_number(e2b_span_of(&task->result.value), "pid", INT32_MAX, 0);
    for (struct e2b_call *each = NULL; (each = next_follower(process, each));)
        send_start(each, process->call.pid);
    if (process->deadline && !evtimer_pending(process->deadline, NULL))
        kill_process(process);
    read_on(call, NULL);
}

static void start(struct e2b_call *call, const struct task *task)
{
    (void)task;
    e2b_operate(call, "start", &call->record, OPERATION_STARTS_WORK | OPERATION_WAITS, on_started);
}

void e2b_start_process(struct e2b_process *process, struct e2b_follower *follower, uint64_t timeout_us)
{
    struct event_base *events = process->call.sandbox->account->tenant->server->events;
    follower->process = process;
    if (timeout_us > 0 && !(process->deadline = evtimer_new(events, on_deadline, process))) {
        e2b_fail(&process->call, PROBLEM_SANDBOX, "out of memory");
        return;
    }
    if (process->deadline)
        deadline_arm(process->deadline, timeout_us);
    set_charge(process, process->call.record.size);
    e2b_begin(&process->call, start);
}

static void send_start_once(struct e2b_call *follower, const struct task *task)
{
    (void)task;
    send_start(follower, ((struct e2b_follower *)follower)->process->call.pid);
}

void e2b_follow_process(struct e2b_process *process, struct e2b_follower *follower)
{
    follower->process = process;
    e2b_begin(&follower->call, send_start_once);
}

/* Nobody would read its output any more, or keep its time-out. */
static bool report_failure(struct e2b_call *call, enum problem problem, const char *text)
{
    kill_process((struct e2b_process *)call);
    fail_followers((struct e2b_process *)call, problem == PROBLEM_NO_SUCH_FILE ? PROBLEM_OPTION : problem,
                   text);
    return true;
}

static void release_process(struct e2b_call *call)
{
    struct e2b_process *process = (struct e2b_process *)call;
    set_charge(process, 0);
    buffer_free(&process->tag);
    if (process->deadline)
        event_free(process->deadline);
}

const struct e2b_kind e2b_process_kind = { .size = sizeof(struct e2b_process),
                                           .report = report_failure,
                                           .release = release_process };

static void on_heartbeat(struct e2b_call *call)
{
    if (call->has_head)
        e2b_send_text(call, "{\"event\":{\"keepalive\":{}}}");
}

static void let_process_go_on(struct e2b_call *call)
{
    resume_if_held(((struct e2b_follower *)call)->process);
}

const struct e2b_kind e2b_follower_kind = { .size = sizeof(struct e2b_follower),
                                            .is_stream = true,
                                            .heartbeat = on_heartbeat,
                                            .drained = let_process_go_on,
                                            .release = let_process_go_on };
