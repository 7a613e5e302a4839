/* Starting, draining and stopping. */
#include "server/server.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/watch.h"
#include "confine/process.h"
#include "server/extension.h"
#include "server/health.h"
#include "server/intake.h"
#include "server/listen.h"
#include "server/log.h"
#include "server/task.h"
#include "server/tenant_link.h"

#include <event2/event.h>
#include <signal.h>
#include <sys/un.h>

#define TICK_US (100 * US_PER_MS)
#define DRAIN_GRACE_US US_PER_S /* for clients to be told that their runs were cut off */

enum {
    STRONG_KEY_BYTES = 16
};

/* systemd's readiness protocol: datagrams to a path or, after "@", an abstract name. -1 if there is none. */
static int connect_to_manager(void)
{
    const char *path = getenv("NOTIFY_SOCKET");
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    if (!path || text_format(address.sun_path, sizeof address.sun_path, "%s", path) < 0)
        return -1;
    if (path[0] == '@')
        address.sun_path[0] = '\0';
    socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(path));
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    return fd < 0 || connect(fd, (struct sockaddr *)&address, size) < 0 ? -1 : fd_take(&fd);
}

static void notify_manager(const struct server *server, const char *state)
{
    if (server->notify_fd >= 0)
        file_write_all(server->notify_fd, state, strlen(state));
}

static void warn_of_weak_access(const struct server *server)
{
    const struct keys *keys = &server->config->keys;
    if (keys->secrets.count == 0 && !server->on_loopback)
        log_event(LEVEL_WARNING, "open_to_network", "message", "whoever can reach this address can run code");
    for (size_t i = 0; i < keys->secrets.count; i++)
        if (strlen(keys->secrets.items[i]) < STRONG_KEY_BYTES)
            log_event(LEVEL_WARNING, "short_key", "tenant", keys->names.items[i]);
}

static void on_first_probe_ended(struct server *server, const struct error *err)
{
    if (server->draining)
        return;
    if (err) {
        *server->failure = *err;
        event_base_loopexit(server->events, NULL);
        return;
    }
    server->serving = true;
    listen_update(server);
    log_event(LEVEL_INFO, "listening", "url", server->url);
    warn_of_weak_access(server);
    notify_manager(server, "READY=1");
}

static void close_tenants(struct server *server)
{
    struct error err;
    error_set(&err, ERROR_UNAVAILABLE, "the server shut down before this request had ended");
    for (size_t i = 0; i < server->tenant_count; i++)
        tenant_close(&server->tenants[i], &err);
}

static void drain(struct server *server)
{
    uint64_t now_us = clock_now_us();
    if (!connections_busy(server) || now_us > server->drain_until_us + DRAIN_GRACE_US)
        event_base_loopexit(server->events, NULL);
    else if (now_us > server->drain_until_us)
        close_tenants(server);
}

/* The server keeps accepting, so that load balancers see it draining and runs still get tool replies. */
static void on_signal(evutil_socket_t number, short what, void *context)
{
    struct server *server = context;
    (void)number, (void)what;
    server->drain_until_us = clock_now_us() + (server->draining ? 0 : server->config->drain_timeout_us);
    if (server->draining)
        return;
    server->draining = true;
    log_event(LEVEL_INFO, "draining", NULL, NULL);
    notify_manager(server, "STOPPING=1");
    drain(server);
}

/* Its supervisors have ended with it and no more can start, so exit, and let a service manager restart us. */
static void on_launcher_died(evutil_socket_t fd, short what, void *context)
{
    struct server *server = context;
    (void)fd, (void)what;
    error_set(server->failure, ERROR_SANDBOX, "the launcher has died, so no Sandbox can start");
    event_base_loopexit(server->events, NULL);
}

static void on_tick(evutil_socket_t fd, short what, void *context)
{
    struct server *server = context;
    (void)fd, (void)what;
    connections_shed(server);
    listen_update(server);
    if (server->draining)
        drain(server);
    else
        health_tick(server);
}

static void on_library_message(int severity, const char *text)
{
    if (severity >= EVENT_LOG_WARN)
        log_event(LEVEL_WARNING, "libevent", "message", text);
}

static void on_accepted(struct evconnlistener *listener, int fd, struct sockaddr *peer, int size,
                        void *server)
{
    (void)listener, (void)peer, (void)size;
    connection_start(server, fd, &intake_handlers);
}

static int prepare(struct server *server, struct error *err)
{
    static const struct queue_handlers handlers = { .may_start = task_may_start, .start = task_start };
    const struct config *config = server->config;
    size_t count = config->keys.names.count > 0 ? config->keys.names.count : 1;
    TAILQ_INIT(&server->connections);
    server->events = watch_new_base();
    server->tenants = calloc(count, sizeof *server->tenants);
    if (!server->events || !server->tenants || queue_init(&server->queue, server->events, &handlers) < 0)
        return error_no_memory(err);
    queue_set_slots(&server->queue, config->options.concurrency);
    server->tenant_count = count;
    for (size_t i = 0; i < count; i++)
        if (!tenant_init(&server->tenants[i], server,
                         config->keys.names.count ? config->keys.names.items[i] : "open"))
            return error_no_memory(err);
    if (launcher_link_set_tenants(server->launcher, count, err) < 0 ||
        (config->extension && config->extension->start(server, err) < 0))
        return -1;
    return listen_start(server, on_accepted, err);
}

/* Confinement does not take away a file that is already open. */
static int close_inherited_fds(struct launcher_link *launcher, struct error *err)
{
    const int kept[] = { STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO, launcher->fd };
    if (fds_arrange(kept, (const int[]){ 0, 1, 2, 3 }, COUNT_OF(kept)) < 0)
        return error_errno(err, ERROR_UNAVAILABLE, "the server cannot close the files that it inherited");
    launcher->fd = 3;
    return 0;
}

static int confine(struct server *server, struct error *err)
{
    server->notify_fd = connect_to_manager();
    confine_erase_environment();
    return confine_process(&(struct confinement){ .name = "server", .filter = FILTER_SERVER }, err);
}

static void loop(struct server *server)
{
    struct timeval tick = clock_timeval(TICK_US);
    struct event *watches[] = {
        event_new(server->events, -1, EV_PERSIST, on_tick, server),
        event_new(server->events, server->launcher->fd, EV_READ, on_launcher_died, server),
        evsignal_new(server->events, SIGTERM, on_signal, server),
        evsignal_new(server->events, SIGINT, on_signal, server),
    };
    bool watching = true;
    for (size_t i = 0; i < COUNT_OF(watches); i++)
        watching = watching && watches[i] && event_add(watches[i], i == 0 ? &tick : NULL) == 0;
    if (watching)
        health_tick(server);
    if (!watching || event_base_dispatch(server->events) < 0)
        error_errno(server->failure, ERROR_SANDBOX, "the event loop failed");
    server->draining = true;
    close_tenants(server);
    for (size_t i = 0; i < COUNT_OF(watches); i++)
        if (watches[i])
            event_free(watches[i]);
}

static void clean_up(struct server *server)
{
    connections_close(server);
    if (server->config->extension)
        server->config->extension->stop(server);
    for (size_t i = 0; i < server->tenant_count; i++)
        tenant_free(&server->tenants[i]);
    free(server->tenants);
    queue_free(&server->queue);
    fd_close(&server->notify_fd);
    if (server->listener)
        evconnlistener_free(server->listener);
    if (server->events)
        event_base_free(server->events);
}

int server_run(const struct config *config, struct launcher_link *launcher, struct error *err)
{
    struct server server = { .config = config,
                             .launcher = launcher,
                             .notify_fd = -1,
                             .health.first_probe_ended = on_first_probe_ended,
                             .failure = err };
    err->kind = ERROR_NONE;
    (void)signal(SIGPIPE, SIG_IGN);
    event_set_log_callback(on_library_message);
    if (close_inherited_fds(launcher, err) == 0 && prepare(&server, err) == 0 && confine(&server, err) == 0)
        loop(&server);
    clean_up(&server);
    if (server.serving)
        log_event(LEVEL_INFO, "stopped", NULL, NULL);
    return err->kind == ERROR_NONE ? 0 : -1;
}
