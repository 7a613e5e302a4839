#include "server/connection.h"

#include "base/clock.h"
#include "options/quantity.h"
#include "server/head.h"
#include "server/queue.h"
#include "server/reply.h"
#include "server/routes.h"
#include "server/stream.h"
#include "server/task.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <event2/http.h>
#include <stdlib.h>

enum {
    /* Each of these earns a client one more second to send a body or to read an answer. */
    SLOWEST_BYTES_PER_S = 64 * 1024,
    /* A request this small is read even when its tenant holds too much, as it may be one that cancels. */
    SMALL_REQUEST_BYTES = 64 * 1024,
    WRITE_BYTES = 1024 * 1024,
};

#define SHED_AFTER_US US_PER_S

static void set_timer(struct connection *connection, uint64_t span_us)
{
    struct timeval span = clock_timeval(span_us);
    evtimer_add(connection->timer, &span);
}

static uint64_t deadline_us(const struct connection *connection)
{
    size_t bytes = connection->phase == PHASE_BODY ? connection->received_bytes : connection->reply_charge;
    return connection->phase_since_us + connection->server->config->client_timeout_us +
           bytes * US_PER_S / SLOWEST_BYTES_PER_S;
}

static void enter(struct connection *connection, enum phase phase)
{
    connection->phase = phase;
    connection->phase_since_us = clock_now_us();
    set_timer(connection,
              phase == PHASE_WORK ? STREAM_HEARTBEAT_US : connection->server->config->client_timeout_us);
}

static void forget_request(struct connection *connection)
{
    if (connection->tenant) {
        connection->tenant->request_bytes -= connection->request_charge;
        connection->tenant->reply_bytes -= connection->reply_charge;
        connection->tenant->connection_count--;
        connection->keyed_us = clock_now_us();
        queue_wake(connection->server);
    }
    buffer_free(&connection->head);
    connection->head_bytes = connection->received_bytes = 0;
    connection->request_charge = connection->reply_charge = 0;
    connection->tenant = NULL;
    connection->write_problem = problem_write;
    connection->streaming = false;
    connection->trace = (struct trace){ 0 };
}

static void refuse(struct connection *connection, enum problem problem, const char *text)
{
    reply_early(connection, problem, text);
    enter(connection, PHASE_REFUSED);
}

static void refuse_size(struct connection *connection)
{
    char cap[QUANTITY_TEXT_BYTES];
    struct error err;
    quantity_format(OPTION_SIZE, connection->server->config->max_body_bytes, cap);
    error_set(&err, ERROR_OPTION, "the body is over this server's cap of %s (its --max-body)", cap);
    refuse(connection, PROBLEM_BODY_TOO_LARGE, err.text);
}

/* Judges the body by what has come of it, and by what the head has promised. */
static void check_body(struct connection *connection)
{
    struct tenant *tenant = connection->tenant;
    uint64_t bytes = connection->received_bytes - connection->head_bytes;
    bytes = connection->promised_bytes > bytes ? connection->promised_bytes : bytes;
    if (!tenant) {
        if (bytes > 0)
            refuse(connection, PROBLEM_UNAUTHORIZED, ROUTES_NEED_KEY);
        return;
    }
    tenant->request_bytes += connection->received_bytes - connection->request_charge;
    connection->request_charge = connection->received_bytes;
    if (bytes > connection->server->config->max_body_bytes)
        refuse_size(connection);
    else if (bytes > SMALL_REQUEST_BYTES && tenant->request_bytes > tenant_max_bytes(tenant))
        refuse(connection, PROBLEM_OVERLOADED, "this key's requests hold too much memory; try again shortly");
}

static void accept_head(struct connection *connection, struct span head)
{
    struct server *server = connection->server;
    const struct keys *keys = &server->config->keys;
    int index = keys->secrets.count > 0 ? head_find_key(head, keys) : 0;
    if (index >= 0) {
        connection->tenant = &server->tenants[index];
        connection->tenant->connection_count++;
        connection->trace.tenant = connection->tenant->name;
        connection->keyed_us = clock_now_us();
    }
    connection->head_bytes = head.size;
    connection->promised_bytes = head_body_bytes(head);
    routes_foresee(connection, head_path(head));
    enter(connection, PHASE_BODY);
    check_body(connection);
    buffer_free(&connection->head);
}

static void copy_tail(struct evbuffer *input, size_t added, struct buffer *head)
{
    struct evbuffer_ptr start;
    char *room = buffer_reserve(head, added);
    if (room && evbuffer_ptr_set(input, &start, evbuffer_get_length(input) - added, EVBUFFER_PTR_SET) == 0 &&
        evbuffer_copyout_from(input, &start, room, added) == (ssize_t)added)
        buffer_commit(head, added);
    else
        head->failed = true;
}

static void read_head(struct connection *connection, struct evbuffer *input, size_t added)
{
    struct buffer *head = &connection->head;
    size_t lines;
    if (head->size == 0)
        connection->trace.started_us = clock_now_us();
    copy_tail(input, added, head);
    size_t size = head_measure((struct span){ head->data, head->size }, &lines);
    /* Lines are capped too, as evhttp spends a hundred bytes on the shortest. */
    if (head->failed || lines > HEAD_MAX_LINES || (size > 0 ? size : head->size) > HEAD_MAX_BYTES)
        refuse(connection, PROBLEM_HEAD_TOO_LARGE, "the request's head is over 16 KiB or 100 lines");
    else if (size > 0)
        accept_head(connection, (struct span){ head->data, size });
}

/* Sees bytes before evhttp does, and takes away those that evhttp must not keep. */
static void on_input(struct evbuffer *input, const struct evbuffer_cb_info *change, void *context)
{
    struct connection *connection = context;
    if (change->n_added == 0)
        return;
    connection->received_bytes += change->n_added;
    if (connection->phase == PHASE_HEAD)
        read_head(connection, input, change->n_added);
    else if (connection->phase == PHASE_BODY)
        check_body(connection);
    else
        connection->is_last_request = true;
    if (connection->is_last_request || connection->phase == PHASE_REFUSED)
        evbuffer_drain(input, evbuffer_get_length(input));
}

static void release(struct connection *connection)
{
    struct server *server = connection->server;
    forget_request(connection);
    evbuffer_remove_cb(bufferevent_get_input(connection->stream), on_input, connection);
    bufferevent_decref(connection->stream);
    event_free(connection->timer);
    TAILQ_REMOVE(&server->connections, connection, in_server);
    free(connection);
    server->connection_count--;
    server_update_listener(server);
}

static void on_closed(struct evhttp_connection *http, void *context)
{
    struct connection *connection = context;
    (void)http;
    if (connection->task)
        task_abandon(connection->task);
    if (connection->request) {
        trace_end(connection->server, &connection->trace, TRACE_CLIENT_LEFT);
        /* evhttp leaves an unanswered request to us if it was the client that closed. */
        if (!evhttp_request_get_connection(connection->request))
            evhttp_request_free(connection->request);
    }
    release(connection);
}

/* evhttp 2.1 tells of no new connection, but makes it the argument of the stream's callbacks. */
static void adopt(struct connection *connection)
{
    void *http = NULL;
    bufferevent_getcb(connection->stream, NULL, NULL, NULL, &http);
    if (!http) {
        release(connection);
        return;
    }
    connection->http = http;
    evhttp_connection_set_closecb(connection->http, on_closed, connection);
    enter(connection, PHASE_HEAD);
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    struct connection *connection = context;
    uint64_t now_us = clock_now_us();
    (void)fd, (void)what;
    if (!connection->http) {
        adopt(connection);
    } else if (connection->phase == PHASE_WORK) {
        stream_heartbeat(connection);
        set_timer(connection, STREAM_HEARTBEAT_US);
    } else if (now_us < deadline_us(connection)) {
        set_timer(connection, deadline_us(connection) - now_us);
    } else {
        connection->server->metrics.connections_dropped += connection->received_bytes > 0;
        evhttp_connection_free(connection->http);
    }
}

/* If this gives evhttp no stream it makes its own, with no cap on it; so running out of memory is fatal. */
static struct bufferevent *on_accepted(struct event_base *events, void *context)
{
    struct server *server = context;
    struct connection *connection = calloc(1, sizeof *connection);
    if (!connection)
        abort();
    *connection = (struct connection){ .server = server, .write_problem = problem_write };
    connection->keyed_us = clock_now_us();
    connection->stream = bufferevent_socket_new(events, -1, BEV_OPT_CLOSE_ON_FREE);
    connection->timer = evtimer_new(events, on_timer, connection);
    if (!connection->stream || !connection->timer ||
        !evbuffer_add_cb(bufferevent_get_input(connection->stream), on_input, connection))
        abort();
    bufferevent_incref(connection->stream);
    bufferevent_set_max_single_write(connection->stream, WRITE_BYTES);
    event_active(connection->timer, EV_TIMEOUT, 0); /* adopt() runs before the socket is first polled */
    TAILQ_INSERT_TAIL(&server->connections, connection, in_server);
    server->connection_count++;
    server_update_listener(server);
    return connection->stream;
}

/* evhttp reads no body after HEAD or a method that it does not know, and would take one for a request. */
static bool body_was_read(const struct connection *connection)
{
    size_t bytes = evbuffer_get_length(evhttp_request_get_input_buffer(connection->request));
    if (request_header(connection, "Transfer-Encoding"))
        return bytes > 0 && !request_header(connection, "Content-Length");
    return bytes == connection->promised_bytes;
}

/* evhttp stops reading while a handler has the request, and so would not see the client leave. */
static void watch_for_close(struct connection *connection)
{
    bufferevent_data_cb written;
    bufferevent_event_cb failed;
    struct evbuffer *input = bufferevent_get_input(connection->stream);
    /* A head must start in an empty buffer for read_head() to see it, so requests are not pipelined. */
    connection->is_last_request = evbuffer_get_length(input) > 0 || !body_was_read(connection);
    evbuffer_drain(input, evbuffer_get_length(input));
    bufferevent_getcb(connection->stream, NULL, &written, &failed, NULL);
    bufferevent_setcb(connection->stream, NULL, written, failed, connection->http);
    bufferevent_enable(connection->stream, EV_READ);
}

static void on_request(struct evhttp_request *request, void *context)
{
    struct server *server = context;
    struct connection *connection;
    TAILQ_FOREACH (connection, &server->connections, in_server)
        if (connection->http == evhttp_request_get_connection(request))
            break;
    /* The two readings of the head disagree on where it ends, or it has been refused already. */
    if (!connection || connection->phase != PHASE_BODY) {
        evhttp_send_error(request, HTTP_BADREQUEST, NULL);
        return;
    }
    connection->request = request;
    enter(connection, PHASE_WORK);
    watch_for_close(connection);
    routes_dispatch(connection);
}

static void on_sent(struct evhttp_request *request, void *context)
{
    struct connection *connection = context;
    (void)request;
    forget_request(connection);
    enter(connection, connection->is_last_request ? PHASE_REFUSED : PHASE_HEAD);
    if (connection->is_last_request)
        shutdown(bufferevent_getfd(connection->stream), SHUT_WR);
}

void connection_charge_reply(struct connection *connection, size_t bytes)
{
    connection->reply_charge += bytes;
    if (connection->tenant)
        connection->tenant->reply_bytes += bytes;
}

struct evhttp_request *connection_finish(struct connection *connection)
{
    struct evhttp_request *request = connection->request;
    connection->request = NULL;
    enter(connection, PHASE_SEND);
    evhttp_request_set_on_complete_cb(request, on_sent, connection);
    return request;
}

void connections_attach(struct server *server)
{
    evhttp_set_bevcb(server->http, on_accepted, server);
    evhttp_set_gencb(server->http, on_request, server);
    evhttp_set_allowed_methods(server->http, UINT16_MAX); /* so that a wrong one gets our 405, not its 501 */
    evhttp_set_default_content_type(server->http, NULL);
    evhttp_set_max_headers_size(server->http, (ev_ssize_t)HEAD_MAX_BYTES);
}

/* A run in progress is safe: the queue's shares already bound those. */
static bool is_expendable(const struct connection *connection)
{
    const struct server *server = connection->server;
    if (!connection->tenant || connection->phase == PHASE_REFUSED)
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
        if (at->http && is_expendable(at) && now_us > at->keyed_us + SHED_AFTER_US) {
            server->metrics.connections_dropped++;
            evhttp_connection_free(at->http);
        }
    }
}

bool connections_busy(const struct server *server)
{
    const struct connection *connection;
    TAILQ_FOREACH (connection, &server->connections, in_server)
        if (connection->tenant && connection->phase != PHASE_REFUSED)
            return true;
    return false;
}

void connections_close(struct server *server)
{
    for (struct connection *at = TAILQ_FIRST(&server->connections), *next; at; at = next) {
        next = TAILQ_NEXT(at, in_server);
        if (at->http)
            evhttp_connection_free(at->http);
        else
            release(at);
    }
}
