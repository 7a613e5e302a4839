#include "egress/connection.h"

#include "base/fds.h"
#include "egress/http_body.h"
#include "egress/http_request.h"
#include "egress/tls_hello.h"

#include <event2/bufferevent.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    BUFFER_BYTES = 64 * 1024,
    OPENED_PER_RUN = 10000,
    ABANDONED_SECONDS = 30, /* how long a silent server is kept once the guest has hung up */
};

enum phase {
    PHASE_HEAD,
    PHASE_DIAL,
    PHASE_HELLO, /* a tunnel is open, but nothing crosses before its server name is checked */
    PHASE_RELAY,
    PHASE_REFUSED, /* input is read and dropped, or the guest would get a reset in place of the reason */
    PHASE_OVER,
};

struct side {
    struct bufferevent *stream;
    bool ended; /* it will send no more */
    bool shut;  /* it will be sent no more */
};

struct connection {
    LIST_ENTRY(connection) link;
    struct account *account;
    enum phase phase;
    struct side guest;
    struct side server;
    struct endpoint target;
    struct dial *dial;
    bool is_tunnel;
    bool answered; /* the head of a plain request's response has passed */
    struct http_body body;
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
        dial_abandon(connection->dial);
    if (connection->guest.stream)
        bufferevent_free(connection->guest.stream);
    if (connection->server.stream)
        bufferevent_free(connection->server.stream);
    LIST_REMOVE(connection, link);
    connection->account->open--;
    free(connection);
}

/* This waits for the supervisor, so the report is there before the guest can see the refusal and exit. */
static void report(const struct account *account, enum egress_kind kind, const struct endpoint *target)
{
    struct egress_message message = { .job = account->job, .kind = kind };
    if (target)
        endpoint_format(target, message.text);
    (void)fds_send(account->supervisor, &message, sizeof message, NULL);
}

static bool charge(struct account *account, size_t size)
{
    if (size == 0)
        return true;
    account->bytes += size;
    if (account->bytes > account->limits->bytes)
        report(account, EGRESS_BYTE_LIMIT, NULL);
    return account->bytes <= account->limits->bytes;
}

/* The reason is the status phrase, since that is all that clients show of a failed CONNECT. */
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
    report(connection->account, EGRESS_DENIED, &connection->target);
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
        side->shut = true; /* It may have answered without reading the whole body. */
    else
        connection->phase = PHASE_OVER;
    advance(connection);
}

/* With -1, the side only gathers output until it is given a socket. */
static bool side_open(struct connection *connection, struct side *side, int fd)
{
    side->stream = bufferevent_socket_new(connection->account->dialer->events, fd, BEV_OPT_CLOSE_ON_FREE);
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
    if (!connection->is_tunnel)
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

static enum phase start_request(struct connection *connection, const struct http_request *request)
{
    struct account *account = connection->account;
    connection->target = request->target;
    connection->is_tunnel = request->is_tunnel;
    connection->body = http_body_start(request->chunked, request->length);
    if (!rules_allow_request(&account->dialer->rules, &request->target))
        return deny(connection, "it is not in allow_hosts");
    if (!charge(account, request->head_size))
        return refuse(connection, 429, "the network_bytes limit was met");
    if (!side_open(connection, &connection->server, -1) ||
        (!request->is_tunnel && http_request_write(request, output(&connection->server)) < 0))
        return PHASE_OVER;
    evbuffer_drain(input(&connection->guest), request->head_size);
    connection->dial = dial_start(account->dialer, &connection->target, on_dialed, connection);
    return connection->dial ? PHASE_DIAL : PHASE_OVER;
}

static enum phase read_head(struct connection *connection)
{
    struct evbuffer *received = input(&connection->guest);
    struct http_request request;
    enum scan scan = http_request_parse(contents(received), evbuffer_get_length(received), &request);
    if (scan == SCAN_MORE)
        return connection->guest.ended ? PHASE_OVER : PHASE_HEAD;
    return scan == SCAN_BAD ? refuse(connection, 400, request.problem) : start_request(connection, &request);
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
    if (scan == SCAN_DONE && !hello.hides_name &&
        rules_allow_server_name(&connection->target, hello.has_name ? hello.name : NULL, hello.name_size))
        return PHASE_RELAY;

    /* Report the host that the guest was really after, where it named one. */
    struct endpoint wanted = connection->target;
    (void)endpoint_parse(hello.name, hello.name_size, &wanted);
    wanted.port = connection->target.port;
    report(connection->account, EGRESS_DENIED, &wanted);
    evbuffer_add(output(&connection->guest), access_denied_alert, sizeof access_denied_alert);
    return PHASE_REFUSED;
}

static bool carry(struct connection *connection, struct side *from, struct side *to, size_t size)
{
    if (to->shut)
        return evbuffer_drain(input(from), size) == 0;
    return charge(connection->account, size) &&
           evbuffer_remove_buffer(input(from), output(to), size) == (int)size;
}

static bool carry_request(struct connection *connection)
{
    struct evbuffer *received = input(&connection->guest);
    size_t size = evbuffer_get_length(received);
    if (!connection->is_tunnel &&
        http_body_scan(&connection->body, contents(received), size, &size) == SCAN_BAD)
        return false;
    bool carried = carry(connection, &connection->guest, &connection->server, size);
    /* What follows the body would be a second request, for a host that nobody checked. */
    discard(received);
    return carried;
}

/* Some servers close as asked without saying so, and the client would send its next request into that. */
static bool carry_response_heads(struct connection *connection)
{
    static const char closing[] = "Connection: close\r\n";
    struct evbuffer *received = input(&connection->server);
    while (!connection->answered) {
        ev_ssize_t head = evbuffer_search(received, "\n\r\n", 3, NULL).pos;
        ev_ssize_t line = evbuffer_search(received, "\n", 1, NULL).pos;
        const char *status = line < 0 ? NULL : memchr(contents(received), ' ', (size_t)line);
        bool interim = status && status[1] == '1';
        if (line < 0 || (interim && head < 0))
            return evbuffer_get_length(received) < HTTP_HEAD_BYTES;
        size_t size = (size_t)(interim ? head + 3 : line + 1);
        if (!carry(connection, &connection->server, &connection->guest, size))
            return false;
        connection->answered = !interim;
    }
    return evbuffer_add(output(&connection->guest), closing, strlen(closing)) == 0;
}

static bool carry_response(struct connection *connection)
{
    bool raw = connection->is_tunnel || connection->answered;
    if (!raw && !carry_response_heads(connection))
        return false;
    if (!raw && !connection->answered) /* Half a head: wait for the rest. */
        return true;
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
        /* A reset, because a plain close would pass for the end of a complete response. */
        const struct linger reset = { .l_onoff = 1 };
        (void)setsockopt(bufferevent_getfd(guest->stream), SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
        return PHASE_OVER;
    }
    if (guest->ended && !server->shut) {
        const struct timeval patience = { .tv_sec = ABANDONED_SECONDS };
        bufferevent_set_timeouts(server->stream, &patience, &patience);
        shut_when_flushed(server);
    }
    if (server->ended)
        shut_when_flushed(guest);
    return guest->shut && guest->ended && server->shut ? PHASE_OVER : PHASE_RELAY;
}

static enum phase linger(struct connection *connection)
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

/* Every event ends here. Phases only move forward, so one pass takes each as far as it can go. */
static void advance(struct connection *connection)
{
    if (connection->phase == PHASE_HEAD)
        connection->phase = read_head(connection);
    if (connection->phase == PHASE_HELLO)
        connection->phase = read_hello(connection);
    if (connection->phase == PHASE_RELAY)
        connection->phase = relay(connection);
    if (connection->phase == PHASE_REFUSED)
        connection->phase = linger(connection);
    if (connection->phase == PHASE_OVER) {
        connection_free(connection);
        return;
    }
    bool relaying = connection->phase == PHASE_RELAY;
    throttle(&connection->guest, relaying ? &connection->server : NULL);
    if (relaying)
        throttle(&connection->server, &connection->guest);
}

static bool admit(struct account *account, int fd)
{
    static const char answer[] = "HTTP/1.1 429 hutch: the network_connections limit was met\r\n"
                                 "Content-Length: 0\r\nConnection: close\r\n\r\n";
    if (account->open < account->limits->connections && account->opened < OPENED_PER_RUN)
        return true;
    report(account, EGRESS_CONNECTION_LIMIT, NULL);
    (void)send(fd, answer, strlen(answer), MSG_DONTWAIT | MSG_NOSIGNAL);
    return false;
}

void connection_open(struct account *account, int fd)
{
    struct connection *connection = admit(account, fd) ? calloc(1, sizeof *connection) : NULL;
    if (connection)
        connection->account = account;
    if (!connection || evutil_make_socket_nonblocking(fd) < 0 ||
        !side_open(connection, &connection->guest, fd)) {
        free(connection);
        close(fd);
        return;
    }
    LIST_INSERT_HEAD(&account->connections, connection, link);
    account->open++;
    account->opened++;
    advance(connection);
}

void connection_close_all(struct account *account)
{
    struct connection *next;
    for (struct connection *each = LIST_FIRST(&account->connections); each; each = next) {
        next = LIST_NEXT(each, link);
        connection_free(each);
    }
}
