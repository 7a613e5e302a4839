/* Which requests are E2B's, whose they are, and which handler gets each. */
#include "base/cleanup.h"
#include "server/e2b/accept.h"
#include "server/e2b/checkpoint.h"
#include "server/e2b/e2b.h"
#include "server/e2b/errors.h"
#include "server/e2b/handlers.h"
#include "server/reply.h"

#define PROCESS "/process.Process/"
#define FILESYSTEM "/filesystem.Filesystem/"
#define ROUTE(method, pattern, handler)                                                                      \
    {                                                                                                        \
        method, pattern, handler, false, COMPAT_E2B                                                          \
    }
#define ANY_OTHER(handler)                                                                                   \
    ROUTE("GET", "/{path}", handler), ROUTE("POST", "/{path}", handler), ROUTE("PUT", "/{path}", handler),   \
        ROUTE("PATCH", "/{path}", handler), ROUTE("DELETE", "/{path}", handler)

static void refuse_unsupported(const struct call *request)
{
    struct error err;
    error_set(&err, ERROR_OPTION, "hutch does not support E2B's %s /%.100s%s", request->route->method,
              request->path,
              strstr(request->path, "templates") ? "; a template is an image, which `hutch image build` makes"
                                                 : "");
    reply_error(request->client, &err);
}

static void refuse_signed(const struct call *request)
{
    reply_problem(request->client, PROBLEM_OPTION,
                  "hutch does not serve signed URLs; use files.read and files.write");
}

/* These take a key. */
static const struct route control_routes[] = {
    ROUTE("POST", "/sandboxes", e2b_create),
    ROUTE("POST", "/v2/sandboxes", e2b_create),
    ROUTE("GET", "/sandboxes", e2b_list),
    ROUTE("GET", "/v2/sandboxes", e2b_list),
    ROUTE("GET", "/sandboxes/{id}", e2b_get),
    ROUTE("DELETE", "/sandboxes/{id}", e2b_kill),
    ROUTE("POST", "/sandboxes/{id}/connect", e2b_connect),
    ROUTE("POST", "/v2/sandboxes/{id}/connect", e2b_connect),
    ROUTE("POST", "/sandboxes/{id}/timeout", e2b_set_timeout),
    ROUTE("POST", "/sandboxes/{id}/refreshes", e2b_refresh),
    ROUTE("POST", "/sandboxes/{id}/pause", e2b_pause),
    ROUTE("POST", "/sandboxes/{id}/fork", e2b_fork),
    ROUTE("POST", "/sandboxes/{id}/snapshots", e2b_create_snapshot),
    ROUTE("GET", "/snapshots", e2b_list_snapshots),
    ROUTE("DELETE", "/templates/{id}", e2b_delete_snapshot),
    { "GET", "/files", refuse_signed, true, COMPAT_E2B },
    ANY_OTHER(refuse_unsupported),
    { NULL },
};

/* These take one sandbox's token, which is good for no other route and no other sandbox. */
static const struct route sandbox_routes[] = {
    ROUTE("POST", "/execute", e2b_execute),
    ROUTE("POST", "/contexts", e2b_create_context),
    ROUTE("GET", "/contexts", e2b_list_contexts),
    ROUTE("POST", "/contexts/{id}/restart", e2b_restart_context),
    ROUTE("DELETE", "/contexts/{id}", e2b_delete_context),
    ROUTE("GET", "/health", e2b_health),
    ROUTE("GET", "/files", e2b_download),
    ROUTE("POST", "/files", e2b_upload),
    ROUTE("POST", PROCESS "Start", e2b_start),
    ROUTE("POST", PROCESS "Connect", e2b_follow),
    ROUTE("POST", PROCESS "List", e2b_list_processes),
    ROUTE("POST", PROCESS "SendInput", e2b_send_input),
    ROUTE("POST", PROCESS "StreamInput", e2b_stream_input),
    ROUTE("POST", PROCESS "CloseStdin", e2b_close_stdin),
    ROUTE("POST", PROCESS "SendSignal", e2b_send_signal),
    ROUTE("POST", PROCESS "Update", e2b_resize),
    ROUTE("POST", FILESYSTEM "Stat", e2b_stat),
    ROUTE("POST", FILESYSTEM "ListDir", e2b_list_dir),
    ROUTE("POST", FILESYSTEM "MakeDir", e2b_make_dir),
    ROUTE("POST", FILESYSTEM "Move", e2b_move),
    ROUTE("POST", FILESYSTEM "Remove", e2b_remove),
    ROUTE("POST", FILESYSTEM "WatchDir", e2b_watch),
    ROUTE("POST", FILESYSTEM "CreateWatcher", e2b_create_watcher),
    ROUTE("POST", FILESYSTEM "GetWatcherEvents", e2b_read_watcher),
    ROUTE("POST", FILESYSTEM "RemoveWatcher", e2b_remove_watcher),
    ANY_OTHER(refuse_unsupported),
    { NULL },
};

static void authenticate(struct connection *connection)
{
    const struct server *server = connection->server;
    for (size_t i = 0; i < server->tenant_count && !connection->tenant; i++)
        if (e2b_find_by_token(e2b_account_of(&server->tenants[i]), &connection->request))
            connection_set_tenant(connection, &server->tenants[i]);
}

static bool is_control_path(const char *path)
{
    static const char *const tops[] = { "/sandboxes", "/snapshots", "/templates", "/volumes",
                                        "/secrets",   "/files",     "/v2",        "/v3" };
    for (size_t i = 0; i < COUNT_OF(tops); i++)
        if (path_within(path, tops[i]))
            return true;
    return false;
}

/* A proxy may add a header called X-Access-Token to any request. */
static bool is_own_path(const char *path)
{
    return path_within(path, "/v1") || text_equal(path, "/healthz") || text_equal(path, "/metrics") ||
           text_equal(path, "/run_code");
}

static bool identify(struct connection *connection)
{
    const char *path = connection->request.path;
    bool is_for_sandbox = !is_own_path(path) && e2b_is_for_sandbox(&connection->request);
    if (is_for_sandbox) {
        bool is_connect = text_starts(path, PROCESS) || text_starts(path, FILESYSTEM);
        connection->routes = sandbox_routes;
        connection->write_problem = is_connect ? e2b_write_connect_problem : e2b_write_sandbox_problem;
        authenticate(connection);
    } else if (is_control_path(path)) {
        connection->routes = control_routes;
        connection->write_problem = e2b_write_control_problem;
    }
    return is_for_sandbox;
}

static int start(struct server *server, struct error *err)
{
    struct e2b_account *accounts = server->extension_state = calloc(server->tenant_count, sizeof *accounts);
    if (!accounts)
        return error_no_memory(err);
    for (size_t i = 0; i < server->tenant_count; i++) {
        accounts[i].tenant = &server->tenants[i];
        TAILQ_INIT(&accounts[i].sandboxes);
        TAILQ_INIT(&accounts[i].snapshots);
    }
    return 0;
}

static void stop(struct server *server)
{
    struct e2b_account *accounts = server->extension_state;
    for (size_t i = 0; accounts && i < server->tenant_count; i++) {
        while (!TAILQ_EMPTY(&accounts[i].sandboxes))
            e2b_end_sandbox(TAILQ_FIRST(&accounts[i].sandboxes));
        while (!TAILQ_EMPTY(&accounts[i].snapshots))
            e2b_free_snapshot(&accounts[i], TAILQ_FIRST(&accounts[i].snapshots));
    }
    free(accounts);
}

const struct extension e2b_extension = { start, identify, stop };
