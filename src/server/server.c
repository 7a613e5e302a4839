/* Starting, draining and stopping. */
#include "server/server.h"

#include "base/cleanup.h"
#include "base/process.h"
#include "server/listen.h"
#include "server/log.h"
#include "server/queue.h"

#include <event2/event.h>
#include <event2/http.h>
#include <event2/listener.h>
#include <signal.h>
#include <sys/un.h>

#define TICK_US (100 * US_PER_MS)
#define LAST_WORDS_US US_PER_S /* for clients to be told that their runs were cut off */

enum {
    STRONG_KEY_BYTES = 16
};

/* systemd's readiness protocol: one datagram, to a path or, after "@", an abstract name. */
static void notify_manager(const char *state)
{
    const char *path = getenv("NOTIFY_SOCKET");
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    if (!path || text_format(address.sun_path, sizeof address.sun_path, "%s", path) < 0)
        return;
    if (path[0] == '@')
        address.sun_path[0] = '\0';
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    (void)sendto(fd, state, strlen(state), MSG_DONTWAIT, (struct sockaddr *)&address,
                 (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(path)));
}

void server_update_listener(struct server *server)
{
    if (server->serving && server->connection_count < server->config->max_connections)
        evconnlistener_enable(server->listener);
    else
        evconnlistener_disable(server->listener);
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

void server_checked(struct server *server, const struct error *err)
{
    if (server->draining)
        return;
    if (err) {
        *server->failure = *err;
        event_base_loopexit(server->events, NULL);
        return;
    }
    server->serving = true;
    server_update_listener(server);
    log_event(LEVEL_INFO, "listening", "url", server->url);
    warn_of_weak_access(server);
    notify_manager("READY=1");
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
    if (!connections_busy(server) || now_us > server->drain_until_us + LAST_WORDS_US)
        event_base_loopexit(server->events, NULL);
    else if (now_us > server->drain_until_us)
        close_tenants(server);
}

/* It goes on accepting, so that balancers see it drain and runs in hand get their tool replies. */
static void on_signal(evutil_socket_t number, short what, void *context)
{
    struct server *server = context;
    (void)number, (void)what;
    server->drain_until_us = clock_now_us() + (server->draining ? 0 : server->config->drain_timeout_us);
    if (server->draining)
        return;
    server->draining = true;
    log_event(LEVEL_INFO, "draining", NULL, NULL);
    notify_manager("STOPPING=1");
    drain(server);
}

static void on_tick(evutil_socket_t fd, short what, void *context)
{
    struct server *server = context;
    (void)fd, (void)what;
    connections_shed(server);
    server_update_listener(server);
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

static int prepare(struct server *server, struct error *err)
{
    const struct config *config = server->config;
    size_t count = config->keys.names.count > 0 ? config->keys.names.count : 1;
    TAILQ_INIT(&server->connections);
    server->slots = config->options.concurrency ? config->options.concurrency : process_cores();
    server->events = event_base_new();
    server->http = server->events ? evhttp_new(server->events) : NULL;
    server->tenants = calloc(count, sizeof *server->tenants);
    if (!server->http || !server->tenants || queue_init(server) < 0)
        return error_no_memory(err);
    server->tenant_count = count;
    for (size_t i = 0; i < count; i++)
        tenant_init(&server->tenants[i], server,
                    config->keys.names.count ? config->keys.names.items[i] : "open");
    connections_attach(server);
    return listen_start(server, err);
}

static void loop(struct server *server)
{
    struct timeval tick = clock_timeval(TICK_US);
    struct event *watches[] = {
        event_new(server->events, -1, EV_PERSIST, on_tick, server),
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
    for (size_t i = 0; i < server->tenant_count; i++)
        buffer_free(&server->tenants[i].ready);
    free(server->tenants);
    if (server->queue_wake)
        event_free(server->queue_wake);
    if (server->http)
        evhttp_free(server->http);
    if (server->events)
        event_base_free(server->events);
}

int server_run(const struct config *config, struct error *err)
{
    struct server server = { .config = config, .failure = err };
    err->kind = ERROR_NONE;
    (void)signal(SIGPIPE, SIG_IGN);
    event_set_log_callback(on_library_message);
    if (prepare(&server, err) == 0)
        loop(&server);
    clean_up(&server);
    if (server.serving)
        log_event(LEVEL_INFO, "stopped", NULL, NULL);
    return err->kind == ERROR_NONE ? 0 : -1;
}
