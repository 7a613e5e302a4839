#include "server/intake.h"

#include "options/quantity.h"
#include "server/extension.h"
#include "server/reply.h"
#include "server/routes.h"
#include "server/task.h"
#include "untrusted/server_headers.h"

#include <sys/param.h>

enum {
    /* A body this small is read even when its tenant holds too much, since it may cancel a run. */
    SMALL_BODY_BYTES = 64 * 1024,
    STATUS_CLIENT_LEFT = 499, /* nginx's number for it */
};

static void authenticate(struct connection *connection)
{
    AUTO_BUFFER struct buffer key = { 0 };
    struct server *server = connection->server;
    const struct keys *keys = &server->config->keys;
    int index = 0; /* under --no-auth there is one tenant */
    if (keys->secrets.count > 0)
        index = headers_read_key(&connection->request, &key) ? keys_find(keys, key.data, key.size) : -1;
    if (index >= 0)
        connection_set_tenant(connection, &server->tenants[index]);
}

static void refuse_size(struct connection *connection)
{
    char cap[QUANTITY_TEXT_BYTES];
    struct error err;
    quantity_format(OPTION_SIZE, connection->server->config->max_body_bytes, cap);
    error_set(&err, ERROR_OPTION, "the body is over this server's cap of %s (its --max-body)", cap);
    reply_problem(connection, PROBLEM_BODY_TOO_LARGE, err.text);
}

/* Refuses the request, and returns false, if its body is over a cap, or Content-Length says it will be. */
static bool admit_body(struct connection *connection)
{
    const struct server_request *request = &connection->request;
    struct tenant *tenant = connection->tenant;
    uint64_t max_bytes = connection->server->config->max_body_bytes;
    uint64_t bytes = MAX(request->content_length, request->body.size);
    if (!tenant) {
        if (request->has_body)
            reply_problem(connection, PROBLEM_UNAUTHORIZED, ROUTES_NEED_KEY);
        return !request->has_body;
    }
    tenant->request_bytes += request->received_bytes - connection->request_charge;
    connection->request_charge = request->received_bytes;
    /* The second test bounds chunk extensions and trailers, which are not part of `body`. */
    if (bytes > max_bytes || request->received_bytes > max_bytes + SERVER_HEAD_MAX_BYTES)
        refuse_size(connection);
    else if (bytes > SMALL_BODY_BYTES && tenant->request_bytes > tenant_max_bytes(tenant))
        reply_problem(connection, PROBLEM_OVERLOADED,
                      "this key's requests hold too much memory; try again shortly");
    else
        return true;
    return false;
}

static void follow_body(struct connection *connection)
{
    bool head_just_ended = connection->phase == PHASE_HEAD;
    if (head_just_ended) {
        const struct extension *extension = connection->server->config->extension;
        if (!extension || !extension->identify(connection))
            authenticate(connection);
        routes_identify(connection);
        connection_enter(connection, PHASE_BODY);
    }
    if (!admit_body(connection))
        return;
    if (connection->request.state == REQUEST_COMPLETE) {
        connection_enter(connection, PHASE_WORK);
        routes_dispatch(connection);
    } else if (head_just_ended && connection->request.expects_continue) {
        response_continue(connection);
    }
}

static void on_parsed(struct connection *connection)
{
    enum request_state state = connection->request.state;
    if (state == REQUEST_MALFORMED)
        reply_problem(connection, PROBLEM_MALFORMED, "the request is not valid HTTP/1.1");
    else if (state == REQUEST_HEAD_TOO_LARGE)
        reply_problem(connection, PROBLEM_HEAD_TOO_LARGE, "the request's head is over 16 KiB or 100 lines");
    else if (state == REQUEST_NO_MEMORY)
        reply_problem(connection, PROBLEM_SANDBOX, "out of memory");
    else if (state != REQUEST_IN_HEAD)
        follow_body(connection);
    /* A handler has copied what it needs, so the body is not held while its task waits. */
    if (connection->phase == PHASE_WORK || connection->phase == PHASE_SEND)
        server_request_free(&connection->request);
}

static void on_heartbeat(struct connection *connection)
{
    if (connection->holder)
        connection->holder->heartbeat(connection->holder_context);
    else
        stream_heartbeat(connection);
}

static void on_abandoned(struct connection *connection)
{
    if (connection->task)
        task_abandon(connection->task);
    if (connection->holder)
        connection->holder->abandoned(connection->holder_context);
    connection->server->metrics.responses[STATUS_CLIENT_LEFT]++;
    log_request(&connection->log, STATUS_CLIENT_LEFT);
}

const struct connection_handlers intake_handlers = {
    .parsed = on_parsed,
    .heartbeat = on_heartbeat,
    .abandoned = on_abandoned,
};
