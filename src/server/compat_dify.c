/*
 * The routes of dify-sandbox, as Dify's Code node uses them. `enable_network` is ignored, since the
 * operator's --allow-host decides. `preload` is ignored too, as dify-sandbox does by default.
 */
#include "server/api.h"
#include "server/health.h"
#include "server/reply.h"
#include "untrusted/server_headers.h"
#include "untrusted/text.h"

#define LANGUAGE "python3"
#define SUCCESS "{\"code\":0,\"message\":\"success\",\"data\":"

/* This runs in a guest, so that it lists what a program can import. */
static const char dependencies_program[] =
    "from importlib.metadata import distributions\n"
    "def installed():\n"
    "    found = {d.metadata['Name']: d.version for d in distributions() if d.metadata['Name']}\n"
    "    return [{'name': name, 'version': found[name]} for name in sorted(found)]\n";

/* Dify shows the message only if the status is 200, and reports 503 as "unavailable". */
int dify_write_problem(enum problem problem, const char *text, struct buffer *json)
{
    int status = problem_is_temporary(problem) ? 503 : problem_status(problem);
    int code = problem == PROBLEM_BODY_TOO_LARGE ? 400 : status;
    buffer_printf(json, "{\"code\":%d,", -code);
    json_add_member(json, "message", text);
    buffer_add_text(json, ",\"data\":null}");
    return (code == 400 || code == 500) && problem != PROBLEM_MALFORMED ? 200 : status;
}

void dify_health(const struct call *call)
{
    bool good = health_is_good(call->client->server);
    reply_text(call->client, good ? 200 : 503, good ? "\"ok\"" : "\"unavailable\"");
}

static int check_language(struct span object, struct error *err)
{
    AUTO_BUFFER struct buffer language = { 0 };
    if (span_text(span_member(object, "language"), &language) && text_equal(language.data, LANGUAGE))
        return 0;
    return error_set(err, ERROR_OPTION, "unsupported language; give " LANGUAGE);
}

static int read_form(struct span form, struct buffer *json, struct span *object, struct error *err)
{
    decode_form(form, json);
    return json->failed ? error_no_memory(err) : decode_object(json->data, json->size, object, err);
}

static int read_request(const struct call *call, struct message_builder *builder, struct error *err)
{
    AUTO_BUFFER struct buffer json = { 0 };
    struct span body = { call->body, call->body_size }, object;
    /* curl declares every body as a form by default, even JSON. */
    bool is_form = headers_declare_type(&call->client->request, "application/x-www-form-urlencoded") &&
                   !span_is(body, '{');
    int outcome =
        is_form ? read_form(body, &json, &object, err) : decode_object(call->body, body.size, &object, err);
    if (outcome < 0 || check_language(object, err) < 0)
        return -1;
    record_add_text(&builder->record, "collect", "");
    return builder_add_text(builder, "code", span_member(object, "code"), err);
}

static int exit_code(const struct outcome *outcome)
{
    return outcome->status == STATUS_OK || outcome->status == STATUS_ERROR ? outcome->exit_code : -1;
}

static void add_error(struct buffer *json, const struct result *result)
{
    AUTO_BUFFER struct buffer text = { 0 };
    enum status status = result->outcome.status;
    if (status != STATUS_OK) {
        buffer_printf(&text, "process exited with code %d\n", exit_code(&result->outcome));
        if (status != STATUS_ERROR)
            buffer_printf(&text, "error: %s\n", status_name(status));
        buffer_add(&text, result->err.data, result->err.size);
    }
    json->failed |= text.failed;
    text_add_json(json, text.data, text.size);
}

static void answer_run(struct connection *client, const struct task *task)
{
    AUTO_BUFFER struct buffer json = { 0 };
    const struct result *result = &task->result;
    buffer_add_text(&json, SUCCESS "{\"stdout\":");
    text_add_json(&json, result->out.data, result->out.size);
    buffer_add_text(&json, ",\"stderr\":");
    text_add_json(&json, result->err.data, result->err.size);
    buffer_add_text(&json, ",\"error\":");
    add_error(&json, result);
    buffer_printf(&json, ",\"exit_code\":%d}}", exit_code(&result->outcome));
    reply_json(client, 200, &json);
}

void dify_run(const struct call *call)
{
    AUTO_BUILDER struct message_builder builder = api_new_builder(call);
    struct error err;
    if (read_request(call, &builder, &err) < 0)
        reply_error(call->client, &err);
    else
        submit_task(call->client,
                    &(struct task_spec){ .type = MSG_RUN, .message = &builder.record, .answer = answer_run });
}

static void answer_dependencies(struct connection *client, const struct task *task)
{
    AUTO_BUFFER struct buffer json = { 0 };
    if (task->result.outcome.status != STATUS_OK || task->result.value.size == 0) {
        reply_problem(client, PROBLEM_SANDBOX, "cannot list the guest's packages");
        return;
    }
    buffer_printf(&json, SUCCESS "{\"dependencies\":%s}}", task->result.value.data);
    reply_json(client, 200, &json);
}

void dify_dependencies(const struct call *call)
{
    AUTO_BUFFER struct buffer json = { 0 }, record = { 0 };
    const char *query = call->client->request.query;
    struct span object;
    struct error err;
    if (read_form((struct span){ query, strlen(query) }, &json, &object, &err) < 0 ||
        check_language(object, &err) < 0) {
        reply_error(call->client, &err);
        return;
    }
    record_add_text(&record, "code", dependencies_program);
    record_add_text(&record, "function", "installed");
    record_add_text(&record, "arguments", "[[],{}]");
    submit_task(call->client,
                &(struct task_spec){ .type = MSG_RUN, .message = &record, .answer = answer_dependencies });
}
