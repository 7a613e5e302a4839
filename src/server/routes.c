#include "server/routes.h"

#include "base/cleanup.h"
#include "server/browser.h"
#include "server/reply.h"

#include <event2/buffer.h>
#include <event2/http.h>
#include <strings.h>

static void healthz(const struct call *call)
{
    health_answer(call->client);
}

static void metrics(const struct call *call)
{
    metrics_answer(call->client);
}

static const struct route {
    const char *method, *pattern;
    handler *handle;
    bool is_public;
    enum compat compat; /* 0 for hutch's own */
} routes[] = {
    { "POST", "/v1/run", api_run, false, 0 },
    { "POST", "/v1/call", api_call, false, 0 },
    { "POST", "/v1/runs/{id}/cancel", api_cancel, false, 0 },
    { "POST", "/v1/runs/{id}/tool-reply", api_tool_reply, false, 0 },
    { "POST", "/v1/sessions", sessions_open, false, 0 },
    { "DELETE", "/v1/sessions/{id}", sessions_close, false, 0 },
    { "POST", "/v1/sessions/{id}/run", sessions_run, false, 0 },
    { "POST", "/v1/sessions/{id}/interrupt", sessions_interrupt, false, 0 },
    { "GET", "/v1/sessions/{id}/files", sessions_list_files, false, 0 },
    { "GET", "/v1/sessions/{id}/files/{path}", sessions_read_file, false, 0 },
    { "PUT", "/v1/sessions/{id}/files/{path}", sessions_write_file, false, 0 },
    { "GET", "/v1/sandbox", api_describe, false, 0 },
    { "GET", "/healthz", healthz, true, 0 },
    { "GET", "/metrics", metrics, false, 0 },
    { "GET", "/v1/ping", fusion_ping, true, COMPAT_SANDBOXFUSION },
    { "POST", "/run_code", fusion_run, false, COMPAT_SANDBOXFUSION },
    { "GET", "/health", dify_health, true, COMPAT_DIFY },
    { "POST", "/v1/sandbox/run", dify_run, false, COMPAT_DIFY },
    { "GET", "/v1/sandbox/dependencies", dify_dependencies, false, COMPAT_DIFY },
};

struct match {
    struct span id, path;
};

/* {id} stands for one component, and {path} for all the rest. */
static bool matches(const char *pattern, struct span target, struct match *match)
{
    size_t at = 0;
    *match = (struct match){ 0 };
    while (*pattern && at < target.size) {
        if (*pattern != '{') {
            if (*pattern++ != target.data[at++])
                return false;
            continue;
        }
        struct span *part = text_starts(pattern, "{id}") ? &match->id : &match->path;
        part->data = target.data + at;
        for (; at < target.size && (part == &match->path || target.data[at] != '/'); at++)
            part->size++;
        pattern = strchr(pattern, '}') + 1;
    }
    return *pattern == '\0' && at == target.size;
}

/* The first route after `previous`, or from the start, that is switched on and has this path. */
static const struct route *next_route(const struct server *server, const struct route *previous,
                                      struct span target, struct match *match)
{
    for (const struct route *at = previous ? previous + 1 : routes; at < routes + COUNT_OF(routes); at++)
        if ((at->compat & ~server->config->compat) == 0 && matches(at->pattern, target, match))
            return at;
    return NULL;
}

static void note_route(struct connection *connection, const struct route *route)
{
    enum compat compat = route ? route->compat : 0;
    connection->trace.route = route ? route->pattern : NULL;
    connection->write_problem = problem_write;
    if (compat)
        connection->write_problem = compat == COMPAT_DIFY ? dify_write_problem : fusion_write_problem;
}

void routes_foresee(struct connection *connection, struct span path)
{
    struct match match;
    note_route(connection, next_route(connection->server, NULL, path, &match));
}

const char *request_header(const struct connection *connection, const char *name)
{
    return evhttp_find_header(evhttp_request_get_input_headers(connection->request), name);
}

bool request_has_type(const struct connection *connection, const char *type)
{
    const char *declared = request_header(connection, "Content-Type");
    return declared && strcspn(declared, "; \t") == strlen(type) &&
           strncasecmp(declared, type, strlen(type)) == 0;
}

static const char *method_name(struct evhttp_request *request)
{
    switch (evhttp_request_get_command(request)) {
    case EVHTTP_REQ_GET:
        return "GET";
    case EVHTTP_REQ_HEAD:
        return "HEAD";
    case EVHTTP_REQ_POST:
        return "POST";
    case EVHTTP_REQ_PUT:
        return "PUT";
    case EVHTTP_REQ_DELETE:
        return "DELETE";
    default:
        return "other";
    }
}

/* NULL if it would hold a NUL. */
static char *decode_part(struct span part)
{
    char *encoded = strndup(part.data ? part.data : "", part.size);
    size_t size = 0;
    char *text = encoded ? evhttp_uridecode(encoded, 0, &size) : NULL;
    free(encoded);
    if (text && strlen(text) == size)
        return text;
    free(text);
    return NULL;
}

static void call_handler(struct connection *connection, const struct route *route, const struct match *match)
{
    AUTO_FREE char *id = decode_part(match->id);
    AUTO_FREE char *path = decode_part(match->path);
    /* The body is moved out of the request, so that it is not held while a task waits. */
    AUTO_BUFFER struct buffer body = { 0 };
    struct evbuffer *input = evhttp_request_get_input_buffer(connection->request);
    size_t size = evbuffer_get_length(input);
    char *room = buffer_reserve(&body, size);
    if (!id || !path)
        reply_problem(connection, PROBLEM_OPTION, "the URL holds a NUL character");
    else if (!room || evbuffer_remove(input, room, size) != (int)size)
        reply_problem(connection, PROBLEM_SANDBOX, "out of memory");
    else
        route->handle(&(struct call){ connection, id, path, room, size });
}

static void refuse_method(struct connection *connection, struct span target)
{
    AUTO_BUFFER struct buffer allowed = { 0 };
    struct match match;
    for (const struct route *at = NULL; (at = next_route(connection->server, at, target, &match));)
        buffer_printf(&allowed, "%s%s", allowed.size ? ", " : "", at->method);
    reply_add_header(connection, "Allow", buffer_text(&allowed));
    reply_problem(connection, PROBLEM_METHOD, "this route does not take that method");
}

static bool takes_method(const struct route *route, const char *method)
{
    /* Load balancers often check health with HEAD. */
    return text_equal(route->method, method) || (route->is_public && text_equal(method, "HEAD"));
}

void routes_dispatch(struct connection *connection)
{
    const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(connection->request));
    struct span target = { path, path ? strlen(path) : 0 };
    struct match match;
    const struct route *route = next_route(connection->server, NULL, target, &match);
    note_route(connection, route);
    connection->trace.method = method_name(connection->request);
    while (route && !takes_method(route, connection->trace.method))
        route = next_route(connection->server, route, target, &match);

    if (!(route && route->is_public) && browser_refuse(connection))
        return;
    if (!connection->trace.route)
        reply_problem(connection, PROBLEM_NOT_FOUND, "there is no such route; programs go to POST /v1/run");
    else if (!route)
        refuse_method(connection, target);
    else if (!route->is_public && !connection->tenant)
        reply_problem(connection, PROBLEM_UNAUTHORIZED, ROUTES_NEED_KEY);
    else
        call_handler(connection, route, &match);
}
