/* Each direction of a connection has one chunk under way at most, which bounds what either end must hold. */
#include "untrusted/tunnel.h"

#include "base/cleanup.h"
#include "base/fds.h"

#include <event2/event.h>
#include <string.h>
#include <sys/param.h>
#include <sys/queue.h>
#include <sys/socket.h>

enum {
    CONNECTIONS_MAX = 512,
    UNREAD_MAX_BYTES = 2 * CONNECTIONS_MAX * TUNNEL_FRAME_MAX_BYTES,
};

enum signal {
    SIGNAL_OPEN = 1,
    SIGNAL_DATA, /* answered by TAKEN or REFUSED */
    SIGNAL_TAKEN,
    SIGNAL_REFUSED, /* the reader has gone, which ends that direction */
    SIGNAL_END,     /* the writer has finished, likewise */
};

struct head {
    uint32_t connection, signal;
};

struct connection {
    struct tunnel *tunnel;
    uint32_t id;
    int fd;
    struct event *readable, *writable;
    struct buffer arrived;
    bool awaiting, sending_ended, receiving_ended;
    LIST_ENTRY(connection) entry;
};

struct tunnel {
    struct event_base *events;
    struct link *link;
    uint32_t job, connections_made;
    void (*opened)(void *context, int fd);
    void *context;
    size_t count;
    size_t unread_bytes; /* at most this much of what waits in the link is ours */
    LIST_HEAD(, connection) connections;
};

static void connection_free(struct connection *connection)
{
    LIST_REMOVE(connection, entry);
    connection->tunnel->count--;
    if (connection->readable)
        event_free(connection->readable);
    if (connection->writable)
        event_free(connection->writable);
    close(connection->fd);
    buffer_free(&connection->arrived);
    free(connection);
}

static void free_if_ended(struct connection *connection)
{
    if (connection->sending_ended && connection->receiving_ended)
        connection_free(connection);
}

/* `frame` has room for the head, and then `size` bytes of data. */
static void send_frame(struct connection *connection, enum signal signal, char *frame, size_t size)
{
    struct tunnel *tunnel = connection->tunnel;
    memcpy(frame, &(struct head){ connection->id, signal }, sizeof(struct head));
    size += sizeof(struct head);
    link_put(tunnel->link, tunnel->job, MSG_TUNNEL, frame, size);
    link_flush(tunnel->link);
    size += sizeof(struct frame_header);
    tunnel->unread_bytes = MIN(tunnel->unread_bytes + size, link_queued_bytes(tunnel->link));
}

static void send_signal(struct connection *connection, enum signal signal)
{
    char frame[sizeof(struct head)];
    send_frame(connection, signal, frame, 0);
}

static void on_readable(evutil_socket_t fd, short what, void *context)
{
    struct connection *connection = context;
    char frame[TUNNEL_FRAME_MAX_BYTES];
    (void)what;
    ssize_t got = read(fd, frame + sizeof(struct head), TUNNEL_CHUNK_BYTES);
    if (got < 0 && (errno == EAGAIN || errno == EINTR)) {
        event_add(connection->readable, NULL);
        return;
    }
    connection->awaiting = got > 0;
    connection->sending_ended = got <= 0;
    send_frame(connection, got > 0 ? SIGNAL_DATA : SIGNAL_END, frame, got > 0 ? (size_t)got : 0);
    free_if_ended(connection);
}

static void on_writable(evutil_socket_t fd, short what, void *context)
{
    struct connection *connection = context;
    struct buffer *arrived = &connection->arrived;
    ssize_t sent = 0;
    (void)what;
    while (arrived->size > 0 && (sent = send(fd, arrived->data, arrived->size, MSG_NOSIGNAL)) > 0)
        buffer_drop_front(arrived, (size_t)sent);
    if (sent < 0 && (errno == EAGAIN || errno == EINTR) && event_add(connection->writable, NULL) == 0)
        return;
    connection->receiving_ended = sent <= 0;
    buffer_free(arrived);
    send_signal(connection, sent > 0 ? SIGNAL_TAKEN : SIGNAL_REFUSED);
    free_if_ended(connection);
}

/* Takes `fd`. */
static struct connection *connection_new(struct tunnel *tunnel, int fd)
{
    struct connection *connection = tunnel->count < CONNECTIONS_MAX ? malloc(sizeof *connection) : NULL;
    if (!connection) {
        close(fd);
        return NULL;
    }
    *connection = (struct connection){ .tunnel = tunnel, .id = tunnel->connections_made + 1, .fd = fd };
    connection->readable = event_new(tunnel->events, fd, EV_READ, on_readable, connection);
    connection->writable = event_new(tunnel->events, fd, EV_WRITE, on_writable, connection);
    LIST_INSERT_HEAD(&tunnel->connections, connection, entry);
    tunnel->count++;
    if (!connection->readable || !connection->writable || fd_set_nonblocking(fd) < 0 ||
        event_add(connection->readable, NULL) < 0) {
        connection_free(connection);
        return NULL;
    }
    tunnel->connections_made++;
    return connection;
}

void tunnel_carry(struct tunnel *tunnel, int fd)
{
    struct connection *connection = connection_new(tunnel, fd);
    if (connection)
        send_signal(connection, SIGNAL_OPEN);
}

static bool take_open(struct tunnel *tunnel, uint32_t id)
{
    int ends[2];
    if (!tunnel->opened || id != tunnel->connections_made + 1 ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return false;
    AUTO_CLOSE int far_fd = ends[1];
    if (!connection_new(tunnel, ends[0]))
        return false;
    tunnel->opened(tunnel->context, fd_take(&far_fd));
    return true;
}

static bool take_bytes(struct connection *connection, enum signal signal, const char *data, size_t size)
{
    if (connection->receiving_ended || connection->arrived.size > 0 || (signal == SIGNAL_DATA) != (size > 0))
        return false;
    if (signal == SIGNAL_DATA) {
        buffer_add(&connection->arrived, data, size);
        on_writable(connection->fd, EV_WRITE, connection);
        return true;
    }
    shutdown(connection->fd, SHUT_WR);
    connection->receiving_ended = true;
    free_if_ended(connection);
    return true;
}

static bool take_answer(struct connection *connection, enum signal signal)
{
    if (!connection->awaiting)
        return false;
    connection->awaiting = false;
    if (signal == SIGNAL_TAKEN)
        return event_add(connection->readable, NULL) == 0;
    connection->sending_ended = true;
    free_if_ended(connection);
    return true;
}

bool tunnel_take(struct tunnel *tunnel, const struct frame *frame)
{
    struct connection *connection;
    struct head head;
    size_t size = frame->header.size;
    /* A far end that answers without reading would make the link's queue grow for ever. */
    if (size < sizeof head || size > TUNNEL_FRAME_MAX_BYTES || tunnel->unread_bytes > UNREAD_MAX_BYTES)
        return false;
    memcpy(&head, frame->data, sizeof head);
    if (head.signal == SIGNAL_OPEN)
        return take_open(tunnel, head.connection);
    LIST_FOREACH (connection, &tunnel->connections, entry)
        if (connection->id == head.connection)
            break;
    if (connection && (head.signal == SIGNAL_DATA || head.signal == SIGNAL_END))
        return take_bytes(connection, head.signal, frame->data + sizeof head, size - sizeof head);
    return connection && (head.signal == SIGNAL_TAKEN || head.signal == SIGNAL_REFUSED) &&
           take_answer(connection, head.signal);
}

struct tunnel *tunnel_new(struct event_base *events, struct link *link, uint32_t job,
                          void (*opened)(void *context, int fd), void *context)
{
    struct tunnel *tunnel = malloc(sizeof *tunnel);
    if (tunnel)
        *tunnel = (struct tunnel){
            .events = events, .link = link, .job = job, .opened = opened, .context = context
        };
    return tunnel;
}

void tunnel_free(struct tunnel *tunnel)
{
    for (struct connection *each = tunnel ? LIST_FIRST(&tunnel->connections) : NULL, *next; each;
         each = next) {
        next = LIST_NEXT(each, entry);
        connection_free(each);
    }
    free(tunnel);
}
