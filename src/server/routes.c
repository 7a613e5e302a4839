#include "server/routes.h"

#include "base/cleanup.h"
#include "server/handlers.h"
#include "server/reply.h"
#include "untrusted/server_headers.h"

/* Those of a session's commands, processes, ports and files are in operations.c. */
static const struct route routes[] = {
    { "POST", "/v1/run", api_run, false, 0 },
    { "POST", "/v1/call", api_call, false, 0 },
    { "POST", "/v1/exec", api_exec, false, 0 },
    { "POST", "/v1/grade", api_grade, false, 0 },
    { "POST", "/v1/runs/{id}/cancel", api_cancel, false, 0 },
    { "POST", "/v1/runs/{id}/tool-reply", api_tool_reply, false, 0 },
    { "POST", "/v1/sessions", sessions_open, false, 0 },
    { "DELETE", "/v1/sessions/{id}", sessions_close, false, 0 },
    { "POST", "/v1/sessions/{id}/run", sessions_run, false, 0 },
    { "POST", "/v1/sessions/{id}/interrupt", sessions_interrupt, false, 0 },
    { "POST", "/v1/sessions/{id}/checkpoints", checkpoints_make, false, 0 },
    { "POST", "/v1/sessions/{id}/rollback", checkpoints_roll_back, false, 0 },
    { "POST", "/v1/sessions/{id}/fork", checkpoints_fork, false, 0 },
    { "DELETE", "/v1/checkpoints/{id}", checkpoints_delete, false, 0 },
    { "GET", "/v1/sandbox", api_describe, false, 0 },
    { "GET", "/healthz", monitoring_health, true, 0 },
    { "GET", "/metrics", monitoring_metrics, false, 0 },
    { "GET", "/v1/ping", fusion_ping, true, COMPAT_SANDBOXFUSION },
    { "POST", "/run_code", fusion_run, false, COMPAT_SANDBOXFUSION },
    { "GET", "/health", dify_health, true, COMPAT_DIFY },
    { "POST", "/v1/sandbox/run", dify_run, false, COMPAT_DIFY },
    { "GET", "/v1/sandbox/dependencies", dify_dependencies, false, COMPAT_DIFY },
};

static const struct route *route_after(const struct route *route)
{
    return route == &routes[COUNT_OF(routes) - 1] ? operation_routes : route + 1;
}

/* The first route after `previous`, or from the start, that is switched on and has the request's path. */
static const struct route *next_route(const struct connection *connection, const struct route *previous)
{
    for (const struct route *at = previous ? route_after(previous) : connection->routes ?: routes; at->method; at = route_after(at))
        if ((at->compat & ~connection->server->config->compat) == 0 &&
            server_request_matches(&connection->request, at->pattern, NULL, NULL))
            return at;
    return NULL;
}

void routes_identify(struct connection *connection)
{
    const struct route *route = next_route(connection, NULL);
    connection->log.method = connection->request.method;
    connection->log.route = route ? route->pattern : NULL;
    if (route && route->compat && !connection->routes)
        connection->write_problem = route->compat == COMPAT_DIFY ? dify_write_problem : fusion_write_problem;
}

static void call_handler(struct connection *connection, const struct route *route)
{
    AUTO_BUFFER struct buffer id = { 0 }, path = { 0 };
    struct buffer *body = &connection->request.body;
    server_request_matches(&connection->request, route->pattern, &id, &path);
    if (id.failed || path.failed || !buffer_reserve(body, 0))
        reply_problem(connection, PROBLEM_SANDBOX, "out of memory");
    else if (strlen(id.data) != id.size || strlen(path.data) != path.size)
        reply_problem(connection, PROBLEM_OPTION, "the URL holds a NUL character");
    else
        route->handle(&(struct call){ connection, route, id.data, path.data, body->data, body->size });
}

static void refuse_method(struct connection *connection)
{
    AUTO_BUFFER struct buffer allowed = { 0 };
    for (const struct route *at = NULL; (at = next_route(connection, at));)
        buffer_printf(&allowed, "%s%s", allowed.size ? ", " : "", at->method);
    response_add_header(connection, "Allow", buffer_text(&allowed));
    reply_problem(connection, PROBLEM_METHOD, "this route does not take that method");
}

static bool takes_method(const struct route *route, const char *method)
{
    /* Load balancers often check health with HEAD. */
    return text_equal(route->method, method) || (route->is_public && text_equal(method, "HEAD"));
}

/* An old browser sends a form with no Origin. A form cannot be JSON, or have a header of its own. */
static bool could_be_form(const struct server_request *request)
{
    return text_equal(request->method, "POST") && !headers_declare_type(request, "application/json") &&
           !server_request_header(request, "X-Api-Key") &&
           !server_request_header(request, "X-Access-Token") &&
           !server_request_header(request, "E2B-Traffic-Access-Token");
}

/* Keeps a web page from using a server that its visitor's browser can reach. True if it has answered. */
static bool refuse_browser(struct connection *connection)
{
    const struct server *server = connection->server;
    const struct server_request *request = &connection->request;
    bool is_open = server->config->keys.secrets.count == 0;
    if (headers_come_from_page(request))
        reply_problem(connection, PROBLEM_FORBIDDEN, "requests from web pages are refused");
    else if (is_open && server->on_loopback && headers_name_domain(request)) /* DNS rebinding */
        reply_problem(connection, PROBLEM_FORBIDDEN, "under --no-auth, Host must be localhost or an address");
    else if (is_open && could_be_form(request))
        reply_problem(connection, PROBLEM_MEDIA_TYPE, "under --no-auth, send Content-Type: application/json");
    else
        return false;
    return true;
}

void routes_dispatch(struct connection *connection)
{
    const struct route *first = next_route(connection, NULL), *route = first;
    while (route && !takes_method(route, connection->request.method))
        route = next_route(connection, route);

    if (!(route && route->is_public) && refuse_browser(connection))
        return;
    if (!first)
        reply_problem(connection, PROBLEM_NOT_FOUND, "there is no such route; programs go to POST /v1/run");
    else if (!route)
        refuse_method(connection);
    else if (!route->is_public && !connection->tenant)
        reply_problem(connection, PROBLEM_UNAUTHORIZED, ROUTES_NEED_KEY);
    else
        call_handler(connection, route);
}
