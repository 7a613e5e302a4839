#include "server/e2b/accept.h"

#include "server/e2b/errors.h"
#include "server/reply.h"
#include "untrusted/server_headers.h"

#define ID_HEADER "E2b-Sandbox-Id"

static const char *token_of(const struct server_request *request)
{
    return server_request_header(request, "X-Access-Token")
               ?: server_request_header(request, "E2B-Traffic-Access-Token");
}

bool e2b_is_for_sandbox(const struct server_request *request)
{
    return token_of(request) || server_request_header(request, ID_HEADER);
}

/* Older code interpreters name the sandbox only in the host's name, which a proxy may not pass on. */
struct e2b_sandbox *e2b_find_by_token(const struct e2b_account *account, const struct server_request *request)
{
    const char *token = token_of(request), *id = server_request_header(request, ID_HEADER);
    const struct e2b_sandbox *each;
    if (!token || strlen(token) != TOKEN_BYTES - 1)
        return NULL;
    TAILQ_FOREACH (each, &account->sandboxes, in_account)
        if ((!id || text_equal(each->id, id)) && keys_equal(each->token, token, TOKEN_BYTES - 1))
            return e2b_find_sandbox(account, each->id);
    return NULL;
}

struct e2b_sandbox *e2b_named_sandbox(const struct call *request)
{
    struct e2b_sandbox *sandbox = e2b_find_sandbox(e2b_account_of(request->client->tenant), request->id);
    if (!sandbox)
        reply_problem(request->client, PROBLEM_SESSION_ENDED, E2B_GONE);
    return sandbox;
}

static int read_object(const struct call *request, struct span *object, struct error *err)
{
    *object = (struct span){ "{}", 2 };
    return request->body_size > 0 ? decode_object(request->body, request->body_size, object, err) : 0;
}

bool e2b_read_body(const struct call *request, struct span *object)
{
    struct error err;
    if (read_object(request, object, &err) == 0)
        return true;
    reply_error(request->client, &err);
    return false;
}

int e2b_check_user(const char *name, struct error *err)
{
    if (name[0] == '\0' || text_equal(name, "user") || text_equal(name, "guest"))
        return 0;
    return error_set(
        err, ERROR_OPTION,
        "cannot act as \"%.40s\": a hutch sandbox has one user, \"user\", and no root. Leave the "
        "user out, and put system packages in the image",
        name);
}

static int read_request(const struct call *request, bool is_stream, struct span *message, struct error *err)
{
    AUTO_BUFFER struct buffer user = { 0 };
    char *body = request->body;
    size_t size = request->body_size;
    headers_read_user(&request->client->request, &user);
    if (e2b_check_user(buffer_text(&user), err) < 0)
        return -1;
    if (!message)
        return 0;
    return is_stream ? e2b_next_message(&body, &size, message, err) : read_object(request, message, err);
}

struct e2b_call *e2b_accept(const struct call *request, const struct e2b_kind *kind, struct span *message)
{
    struct connection *client = request->client;
    struct error err;
    /* The token was checked when the head came, and the sandbox may have ended since. */
    struct e2b_sandbox *sandbox = e2b_find_by_token(e2b_account_of(client->tenant), &client->request);
    if (!sandbox) {
        reply_problem(client, PROBLEM_SESSION_ENDED, E2B_GONE);
        return NULL;
    }
    struct e2b_call *call = e2b_call_new(sandbox, client, kind);
    if (!call || read_request(request, kind->is_stream, message, &err) == 0)
        return call;
    e2b_fail_with(call, &err);
    return NULL;
}

struct e2b_call *e2b_accept_path(const struct call *request, const struct e2b_kind *kind, const char *name,
                                 struct span *message)
{
    struct e2b_call *call = e2b_accept(request, kind, message);
    struct error err;
    if (!call || e2b_read_path(name, span_member(*message, name), e2b_sandbox_home(call->sandbox),
                               &call->path, &err) == 0)
        return call;
    e2b_fail_with(call, &err);
    return NULL;
}

uint64_t e2b_timeout_us(const struct call *request)
{
    return e2b_read_timeout_us(server_request_header(&request->client->request, "Connect-Timeout-Ms"));
}

void e2b_time_out(struct e2b_call *call, const struct task *task)
{
    (void)task;
    e2b_fail(call, PROBLEM_TIMED_OUT, "the request's time-out has passed");
}

int e2b_translate(const struct server *server, enum body_kind kind, const char *allowed,
                  const struct buffer *json, struct buffer *record, struct error *err)
{
    struct message_builder builder = { .ceilings = &server->config->options.limits,
                                       .allowed = allowed,
                                       .record = *record };
    int outcome =
        json->failed ? error_no_memory(err) : builder_add_body(&builder, kind, e2b_span_of(json), err);
    *record = builder.record;
    return outcome;
}
