/* The routes of SandboxFusion, as verl and its own client use them. Unknown members are ignored. */
#include "base/clock.h"
#include "server/api.h"
#include "server/health.h"
#include "server/reply.h"
#include "untrusted/text.h"

#include <signal.h>
#include <sys/param.h>

#define TEST_FILE "test_main.py"

enum {
    DEFAULT_TIMEOUT_S = 10,
    VERL_GRACE_S = 10, /* its API_TIMEOUT */
    OVERHEAD_S = 3,    /* to start a guest and send its answer */
    WAIT_MAX_S = 24 * 3600,
    BYTES_PER_MB = 1024 * 1024,
    FETCH_MAX_BYTES = 16 * 1024
};

int fusion_write_problem(enum problem problem, const char *text, struct buffer *json)
{
    if (problem == PROBLEM_SANDBOX || problem == PROBLEM_UNAVAILABLE) {
        buffer_add_text(json, "{\"status\":\"SandboxError\",");
        json_add_member(json, "message", text);
        buffer_add_text(json, ",\"compile_result\":null,\"run_result\":null,\"executor_pod_name\":null,"
                              "\"files\":{}}");
        return 200;
    }
    buffer_add_text(json, "{");
    json_add_member(json, "detail", text);
    buffer_add_text(json, "}");
    /* verl tries again only after a 504: it would score a 429 or a 503 as a wrong answer. */
    if (problem_is_temporary(problem))
        return 504;
    return problem == PROBLEM_OPTION ? 422 : problem_status(problem);
}

void fusion_ping(const struct call *call)
{
    bool good = health_is_good(call->client->server);
    reply_text(call->client, good ? 200 : 503, good ? "\"pong\"" : "\"unavailable\"");
}

static int add_program(struct message_builder *builder, struct span object, struct error *err)
{
    AUTO_BUFFER struct buffer language = { 0 }, code = { 0 };
    if (field_read_name("language", span_member(object, "language"), &language, err) < 0)
        return -1;
    if (text_equal(language.data, "python"))
        return builder_add_text(builder, "code", span_member(object, "code"), err);
    if (!text_equal(language.data, "pytest"))
        return error_set(err, ERROR_OPTION, "language: \"%.40s\" is not supported; give python or pytest",
                         language.data);
    if (!span_text(span_member(object, "code"), &code))
        return error_set(err, ERROR_OPTION, "code: expected a string");
    record_add_pair(&builder->record, "file", TEST_FILE, code.data, code.size);
    record_add_text(&builder->record, "module", "pytest");
    record_add_text(&builder->record, "arg", TEST_FILE);
    return 0;
}

/* Limits are clamped, not refused: these clients always send them, and score a refusal as a wrong answer. */
static int add_limits(struct message_builder *builder, struct span object, struct error *err)
{
    double timeout_s = DEFAULT_TIMEOUT_S, memory_mb = -1;
    if (field_read_number("run_timeout", span_member(object, "run_timeout"), &timeout_s, err) < 0 ||
        field_read_number("memory_limit_MB", span_member(object, "memory_limit_MB"), &memory_mb, err) < 0)
        return -1;
    builder_add_clamped(builder, "timeout", timeout_s * US_PER_S);
    if (memory_mb > 0)
        builder_add_clamped(builder, "memory", memory_mb * BYTES_PER_MB);
    return 0;
}

/*
 * verl gives up after compile_timeout + run_timeout + 10 seconds, and scores that as a wrong answer. A run
 * must therefore start while its whole run_timeout still fits, or get the 504 that makes verl try again.
 */
static uint64_t max_wait_us(struct span object)
{
    struct span value = span_member(object, "compile_timeout");
    struct error ignored;
    double compile_s = 0;
    if (span_is_unset(value) || field_read_number("compile_timeout", value, &compile_s, &ignored) < 0)
        return 0; /* verl always sends a number */
    double wait_s = compile_s + VERL_GRACE_S - OVERHEAD_S;
    return wait_s < WAIT_MAX_S ? (uint64_t)(MAX(wait_s, 1) * US_PER_S) : 0;
}

static const char *plain_path(const char *path)
{
    while (text_starts(path, "./"))
        path += 2;
    return path;
}

static void add_literal_glob(struct message_builder *builder, const char *path)
{
    AUTO_BUFFER struct buffer glob = { 0 };
    for (; *path; path++) {
        if (strchr("*?[\\", *path))
            buffer_add_text(&glob, "\\");
        buffer_add(&glob, path, 1);
    }
    record_add_text(&builder->record, "collect", buffer_text(&glob));
}

/* `wanted` records each path as the client spelled it, since the answer must use the same spelling. */
static int add_fetches(struct message_builder *builder, struct span paths, struct buffer *wanted,
                       struct error *err)
{
    AUTO_BUFFER struct buffer path = { 0 };
    record_add_text(&builder->record, "collect", "");
    if (!span_is_unset(paths) && field_check_container("fetch_files", paths, '[', err) < 0)
        return -1;
    for (struct span item; span_next(&paths, &item);) {
        if (field_read_name("fetch_files", item, &path, err) < 0)
            return -1;
        if (record_text(record_of(wanted), path.data))
            continue;
        if (wanted->size > FETCH_MAX_BYTES)
            return error_set(err, ERROR_OPTION, "fetch_files: the list is over 16 KiB");
        add_literal_glob(builder, plain_path(path.data));
        record_add_text(wanted, path.data, "");
    }
    return 0;
}

static int read_request(struct span object, struct message_builder *builder, struct buffer *wanted,
                        struct error *err)
{
    if (add_program(builder, object, err) < 0 || add_limits(builder, object, err) < 0)
        return -1;
    struct span input = span_member(object, "stdin"), files = span_member(object, "files");
    if (!span_is_unset(input) && builder_add_text(builder, "stdin", input, err) < 0)
        return -1;
    if (!span_is_unset(files) && builder_add_encoded_files(builder, "files", files, err) < 0)
        return -1;
    return add_fetches(builder, span_member(object, "fetch_files"), wanted, err);
}

/* A result has only the files that changed, so one that did not is taken from the request. */
static bool find_file(const struct task *task, const char *path, struct field *file)
{
    struct record made = record_of(&task->result.files), given = record_of(&task->message);
    if (record_find(&made, path, file))
        return true;
    for (struct field pair; !task->result.outcome.truncated && record_find(&given, "file", &pair);)
        if (pair_split(pair.data, pair.size, file) && text_equal(plain_path(file->name), path))
            return true;
    return false;
}

static void add_files(struct buffer *json, const struct task *task)
{
    struct record wanted = record_of(&task->answer_data);
    const char *separator = "";
    buffer_add_text(json, "\"files\":{");
    for (struct field path, file; record_next(&wanted, &path);) {
        if (!find_file(task, plain_path(path.name), &file))
            continue;
        buffer_add_text(json, separator);
        text_add_json(json, path.name, strlen(path.name));
        buffer_add_text(json, ":");
        text_add_base64(json, file.data, file.size);
        separator = ",";
    }
    buffer_add_text(json, "}");
}

/* Negative for a signal, as in Python's subprocess. A guest that met a limit always counts as killed. */
static int return_code(const struct outcome *outcome)
{
    if (outcome->status == STATUS_OK || outcome->status == STATUS_ERROR)
        return outcome->exit_code;
    return outcome->signal == OUTCOME_NONE ? -SIGKILL : -outcome->signal;
}

static void add_run_result(struct buffer *json, const struct result *result)
{
    const struct outcome *outcome = &result->outcome;
    if (outcome->status == STATUS_TIMEOUT || outcome->status == STATUS_CPU_LIMIT)
        buffer_add_text(json, "\"run_result\":{\"status\":\"TimeLimitExceeded\",\"return_code\":null");
    else
        buffer_printf(json, "\"run_result\":{\"status\":\"Finished\",\"return_code\":%d",
                      return_code(outcome));
    buffer_printf(json, ",\"execution_time\":%.6f,\"cpu_time\":%.6f,\"stdout\":",
                  (double)outcome->wall_us / US_PER_S, (double)outcome->cpu_us / US_PER_S);
    text_add_json(json, result->out.data, result->out.size);
    buffer_add_text(json, ",\"stderr\":");
    text_add_json(json, result->err.data, result->err.size);
    buffer_add_text(json, "}");
}

static void answer(struct connection *client, const struct task *task)
{
    AUTO_BUFFER struct buffer json = { 0 };
    buffer_printf(&json, "{\"status\":\"%s\",\"message\":\"\",\"compile_result\":null,",
                  task->result.outcome.status == STATUS_OK ? "Success" : "Failed");
    add_run_result(&json, &task->result);
    buffer_add_text(&json, ",\"executor_pod_name\":null,");
    add_files(&json, task);
    buffer_add_text(&json, "}");
    reply_json(client, 200, &json);
}

void fusion_run(const struct call *call)
{
    AUTO_BUILDER struct message_builder builder = api_new_builder(call);
    AUTO_BUFFER struct buffer wanted = { 0 };
    struct task_spec spec = {
        .type = MSG_RUN, .message = &builder.record, .answer_data = &wanted, .answer = answer
    };
    struct span object;
    struct error err;
    if (decode_object(call->body, call->body_size, &object, &err) < 0 ||
        read_request(object, &builder, &wanted, &err) < 0) {
        reply_error(call->client, &err);
        return;
    }
    spec.max_wait_us = max_wait_us(object);
    submit_task(call->client, &spec);
}
