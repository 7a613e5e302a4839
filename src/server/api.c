/* Runs, calls and commands that have a sandbox of their own. */
#include "server/api.h"

#include "server/reply.h"
#include "untrusted/option_text.h"
#include "untrusted/text.h"

#include <inttypes.h>

/* Tenants share their options, so the first one's READY record also describes one that has not started. */
static struct record ready_record(const struct tenant *tenant)
{
    const struct buffer *ready = &tenant->supervisors[0].ready;
    return record_of(ready->size > 0 ? ready : &tenant->server->tenants[0].supervisors[0].ready);
}

struct message_builder api_new_builder(const struct call *call)
{
    return (struct message_builder){ .ceilings = &call->client->server->config->options.limits };
}

void api_submit(const struct call *call, enum body_kind kind, struct task_spec spec)
{
    AUTO_BUILDER struct message_builder builder = api_new_builder(call);
    struct span object = { "{}", 2 };
    struct error err;
    bool has_body = kind != BODY_SESSION || call->body_size > 0;
    if ((has_body && decode_object(call->body, call->body_size, &object, &err) < 0) ||
        builder_add_body(&builder, kind, object, &err) < 0) {
        reply_error(call->client, &err);
        return;
    }
    spec.message = &builder.record;
    spec.streams = builder.streams;
    spec.has_tools |= builder.has_tools;
    submit_task(call->client, &spec);
}

/* Another tenant's session gets the same answer as one that does not exist. */
struct session *api_find_session(const struct call *call)
{
    struct session *session = session_find(call->client->tenant, call->id);
    if (!session)
        reply_problem(
            call->client, PROBLEM_SESSION_ENDED,
            "there is no such session; it may have been closed, or met a limit such as idle_timeout");
    return session;
}

void api_answer_result(struct connection *client, const struct task *task)
{
    AUTO_BUFFER struct buffer json = { 0 };
    result_write_json(&task->result, ready_record(task->tenant), &json);
    if (client->streaming)
        stream_end(client, "result", &json);
    else
        reply_json(client, 200, &json);
}

void api_run(const struct call *call)
{
    api_submit(call, BODY_RUN, (struct task_spec){ .type = MSG_RUN, .answer = api_answer_result });
}

void api_call(const struct call *call)
{
    api_submit(call, BODY_CALL, (struct task_spec){ .type = MSG_RUN, .answer = api_answer_result });
}

void api_exec(const struct call *call)
{
    api_submit(call, BODY_EXEC, (struct task_spec){ .type = MSG_RUN, .answer = api_answer_result });
}

static struct task *find_run(const struct call *call)
{
    struct task *task = task_find(call->client->tenant, call->id);
    if (!task)
        reply_problem(call->client, PROBLEM_NOT_FOUND, "there is no such run; it may have ended");
    return task;
}

void api_cancel(const struct call *call)
{
    struct task *task = find_run(call);
    if (!task)
        return;
    task_cancel(task);
    reply_empty(call->client);
}

static void add_span(struct buffer *json, const char *before, struct span value)
{
    buffer_add_text(json, before);
    buffer_add(json, value.data, value.size);
}

static int read_tool_reply(const struct call *call, struct buffer *json, struct error *err)
{
    struct span object;
    if (decode_object(call->body, call->body_size, &object, err) < 0)
        return -1;
    struct span value = span_member(object, "value"), error = span_member(object, "error");
    if (span_is(error, '{') && field_check_container("error", error, '{', err) < 0)
        return -1;
    struct span type = span_member(error, "type"), message = span_member(error, "message");
    if (value.data && !error.data) {
        add_span(json, "{\"value\":", value);
    } else if (!value.data && span_is(error, '{') && span_is(type, '"') && span_is(message, '"')) {
        add_span(json, "{\"type\":", type);
        add_span(json, ",\"message\":", message);
    } else {
        return error_set(err, ERROR_OPTION, "give either value, or error with a type and a message");
    }
    buffer_add_text(json, "}");
    return json->failed ? error_no_memory(err) : 0;
}

void api_tool_reply(const struct call *call)
{
    AUTO_BUFFER struct buffer json = { 0 };
    struct error err;
    struct task *task = find_run(call);
    if (!task)
        return;
    if (read_tool_reply(call, &json, &err) < 0) {
        reply_error(call->client, &err);
    } else if (!task->in_tool) {
        reply_problem(call->client, PROBLEM_CONFLICT, "the run is not waiting for a tool");
    } else {
        task_resume(task, &json);
        reply_empty(call->client);
    }
}

static void add_layers(struct buffer *json, struct record ready)
{
    const char *separator = "";
    buffer_add_text(json, "\"layers\":[");
    for (struct field layer; record_find(&ready, "layer", &layer); separator = ",") {
        buffer_add_text(json, separator);
        text_add_json(json, layer.data, layer.size);
    }
    buffer_add_text(json, "]");
}

/* As plain numbers, in the units that a request would give them in. */
static void add_limits(struct buffer *json, const struct limits *limits)
{
    const char *separator = "";
    buffer_add_text(json, "\"limits\":{");
    for (const struct option_spec *spec = option_specs; spec->name; spec++) {
        uint64_t amount = option_is_limit(spec) ? limits_get(limits, spec) : 0, unit = 1;
        if (amount == 0)
            continue;
        quantity_parse(spec->type, "1", &unit);
        buffer_printf(json, "%s\"%s\":%.15g", separator, spec->name, (double)amount / (double)unit);
        separator = ",";
    }
    buffer_add_text(json, "}");
}

void api_describe(const struct call *call)
{
    static const char *const names[] = { "isolation", "python", "image", "image_digest", NULL };
    const struct server *server = call->client->server;
    struct record ready = ready_record(call->client->tenant);
    AUTO_BUFFER struct buffer json = { 0 };
    buffer_add_text(&json, "{\"sandbox\":{");
    for (const char *const *name = names; *name; name++) {
        json_add_member(&json, *name, record_text(ready, *name));
        buffer_add_text(&json, ",");
    }
    add_layers(&json, ready);
    buffer_add_text(&json, "},");
    add_limits(&json, &server->config->options.limits);
    buffer_printf(&json, ",\"concurrency\":%zu,\"max_sessions\":%" PRIu64 ",\"max_body\":%" PRIu64 "}",
                  server->queue.slots, server->config->max_sessions, server->config->max_body_bytes);
    reply_json(call->client, 200, &json);
}
