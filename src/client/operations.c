/* The functions of hutch.h for a session's processes, ports and files. */
#include "client/library.h"
#include "untrusted/json_span.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>

#define AUTO_CALL __attribute__((cleanup(call_free)))

enum {
    NUMBER_BYTES = 24
};

/* An operation, from its fields to its answer. */
struct call {
    const char *name;
    const hutch_job *job;
    bool takes_turn;
    struct buffer fields;
    hutch_result *answer;
    struct error err;
};

static void call_free(struct call *call)
{
    buffer_free(&call->fields);
    hutch_result_free(call->answer);
}

/* A negative number goes as a large one, which the supervisor refuses. */
static void add_number(struct call *call, const char *name, uint64_t number, const char *unit)
{
    char text[NUMBER_BYTES];
    text_format(text, sizeof text, "%" PRIu64 "%s", number, unit);
    record_add_text(&call->fields, name, text);
}

static struct call call_about(const char *name, const char *subject, int number)
{
    struct call call = { .name = name };
    add_number(&call, subject, (uint64_t)number, "");
    return call;
}

static struct call call_on_path(const char *name, const char *path)
{
    struct call call = { .name = name, .takes_turn = true };
    record_add_text(&call.fields, "path", path);
    return call;
}

static int perform(hutch_session *session, struct call *call)
{
    const struct session_operation operation = { call->name, &call->fields, call->job, call->takes_turn };
    if (session_operate(session, &operation, &call->answer, &call->err) < 0)
        return -1;
    if (call->answer->result.outcome.status != STATUS_OK)
        return error_set(&call->err, ERROR_SESSION_ENDED, "the session has ended");
    return 0;
}

/* Hands the answer over, if that is wanted. */
static hutch_code conclude(struct call *call, int outcome, hutch_result **result, hutch_error *error)
{
    if (outcome >= 0 && result) {
        *result = call->answer;
        call->answer = NULL;
    }
    return library_publish(outcome, &call->err, error);
}

static int refuse_answer(struct call *call)
{
    return error_set(&call->err, ERROR_SANDBOX,
                     "the session's answer makes no sense; the guest has tampered with it");
}

static int perform_for_value(hutch_session *session, struct call *call, char opener)
{
    if (perform(session, call) < 0)
        return -1;
    return buffer_text(&call->answer->result.value)[0] == opener ? 0 : refuse_answer(call);
}

static struct span member(const struct call *call, const char *name)
{
    const struct buffer *value = &call->answer->result.value;
    return span_plain_member((struct span){ value->data, value->size }, name);
}

/* Sets `*number` only to a whole number that is not negative. */
static int read_number(struct call *call, const char *name, int *number)
{
    struct span value = member(call, name);
    if (value.size == 0 || strspn(value.data, "0123456789") != value.size)
        return refuse_answer(call);
    unsigned long long found = strtoull(value.data, NULL, 10);
    if (found > INT_MAX)
        return refuse_answer(call);
    *number = (int)found;
    return 0;
}

static int read_unless_null(struct call *call, const char *name, int32_t *number)
{
    *number = OUTCOME_NONE;
    return span_is(member(call, name), 'n') ? 0 : read_number(call, name, number);
}

hutch_code hutch_process_start(hutch_session *session, const hutch_job *job, int *pid, hutch_error *error)
{
    hutch_job quiet = *job; /* a cancel is for a run, and there is no output to pass on */
    quiet.signal_fd[0] = -1;
    quiet.on_output = NULL;
    AUTO_CALL struct call call = { .name = "start", .job = &quiet };
    int outcome = perform(session, &call) < 0 ? -1 : read_number(&call, "pid", pid);
    return conclude(&call, outcome, NULL, error);
}

hutch_code hutch_process_list(hutch_session *session, hutch_result **result, hutch_error *error)
{
    AUTO_CALL struct call call = { .name = "list_processes" };
    return conclude(&call, perform_for_value(session, &call, '['), result, error);
}

static int poll_process(hutch_session *session, struct call *call, unsigned wait_ms)
{
    add_number(call, "wait", wait_ms, "ms");
    if (perform(session, call) < 0)
        return -1;
    struct outcome *outcome = &call->answer->result.outcome;
    outcome->truncated = span_is(member(call, "truncated"), 't');
    if (read_unless_null(call, "exit_code", &outcome->exit_code) < 0)
        return -1;
    return read_unless_null(call, "signal", &outcome->signal);
}

hutch_code hutch_process_read(hutch_session *session, int pid, unsigned wait_ms, hutch_result **result,
                              hutch_error *error)
{
    AUTO_CALL struct call call = call_about("read_process", "pid", pid);
    return conclude(&call, poll_process(session, &call, wait_ms), result, error);
}

hutch_code hutch_process_wait(hutch_session *session, int pid, unsigned wait_ms, hutch_result **result,
                              hutch_error *error)
{
    AUTO_CALL struct call call = call_about("wait_process", "pid", pid);
    return conclude(&call, poll_process(session, &call, wait_ms), result, error);
}

static int write_or_end(hutch_session *session, struct call *call, const void *data, size_t size)
{
    if (data)
        record_add(&call->fields, "data", data, size);
    else
        record_add_text(&call->fields, "end", "true");
    return perform(session, call);
}

hutch_code hutch_process_write(hutch_session *session, int pid, const void *data, size_t size,
                               hutch_error *error)
{
    AUTO_CALL struct call call = call_about("write_process", "pid", pid);
    return conclude(&call, write_or_end(session, &call, data, size), NULL, error);
}

hutch_code hutch_process_signal(hutch_session *session, int pid, int number, hutch_error *error)
{
    AUTO_CALL struct call call = call_about("signal_process", "pid", pid);
    add_number(&call, "signal", (uint64_t)number, "");
    return conclude(&call, perform(session, &call), NULL, error);
}

hutch_code hutch_port_connect(hutch_session *session, int port, int *connection, hutch_error *error)
{
    AUTO_CALL struct call call = call_about("connect", "port", port);
    int outcome = perform(session, &call) < 0 ? -1 : read_number(&call, "connection", connection);
    return conclude(&call, outcome, NULL, error);
}

hutch_code hutch_port_read(hutch_session *session, int connection, unsigned wait_ms, hutch_result **result,
                           int *ended, hutch_error *error)
{
    AUTO_CALL struct call call = call_about("receive", "connection", connection);
    add_number(&call, "wait", wait_ms, "ms");
    int outcome = perform_for_value(session, &call, '{');
    if (outcome == 0)
        *ended = !span_is(member(&call, "ended"), 'f');
    return conclude(&call, outcome, result, error);
}

hutch_code hutch_port_write(hutch_session *session, int connection, const void *data, size_t size,
                            hutch_error *error)
{
    AUTO_CALL struct call call = call_about("send", "connection", connection);
    return conclude(&call, write_or_end(session, &call, data, size), NULL, error);
}

hutch_code hutch_port_close(hutch_session *session, int connection, hutch_error *error)
{
    AUTO_CALL struct call call = call_about("disconnect", "connection", connection);
    return conclude(&call, perform(session, &call), NULL, error);
}

hutch_code hutch_file_read(hutch_session *session, const char *path, uint64_t offset, size_t size,
                           hutch_result **result, hutch_error *error)
{
    AUTO_CALL struct call call = call_on_path("read_file", path);
    add_number(&call, "offset", offset, "");
    if (size != HUTCH_TO_END)
        add_number(&call, "size", size, "");
    int outcome = perform(session, &call);
    if (outcome == 0 && call.answer->file_count != 1)
        outcome = refuse_answer(&call);
    return conclude(&call, outcome, result, error);
}

hutch_code hutch_file_write(hutch_session *session, const char *path, const void *data, size_t size,
                            hutch_error *error)
{
    AUTO_CALL struct call call = call_on_path("write_file", path);
    record_add(&call.fields, "data", data, size);
    return conclude(&call, perform(session, &call), NULL, error);
}

hutch_code hutch_file_append(hutch_session *session, const char *path, const void *data, size_t size,
                             hutch_error *error)
{
    AUTO_CALL struct call call = call_on_path("write_file", path);
    record_add(&call.fields, "data", data, size);
    record_add_text(&call.fields, "append", "true");
    return conclude(&call, perform(session, &call), NULL, error);
}

hutch_code hutch_file_list(hutch_session *session, const char *path, hutch_result **result,
                           hutch_error *error)
{
    AUTO_CALL struct call call = call_on_path("list_files", path);
    return conclude(&call, perform(session, &call), result, error);
}

hutch_code hutch_file_stat(hutch_session *session, const char *path, hutch_result **result,
                           hutch_error *error)
{
    AUTO_CALL struct call call = call_on_path("stat", path);
    return conclude(&call, perform_for_value(session, &call, '{'), result, error);
}

hutch_code hutch_file_list_dir(hutch_session *session, const char *path, hutch_result **result,
                               hutch_error *error)
{
    AUTO_CALL struct call call = call_on_path("list_dir", path);
    return conclude(&call, perform_for_value(session, &call, '['), result, error);
}

hutch_code hutch_file_make_dir(hutch_session *session, const char *path, hutch_error *error)
{
    AUTO_CALL struct call call = call_on_path("make_dir", path);
    return conclude(&call, perform(session, &call), NULL, error);
}

hutch_code hutch_file_remove(hutch_session *session, const char *path, int recursive, hutch_error *error)
{
    AUTO_CALL struct call call = call_on_path("remove", path);
    record_add_text(&call.fields, "recursive", recursive ? "true" : "false");
    return conclude(&call, perform(session, &call), NULL, error);
}

hutch_code hutch_file_rename(hutch_session *session, const char *path, const char *to, hutch_error *error)
{
    AUTO_CALL struct call call = call_on_path("rename", path);
    record_add_text(&call.fields, "to", to);
    return conclude(&call, perform(session, &call), NULL, error);
}

hutch_code hutch_file_changes(hutch_session *session, const char *overlay, int include_git,
                              hutch_result **result, hutch_error *error)
{
    AUTO_CALL struct call call = { .name = "changes", .takes_turn = true };
    if (overlay)
        record_add_text(&call.fields, "overlay", overlay);
    record_add_text(&call.fields, "include_git", include_git ? "true" : "false");
    if (perform(session, &call) < 0)
        return conclude(&call, -1, NULL, error);
    struct result *answer = &call.answer->result;
    buffer_free(&answer->value);
    int outcome = result_write_changes(answer, &answer->value, &call.err);
    buffer_free(&answer->files);
    call.answer->file_count = 0;
    return conclude(&call, outcome, result, error);
}
