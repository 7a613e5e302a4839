#include "server/connection.h"

#include "base/clock.h"
#include "server/listen.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    /* A client gets one more second to send a body, or to read an answer, for each of these. */
    SLOWEST_BYTES_PER_S = 64 * 1024,
    WRITE_BYTES = 1024 * 1024,
};

#define HEARTBEAT_US (15 * US_PER_S)
#define SHED_AFTER_US US_PER_S

static void set_timer(struct connection *connection, uint64_t span_us)
{
    struct timeval span = clock_timeval(span_us);
    evtimer_add(connection->timer, &span);
}

static uint64_t deadline_us(const struct connection *connection)
{
    size_t bytes =
        connection->phase == PHASE_BODY ? connection->request.received_bytes : connection->reply_charge;
    return connection->phase_since_us + connection->server->config->client_timeout_us +
           bytes * US_PER_S / SLOWEST_BYTES_PER_S;
}

void connection_enter(struct connection *connection, enum phase phase)
{
    connection->phase = phase;
    connection->phase_since_us = clock_now_us();
    set_timer(connection, phase == PHASE_WORK ? HEARTBEAT_US : connection->server->config->client_timeout_us);
}

void connection_set_tenant(struct connection *connection, struct tenant *tenant)
{
    connection->tenant = tenant;
    connection->log.tenant = tenant->name;
    connection->last_used_us = clock_now_us();
    tenant->connection_count++;
}

static void reset_request(struct connection *connection)
{
    if (connection->tenant) {
        connection->tenant->request_bytes -= connection->request_charge;
        connection->tenant->reply_bytes -= connection->reply_charge;
        connection->tenant->connection_count--;
        connection->last_used_us = clock_now_us();
        queue_wake(&connection->server->queue);
    }
    server_request_free(&connection->request);
    server_request_init(&connection->request);
    buffer_free(&connection->extra_headers);
    connection->request_charge = connection->reply_charge = 0;
    connection->tenant = NULL;
    connection->routes = NULL;
    connection->write_problem = problem_write;
    connection->streaming = false;
    connection->log = (struct request_log){ 0 };
}

static void connection_close(struct connection *connection)
{
    struct server *server = connection->server;
    if (connection->phase == PHASE_WORK)
        connection->handlers->abandoned(connection);
    reset_request(connection);
    bufferevent_free(connection->socket);
    if (connection->timer)
        event_free(connection->timer);
    TAILQ_REMOVE(&server->connections, connection, in_server);
    free(connection);
    server->connection_count--;
    listen_update(server);
}

static void on_readable(struct bufferevent *socket, void *context)
{
    struct connection *connection = context;
    struct server_request *request = &connection->request;
    struct evbuffer *input = bufferevent_get_input(socket);
    size_t size = evbuffer_get_length(input), used = 0;
    bool is_reading = connection->phase == PHASE_HEAD || connection->phase == PHASE_BODY;
    if (is_reading) {
        const char *data = (const char *)evbuffer_pullup(input, -1);
        if (request->received_bytes == 0)
            connection->log.started_us = clock_now_us();
        if (data)
            used = server_request_feed(request, data, size);
        else
            request->state = REQUEST_NO_MEMORY;
    }
    evbuffer_drain(input, size);
    /* Pipelining is not supported: what follows a request is dropped, and the connection ends after it. */
    if (used < size)
        request->keep_alive = false;
    if (is_reading)
        connection->handlers->parsed(connection);
}

static void on_written(struct bufferevent *socket, void *context)
{
    struct connection *connection = context;
    bool keep_alive = connection->request.keep_alive;
    if (connection->holder) {
        connection->tenant->reply_bytes -= connection->reply_charge;
        connection->reply_charge = 0;
        queue_wake(&connection->server->queue);
        connection->holder->drained(connection->holder_context);
        return;
    }
    if (connection->phase != PHASE_SEND)
        return;
    reset_request(connection);
    connection_enter(connection, keep_alive ? PHASE_HEAD : PHASE_CLOSING);
    if (!keep_alive)
        shutdown(bufferevent_getfd(socket), SHUT_WR);
    bufferevent_enable(socket, EV_READ); /* libevent stops reading at the end of input */
}

static void on_socket_event(struct bufferevent *socket, short what, void *context)
{
    struct connection *connection = context;
    (void)socket;
    /* A client that has closed only its sending half still gets an answer that is already made. */
    if (connection->phase != PHASE_SEND || what != (BEV_EVENT_READING | BEV_EVENT_EOF))
        connection_close(connection);
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    struct connection *connection = context;
    uint64_t now_us = clock_now_us();
    (void)fd, (void)what;
    if (connection->phase == PHASE_WORK) {
        connection->handlers->heartbeat(connection);
        set_timer(connection, HEARTBEAT_US);
    } else if (now_us < deadline_us(connection)) {
        set_timer(connection, deadline_us(connection) - now_us);
    } else {
        connection->server->metrics.connections_dropped += connection->request.received_bytes > 0;
        connection_close(connection);
    }
}

void connection_start(struct server *server, int fd, const struct connection_handlers *handlers)
{
    struct connection *connection = calloc(1, sizeof *connection);
    struct bufferevent *socket =
        connection ? bufferevent_socket_new(server->events, fd, BEV_OPT_CLOSE_ON_FREE) : NULL;
    if (!socket) {
        free(connection);
        close(fd);
        return;
    }
    *connection = (struct connection){ .server = server,
                                       .handlers = handlers,
                                       .socket = socket,
                                       .timer = evtimer_new(server->events, on_timer, connection),
                                       .last_used_us = clock_now_us() };
    reset_request(connection);
    TAILQ_INSERT_TAIL(&server->connections, connection, in_server);
    server->connection_count++;
    listen_update(server);
    bufferevent_set_max_single_write(socket, WRITE_BYTES);
    bufferevent_setcb(socket, on_readable, on_written, on_socket_event, connection);
    if (connection->timer && bufferevent_enable(socket, EV_READ) == 0)
        connection_enter(connection, PHASE_HEAD);
    else
        connection_close(connection);
}

/* A request that a handler has is never shed: the tenants' shares of the queue already bound those. */
static bool may_be_shed(const struct connection *connection)
{
    const struct server *server = connection->server;
    if (!connection->tenant)
        return true;
    return connection->phase != PHASE_WORK &&
           connection->tenant->connection_count > server->config->max_connections / server->tenant_count;
}

void connections_shed(struct server *server)
{
    if (server->connection_count < server->config->max_connections)
        return;
    uint64_t now_us = clock_now_us();
    for (struct connection *at = TAILQ_FIRST(&server->connections), *next; at; at = next) {
        next = TAILQ_NEXT(at, in_server);
        if (may_be_shed(at) && now_us > at->last_used_us + SHED_AFTER_US) {
            server->metrics.connections_dropped++;
            connection_close(at);
        }
    }
}

bool connections_busy(const struct server *server)
{
    const struct connection *connection;
    TAILQ_FOREACH (connection, &server->connections, in_server)
        if (connection->tenant)
            return true;
    return false;
}

void connections_close(struct server *server)
{
    for (struct connection *at = TAILQ_FIRST(&server->connections), *next; at; at = next) {
        next = TAILQ_NEXT(at, in_server);
        connection_close(at);
    }
}
