/* Runs and calls. */
#include "server/api.h"

#include "options/quantity.h"
#include "server/reply.h"
#include "wire/text.h"

#include <inttypes.h>

/* Every tenant has the same options, so the first one's description does for one that has yet to start. */
static struct record ready_of(const struct tenant *tenant)
{
    return record_of(tenant->ready.size > 0 ? &tenant->ready : &tenant->server->tenants[0].ready);
}

struct draft api_draft(const struct call *call)
{
    return (struct draft){ .ceilings = &call->client->server->config->options.limits };
}

void api_submit(const struct call *call, enum form form, struct order order)
{
    AUTO_DRAFT struct draft draft = api_draft(call);
    struct span object = { "{}", 2 };
    struct error err;
    bool has_body = form != FORM_SESSION || call->body_size > 0;
    if ((has_body && decode_object(call->body, call->body_size, &object, &err) < 0) ||
        draft_read(&draft, form, object, &err) < 0) {
        reply_error(call->client, &err);
        return;
    }
    order.message = &draft.record;
    order.streams = draft.streams;
    order.has_tools |= draft.has_tools;
    task_submit(call->client, &order);
}

void api_answer_result(struct connection *client, const struct task *task)
{
    AUTO_BUFFER struct buffer json = { 0 };
    result_write_json(&task->result, ready_of(task->tenant), &json);
    if (client->streaming)
        stream_end(client, "result", &json);
    else
        reply_json(client, 200, &json);
}

void api_run(const struct call *call)
{
    api_submit(call, FORM_RUN, (struct order){ .type = MSG_RUN, .answer = api_answer_result });
}

void api_call(const struct call *call)
{
    api_submit(call, FORM_CALL, (struct order){ .type = MSG_RUN, .answer = api_answer_result });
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
    struct record ready = ready_of(call->client->tenant);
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
                  server->slots, server->config->max_sessions, server->config->max_body_bytes);
    reply_json(call->client, 200, &json);
}
