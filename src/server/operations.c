/* A session's commands, processes, ports and files. Each route is one operation of untrusted/operation.h. */
#include "server/api.h"
#include "server/reply.h"
#include "untrusted/text.h"

/* The guest's JSON is valid and bounded, and may be anything else. Only its outermost type is checked. */
static bool has_value(struct connection *client, const struct task *task, char opener)
{
    if (buffer_text(&task->result.value)[0] == opener)
        return true;
    reply_problem(client, PROBLEM_SANDBOX,
                  "the session's answer makes no sense; the guest has tampered with it");
    return false;
}

static void reply_value(struct connection *client, const struct task *task, int status, const char *member,
                        char opener)
{
    AUTO_BUFFER struct buffer json = { 0 };
    if (!has_value(client, task, opener))
        return;
    if (member)
        buffer_printf(&json, "{\"%s\":", member);
    buffer_add(&json, task->result.value.data, task->result.value.size);
    buffer_add_text(&json, member ? "}" : "");
    reply_json(client, status, &json);
}

static void answer_done(struct connection *client, const struct task *task)
{
    (void)task;
    reply_empty(client);
}

static void answer_object(struct connection *client, const struct task *task)
{
    reply_value(client, task, 200, NULL, '{');
}

static void answer_created(struct connection *client, const struct task *task)
{
    reply_value(client, task, 201, NULL, '{');
}

static void answer_processes(struct connection *client, const struct task *task)
{
    reply_value(client, task, 200, "processes", '[');
}

static void answer_entries(struct connection *client, const struct task *task)
{
    reply_value(client, task, 200, "entries", '[');
}

static void answer_events(struct connection *client, const struct task *task)
{
    reply_value(client, task, 200, "events", '[');
}

static void answer_output(struct connection *client, const struct task *task)
{
    AUTO_BUFFER struct buffer json = { 0 };
    if (!has_value(client, task, '{'))
        return;
    buffer_add_text(&json, "{\"process\":");
    buffer_add(&json, task->result.value.data, task->result.value.size);
    result_write_streams(&task->result, &json);
    buffer_add_text(&json, "}");
    reply_json(client, 200, &json);
}

static void answer_received(struct connection *client, const struct task *task)
{
    AUTO_BUFFER struct buffer json = { 0 };
    const struct result *result = &task->result;
    if (!has_value(client, task, '{'))
        return;
    struct span ended = span_plain_member((struct span){ result->value.data, result->value.size }, "ended");
    buffer_printf(&json, "{\"ended\":%s,\"data_base64\":", span_is(ended, 'f') ? "false" : "true");
    text_add_base64(&json, result->out.data, result->out.size);
    buffer_add_text(&json, "}");
    reply_json(client, 200, &json);
}

static void answer_paths(struct connection *client, const struct task *task)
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

static void answer_file(struct connection *client, const struct task *task)
{
    reply_file(client, &task->result);
}

static void answer_changes(struct connection *client, const struct task *task)
{
    AUTO_BUFFER struct buffer json = { 0 };
    struct error err;
    if (result_write_changes(&task->result, &json, &err) < 0)
        reply_error(client, &err);
    else
        reply_json(client, 200, &json);
}

/* Adds what the pattern's second placeholder stood for, as the field of that name. */
static void add_placeholder(struct buffer *record, const struct call *call)
{
    char name[16];
    const char *last = strrchr(call->route->pattern, '{') + 1;
    text_format(name, sizeof name, "%.*s", (int)strcspn(last, "}"), last);
    if (!text_equal(name, "id"))
        record_add_text(record, name, call->path);
}

static int read_fields(const struct call *call, struct message_builder *builder, struct error *err)
{
    const struct route_operation *operation = &call->route->operation;
    struct span object = { "{}", 2 };
    builder->allowed = operation->fields;
    record_add_text(&builder->record, "session", call->id);
    record_add_text(&builder->record, "operation", operation->name);
    add_placeholder(&builder->record, call);
    if (operation->traits & OPERATION_APPENDS)
        record_add_text(&builder->record, "append", "true");
    if (operation->traits & OPERATION_TAKES_BYTES)
        record_add(&builder->record, "data", call->body, call->body_size);
    if (!text_equal(call->route->method, "POST"))
        return builder_add_query(builder, call->client->request.query,
                                 operation->traits & OPERATION_IGNORES_UNKNOWN, err);
    if (call->body_size > 0 && decode_object(call->body, call->body_size, &object, err) < 0)
        return -1;
    return builder_add_body(builder, BODY_OPERATION, object, err);
}

static void perform(const struct call *call)
{
    const struct route_operation *operation = &call->route->operation;
    AUTO_BUILDER struct message_builder builder = api_new_builder(call);
    struct session *session = api_find_session(call);
    struct error err;
    if (!session)
        return;
    if (read_fields(call, &builder, &err) < 0) {
        reply_error(call->client, &err);
        return;
    }
    bool polls = record_text(record_of(&builder.record), "wait") != NULL;
    submit_task(call->client,
                &(struct task_spec){ .type = MSG_OPERATION,
                                     .message = &builder.record,
                                     .session = session,
                                     .traits = operation->traits | (polls ? OPERATION_WAITS : 0),
                                     .streams = builder.streams,
                                     .answer = operation->answer });
}

enum {
    COMMAND = OPERATION_CONCURRENT | OPERATION_WAITS | OPERATION_STARTS_WORK | OPERATION_HAS_RESULT,
    START = OPERATION_CONCURRENT | OPERATION_STARTS_WORK,
    CONCURRENT = OPERATION_CONCURRENT,
    BYTES = OPERATION_TAKES_BYTES,
    /* For the routes that once read no query, and so took any. */
    LENIENT = OPERATION_IGNORES_UNKNOWN,
};

#define ROUTE(method, tail, ...)                                                                             \
    {                                                                                                        \
        method, "/v1/sessions/{id}" tail, perform, false, 0,                                                 \
        {                                                                                                    \
            __VA_ARGS__                                                                                      \
        }                                                                                                    \
    }

/* clang-format off */
const struct route operation_routes[] = {
    ROUTE("POST", "/exec", "exec", api_answer_result, COMMAND,
          " command cwd env stdin stdin_base64 stream timeout cpu_time output keep_running "),
    ROUTE("POST", "/processes", "start", answer_created, START,
          " command cwd env stdin stdin_base64 output keep_output keep_running terminal columns rows "),
    ROUTE("GET", "/processes", "list_processes", answer_processes, CONCURRENT, ""),
    ROUTE("GET", "/processes/{pid}", "wait_process", answer_object, CONCURRENT, " wait "),
    ROUTE("POST", "/processes/{pid}/read", "read_process", answer_output, CONCURRENT, " wait "),
    ROUTE("POST", "/processes/{pid}/write", "write_process", answer_done, CONCURRENT, " data data_base64 end "),
    ROUTE("POST", "/processes/{pid}/signal", "signal_process", answer_object, CONCURRENT, " signal "),
    ROUTE("POST", "/processes/{pid}/resize", "resize_process", answer_done, CONCURRENT, " columns rows "),
    ROUTE("POST", "/watchers", "watch", answer_created, CONCURRENT, " path recursive "),
    ROUTE("POST", "/watchers/{watcher}/read", "read_watcher", answer_events, CONCURRENT, " wait "),
    ROUTE("DELETE", "/watchers/{watcher}", "unwatch", answer_done, CONCURRENT, ""),
    ROUTE("POST", "/connections", "connect", answer_created, CONCURRENT, " port "),
    ROUTE("POST", "/connections/{connection}/read", "receive", answer_received, CONCURRENT, " wait "),
    ROUTE("POST", "/connections/{connection}/write", "send", answer_done, CONCURRENT, " data data_base64 end "),
    ROUTE("DELETE", "/connections/{connection}", "disconnect", answer_done, CONCURRENT, ""),
    ROUTE("GET", "/files", "list_files", answer_paths, LENIENT, " path "),
    ROUTE("GET", "/files/{path}", "read_file", answer_file, LENIENT, " offset size "),
    ROUTE("PUT", "/files/{path}", "write_file", answer_done, BYTES | LENIENT, " gzip "),
    ROUTE("PATCH", "/files/{path}", "write_file", answer_done, BYTES | OPERATION_APPENDS, " gzip "),
    ROUTE("DELETE", "/files/{path}", "remove", answer_done, 0, " recursive "),
    ROUTE("GET", "/stat", "stat", answer_object, 0, " path "),
    ROUTE("GET", "/real_path", "real_path", answer_object, 0, " path "),
    ROUTE("GET", "/folder", "list_dir", answer_entries, 0, " path depth "),
    ROUTE("PUT", "/folder", "make_dir", answer_done, 0, " path "),
    ROUTE("POST", "/rename", "rename", answer_done, 0, " path to "),
    ROUTE("GET", "/changes", "changes", answer_changes, 0, " overlay include_git "),
    { NULL },
};
/* clang-format on */
