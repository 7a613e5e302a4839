#include "proxy/connection.h"

#include "base/fds.h"
#include "untrusted/http_request.h"
#include "untrusted/http_response.h"
#include "untrusted/tls_hello.h"

#include <event2/bufferevent.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    BUFFER_BYTES = 64 * 1024,
    OPENED_PER_RUN = 10000,
    ABANDONED_SECONDS = 30, /* how long to wait for a silent server after the guest has closed its side */
};

enum phase {
    PHASE_HEAD,  /* reading the request line and headers */
    PHASE_DIAL,  /* resolving the host and connecting to it */
    PHASE_HELLO, /* a tunnel is open, but carries nothing until the TLS server name is checked */
    PHASE_RELAY,
    PHASE_REFUSED, /* input is read and dropped, since closing with unread input would lose our answer */
    PHASE_OVER,
};

struct side {
    struct bufferevent *stream;
    bool ended; /* it has finished sending */
    bool shut;  /* we have finished sending to it, or cannot send */
};

struct connection {
    LIST_ENTRY(connection) link;
    struct job_traffic *traffic;
    enum phase phase;
    struct side guest;
    struct side server;
    struct endpoint target;
    struct dial *dial;
    struct http_request request;
    llhttp_t response;
    bool answered; /* the response's status line has passed, and the rest is carried unread */
};

static void advance(struct connection *connection);

static struct evbuffer *input(const struct side *side)
{
    return bufferevent_get_input(side->stream);
}

static struct evbuffer *output(const struct side *side)
{
    return bufferevent_get_output(side->stream);
}

static const char *contents(struct evbuffer *buffer)
{
    return evbuffer_get_length(buffer) ? (const char *)evbuffer_pullup(buffer, -1) : "";
}

static void discard(struct evbuffer *buffer)
{
    evbuffer_drain(buffer, evbuffer_get_length(buffer));
}

static void connection_free(struct connection *connection)
{
    if (connection->dial)
        dial_cancel(connection->dial);
    if (connection->guest.stream)
        bufferevent_free(connection->guest.stream);
    if (connection->server.stream)
        bufferevent_free(connection->server.stream);
    LIST_REMOVE(connection, link);
    connection->traffic->open--;
    free(connection);
}

/* The send blocks, so the supervisor has the report before the guest can see the refusal and exit. */
static void report(const struct job_traffic *traffic, enum proxy_kind kind, const struct endpoint *target)
{
    struct proxy_message message = { .job = traffic->job, .kind = kind };
    if (target)
        endpoint_format(target, message.text);
    (void)fds_send(traffic->supervisor, &message, sizeof message, NULL);
}

/* Returns false, and tells the supervisor, if these bytes take the job over its network_bytes limit. */
static bool count_bytes(struct job_traffic *traffic, size_t size)
{
    if (size == 0)
        return true;
    traffic->bytes += size;
    if (traffic->bytes > traffic->limits->bytes)
        report(traffic, PROXY_MET_BYTE_LIMIT, NULL);
    return traffic->bytes <= traffic->limits->bytes;
}

/* The reason goes in the status line too, because clients show nothing else of a failed CONNECT. */
static enum phase refuse(struct connection *connection, int status, const char *reason)
{
    char target[ENDPOINT_TEXT_SIZE] = "the request";
    if (connection->target.port)
        endpoint_format(&connection->target, target);
    evbuffer_add_printf(output(&connection->guest),
                        "HTTP/1.1 %d hutch did not carry %s: %s\r\nContent-Type: text/plain\r\n"
                        "Connection: close\r\n\r\nhutch did not carry %s: %s\n",
                        status, target, reason, target, reason);
    return PHASE_REFUSED;
}

static enum phase deny(struct connection *connection, const char *reason)
{
    report(connection->traffic, PROXY_DENIED, &connection->target);
    return refuse(connection, 403, reason);
}

static void on_ready(struct bufferevent *stream, void *context)
{
    (void)stream;
    advance(context);
}

static void on_event(struct bufferevent *stream, short what, void *context)
{
    struct connection *connection = context;
    struct side *side = stream == connection->guest.stream ? &connection->guest : &connection->server;
    if (what & BEV_EVENT_READING)
        side->ended = true;
    else if (side == &connection->server)
        side->shut = true; /* Keep reading: it may have answered early and closed. */
    else
        connection->phase = PHASE_OVER;
    advance(connection);
}

/* If `fd` is -1, output is buffered until the side is given a socket. */
static bool side_open(struct connection *connection, struct side *side, int fd)
{
    side->stream = bufferevent_socket_new(connection->traffic->dialer->events, fd, BEV_OPT_CLOSE_ON_FREE);
    if (!side->stream)
        return false;
    bufferevent_setcb(side->stream, on_ready, on_ready, on_event, connection);
    return fd >= 0 || bufferevent_disable(side->stream, EV_WRITE) == 0;
}

static enum phase connected(struct connection *connection, int fd)
{
    if (bufferevent_setfd(connection->server.stream, fd) < 0 ||
        bufferevent_enable(connection->server.stream, EV_WRITE) < 0)
        return PHASE_OVER;
    if (!connection->request.is_tunnel)
        return PHASE_RELAY;
    evbuffer_add_printf(output(&connection->guest), "HTTP/1.1 200 Connection established\r\n\r\n");
    return PHASE_HELLO;
}

static void on_dialed(void *context, enum dial_outcome outcome, int fd)
{
    struct connection *connection = context;
    connection->dial = NULL;
    if (outcome == DIAL_CONNECTED)
        connection->phase = connected(connection, fd);
    else if (outcome == DIAL_FORBIDDEN)
        connection->phase = deny(connection, "its address is neither public nor in allow_hosts");
    else if (outcome == DIAL_NOT_FOUND)
        connection->phase = refuse(connection, 502, "the name was not found");
    else
        connection->phase = refuse(connection, 502, "the server could not be reached");
    advance(connection);
}

static enum phase start_request(struct connection *connection)
{
    struct job_traffic *traffic = connection->traffic;
    connection->target = connection->request.target;
    if (!rules_allow_request(&traffic->dialer->rules, &connection->target))
        return deny(connection, "it is not in allow_hosts");
    if (!count_bytes(traffic, connection->request.head_size))
        return refuse(connection, 429, "the network_bytes limit was met");
    evbuffer_drain(input(&connection->guest), connection->request.head_size);
    http_response_start(&connection->response);
    connection->dial = dial_start(traffic->dialer, &connection->target, on_dialed, connection);
    return connection->dial ? PHASE_DIAL : PHASE_OVER;
}

/* The head is written to the server's side at once, but that side gets a socket only if every check passes.
 */
static enum phase read_head(struct connection *connection)
{
    struct evbuffer *received = input(&connection->guest);
    if (!connection->server.stream && !side_open(connection, &connection->server, -1))
        return PHASE_OVER;
    enum scan scan = http_request_read_head(&connection->request, contents(received),
                                            evbuffer_get_length(received), output(&connection->server));
    if (scan == SCAN_MORE)
        return connection->guest.ended ? PHASE_OVER : PHASE_HEAD;
    return scan == SCAN_BAD ? refuse(connection, 400, connection->request.problem)
                            : start_request(connection);
}

static enum phase read_hello(struct connection *connection)
{
    static const uint8_t access_denied_alert[] = { 21, 3, 3, 0, 2, 2, 49 };
    struct evbuffer *received = input(&connection->guest);
    struct tls_hello hello = { 0 };
    enum scan scan =
        tls_hello_parse((const uint8_t *)contents(received), evbuffer_get_length(received), &hello);
    if (scan == SCAN_MORE)
        return connection->guest.ended ? PHASE_OVER : PHASE_HELLO;
    if (scan == SCAN_DONE &&
        rules_allow_server_name(&connection->target, hello.has_name ? hello.name : NULL, hello.name_size))
        return PHASE_RELAY;

    /* Report the name in the ClientHello if it has one, since that is the host that was refused. */
    struct endpoint wanted = connection->target;
    (void)endpoint_parse(hello.name, hello.name_size, &wanted);
    wanted.port = connection->target.port;
    report(connection->traffic, PROXY_DENIED, &wanted);
    evbuffer_add(output(&connection->guest), access_denied_alert, sizeof access_denied_alert);
    return PHASE_REFUSED;
}

static bool carry(struct connection *connection, struct side *from, struct side *to, size_t size)
{
    if (to->shut)
        return evbuffer_drain(input(from), size) == 0;
    return count_bytes(connection->traffic, size) &&
           evbuffer_remove_buffer(input(from), output(to), size) == (int)size;
}

static bool carry_request(struct connection *connection)
{
    struct side *server = &connection->server;
    struct evbuffer *received = input(&connection->guest);
    size_t size = evbuffer_get_length(received), queued = evbuffer_get_length(output(server));
    if (connection->request.is_tunnel || server->shut)
        return carry(connection, &connection->guest, server, size);
    enum scan scan = http_request_read_body(&connection->request, contents(received), size);
    discard(received);
    return scan != SCAN_BAD && count_bytes(connection->traffic, evbuffer_get_length(output(server)) - queued);
}

/*
 * Adds "Connection: close" after the status line. Some servers close as asked without saying so, and the
 * client would send its next request on the closed connection. A response that llhttp cannot read passes as
 * it is, for the client to judge.
 */
static bool carry_status_line(struct connection *connection)
{
    struct evbuffer *received = input(&connection->server);
    size_t size = evbuffer_get_length(received);
    enum scan scan = http_response_read_status(&connection->response, contents(received), size, &size);
    connection->answered = scan != SCAN_MORE;
    return carry(connection, &connection->server, &connection->guest, size) &&
           (scan != SCAN_DONE ||
            evbuffer_add_printf(output(&connection->guest), "Connection: close\r\n") > 0);
}

static bool carry_response(struct connection *connection)
{
    if (!connection->request.is_tunnel && !connection->answered && !carry_status_line(connection))
        return false;
    size_t size = evbuffer_get_length(input(&connection->server));
    return carry(connection, &connection->server, &connection->guest, size);
}

static void shut_when_flushed(struct side *side)
{
    if (!side->shut && evbuffer_get_length(output(side)) == 0) {
        shutdown(bufferevent_getfd(side->stream), SHUT_WR);
        side->shut = true;
    }
}

static enum phase relay(struct connection *connection)
{
    struct side *guest = &connection->guest;
    struct side *server = &connection->server;
    if (!carry_request(connection) || !carry_response(connection)) {
        /* Send a reset, because the guest could take a normal close for the end of the response. */
        const struct linger reset = { .l_onoff = 1 };
        (void)setsockopt(bufferevent_getfd(guest->stream), SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
        return PHASE_OVER;
    }
    if (guest->ended && !server->shut) {
        const struct timeval timeout = { .tv_sec = ABANDONED_SECONDS };
        bufferevent_set_timeouts(server->stream, &timeout, &timeout);
        shut_when_flushed(server);
    }
    if (server->ended)
        shut_when_flushed(guest);
    return guest->shut && guest->ended && server->shut ? PHASE_OVER : PHASE_RELAY;
}

static enum phase finish_refusal(struct connection *connection)
{
    discard(input(&connection->guest));
    shut_when_flushed(&connection->guest);
    return connection->guest.shut && connection->guest.ended ? PHASE_OVER : PHASE_REFUSED;
}

/* A side is read only while there is room, so a slow reader slows the writer and memory stays bounded. */
static void throttle(const struct side *from, const struct side *to)
{
    size_t waiting =
        evbuffer_get_length(input(from)) + (to && !to->shut ? evbuffer_get_length(output(to)) : 0);
    if (!from->ended && waiting < BUFFER_BYTES)
        bufferevent_enable(from->stream, EV_READ);
    else
        bufferevent_disable(from->stream, EV_READ);
}

/* Called after every event. A connection never returns to an earlier phase, so one pass is enough. */
static void advance(struct connection *connection)
{
    if (connection->phase == PHASE_HEAD)
        connection->phase = read_head(connection);
    if (connection->phase == PHASE_HELLO)
        connection->phase = read_hello(connection);
    if (connection->phase == PHASE_RELAY)
        connection->phase = relay(connection);
    if (connection->phase == PHASE_REFUSED)
        connection->phase = finish_refusal(connection);
    if (connection->phase == PHASE_OVER) {
        connection_free(connection);
        return;
    }
    bool relaying = connection->phase == PHASE_RELAY;
    throttle(&connection->guest, relaying ? &connection->server : NULL);
    if (relaying)
        throttle(&connection->server, &connection->guest);
}

static bool admit(struct job_traffic *traffic, int fd)
{
    static const char answer[] = "HTTP/1.1 429 hutch: the network_connections limit was met\r\n"
                                 "Content-Length: 0\r\nConnection: close\r\n\r\n";
    if (traffic->open < traffic->limits->connections && traffic->opened < OPENED_PER_RUN)
        return true;
    report(traffic, PROXY_MET_CONNECTION_LIMIT, NULL);
    (void)send(fd, answer, strlen(answer), MSG_DONTWAIT | MSG_NOSIGNAL);
    return false;
}

void connection_open(struct job_traffic *traffic, int fd)
{
    struct connection *connection = admit(traffic, fd) ? calloc(1, sizeof *connection) : NULL;
    if (connection)
        connection->traffic = traffic;
    if (!connection || evutil_make_socket_nonblocking(fd) < 0 ||
        !side_open(connection, &connection->guest, fd)) {
        free(connection);
        close(fd);
        return;
    }
    LIST_INSERT_HEAD(&traffic->connections, connection, link);
    traffic->open++;
    traffic->opened++;
    advance(connection);
}

void connection_close_all(struct job_traffic *traffic)
{
    struct connection *next;
    for (struct connection *each = LIST_FIRST(&traffic->connections); each; each = next) {
        next = LIST_NEXT(each, link);
        connection_free(each);
    }
}
