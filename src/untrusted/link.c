#include "untrusted/link.h"

#include "base/cleanup.h"

#include <event2/buffer.h>
#include <event2/event.h>
#include <string.h>
#include <sys/socket.h>

enum {
    CHUNK_BYTES = 64 * 1024,
    /* More than a socket holds, so that a drain sees all that was sent, and yet ends under a flood. */
    DRAIN_READS = 64,
};

struct link {
    int in_fd, out_fd;
    struct event *readable, *writable;
    const struct link_handlers *handlers;
    void *context;
    struct buffer in;
    size_t in_used;           /* bytes of `in` already delivered */
    struct frame_header next; /* valid while `admitted` */
    size_t skip_bytes;
    struct evbuffer *out;
    bool admitted, reading, closed, freed, broken;
};

static void destroy(struct link *link)
{
    if (link->readable)
        event_free(link->readable);
    if (link->writable)
        event_free(link->writable);
    if (link->out)
        evbuffer_free(link->out);
    if (link->out_fd != link->in_fd)
        fd_close(&link->out_fd);
    fd_close(&link->in_fd);
    buffer_free(&link->in);
    free(link);
}

void link_free(struct link *link)
{
    if (link && link->reading)
        link->freed = true;
    else if (link)
        destroy(link);
}

/* Once a frame is lost, the peer must not read later ones as if nothing were missing, so the stream is ended.
 */
static void break_output(struct link *link)
{
    link->broken = true;
    evbuffer_drain(link->out, evbuffer_get_length(link->out));
    event_del(link->writable);
    shutdown(link->out_fd, SHUT_WR);
}

void link_flush(struct link *link)
{
    while (!link->broken && evbuffer_get_length(link->out) > 0) {
        errno = EAGAIN; /* libevent reports a full socket as 0 bytes when it is sending a file */
        if (evbuffer_write(link->out, link->out_fd) > 0 || errno == EINTR)
            continue;
        if (errno == EAGAIN && event_add(link->writable, NULL) == 0)
            return;
        break_output(link);
    }
}

static void put_bytes(struct link *link, const void *data, size_t size)
{
    if (!link->broken && size > 0 && evbuffer_add(link->out, data, size) < 0)
        break_output(link);
}

static void put_head(struct link *link, uint32_t job, enum message type, const char *text, size_t size)
{
    size_t text_size = text ? strlen(text) + 1 : 0;
    struct frame_header header = { .size = (uint32_t)(text_size + size), .job = job, .type = type };
    put_bytes(link, &header, sizeof header);
    put_bytes(link, text, text_size);
}

void link_put_pair(struct link *link, uint32_t job, enum message type, const char *text, const void *data,
                   size_t size)
{
    put_head(link, job, type, text, size);
    put_bytes(link, data, size);
    if (link_queued_bytes(link) >= CHUNK_BYTES && !event_pending(link->writable, EV_WRITE, NULL))
        link_flush(link);
}

void link_put(struct link *link, uint32_t job, enum message type, const void *data, size_t size)
{
    link_put_pair(link, job, type, NULL, data, size);
}

void link_put_file(struct link *link, uint32_t job, enum message type, const char *text, int fd, size_t size)
{
    put_head(link, job, type, text, size);
    if (link->broken || evbuffer_add_file(link->out, fd, 0, (ev_off_t)size) < 0) {
        close(fd);
        break_output(link);
    }
}

int link_send_descriptors(struct link *link, enum message type, const void *data, size_t size,
                          const struct fds *fds)
{
    const struct frame_header header = { .type = type };
    errno = EAGAIN;
    /* A Unix socket takes so few bytes whole, or not at all. */
    if (link_queued_bytes(link) > 0 || fds_send(link->out_fd, &header, sizeof header, NULL) < 0)
        return -1;
    if (fds_send(link->out_fd, data, size, fds) == 0)
        return 0;
    break_output(link);
    errno = EPIPE;
    return -1;
}

size_t link_queued_bytes(const struct link *link)
{
    return evbuffer_get_length(link->out);
}

const char *link_keep(struct link *link, const struct frame *frame, struct buffer *storage)
{
    buffer_free(storage);
    if (frame->header.size < CHUNK_BYTES) {
        buffer_add(storage, frame->data, frame->header.size);
        return storage->data;
    }
    *storage = link->in;
    link->in = (struct buffer){ 0 };
    buffer_add(&link->in, storage->data + link->in_used, storage->size - link->in_used);
    link->in_used = 0;
    return frame->data;
}

static size_t unread(const struct link *link)
{
    return link->in.size - link->in_used;
}

static void admit_next(struct link *link)
{
    memcpy(&link->next, link->in.data + link->in_used, sizeof link->next);
    link->in_used += sizeof link->next;
    enum admission admission =
        link->handlers->admit ? link->handlers->admit(link->context, &link->next) : ADMIT_KEEP;
    if (admission == ADMIT_SKIP)
        link->skip_bytes = link->next.size;
    else if (admission == ADMIT_KEEP && link->next.size <= FRAME_MAX_BYTES)
        link->admitted = true;
    else
        link->closed = true;
}

/* False if it needs more bytes. */
static bool advance(struct link *link)
{
    if (link->skip_bytes > 0) {
        size_t skipped = link->skip_bytes < unread(link) ? link->skip_bytes : unread(link);
        link->in_used += skipped;
        link->skip_bytes -= skipped;
        return link->skip_bytes == 0;
    }
    if (unread(link) < (link->admitted ? link->next.size : sizeof link->next))
        return false;
    if (!link->admitted) {
        admit_next(link);
        return true;
    }
    struct frame frame = { link->next, link->in.data + link->in_used };
    link->in_used += link->next.size;
    link->admitted = false;
    link->handlers->frame(link->context, &frame);
    return true;
}

/* False if nothing more is waiting. */
static bool read_once(struct link *link)
{
    size_t missing = link->admitted ? link->next.size - link->in.size : 0;
    size_t wanted = missing > CHUNK_BYTES ? missing : CHUNK_BYTES;
    char *room = buffer_reserve(&link->in, wanted);
    ssize_t got = room ? read(link->in_fd, room, wanted) : 0;
    if (got <= 0) {
        link->closed = got == 0 || (errno != EAGAIN && errno != EINTR);
        return false;
    }
    buffer_commit(&link->in, (size_t)got);
    while (!link->closed && !link->freed && advance(link))
        continue;
    buffer_drop_front(&link->in, link->in_used);
    link->in_used = 0;
    if (link->in.size == 0 && link->in.capacity > (size_t)4 * CHUNK_BYTES)
        buffer_free(&link->in);
    return true;
}

static void read_some(struct link *link, int max_reads)
{
    if (link->reading || link->closed)
        return;
    link->reading = true;
    while (max_reads-- > 0 && !link->closed && !link->freed && read_once(link))
        continue;
    if (link->closed && !link->freed) {
        event_del(link->readable);
        link->handlers->closed(link->context);
    }
    link->reading = false;
    if (link->freed)
        destroy(link);
}

void link_drain(struct link *link)
{
    read_some(link, DRAIN_READS);
}

static void on_ready(evutil_socket_t fd, short what, void *link)
{
    (void)fd;
    if (what & EV_WRITE)
        link_flush(link);
    else
        read_some(link, 1);
}

struct link *link_new(struct event_base *events, int in_fd, int out_fd, const struct link_handlers *handlers,
                      void *context)
{
    struct link *link = calloc(1, sizeof *link);
    if (!link) {
        close(in_fd);
        if (out_fd != in_fd)
            close(out_fd);
        return NULL;
    }
    *link = (struct link){ .in_fd = in_fd, .out_fd = out_fd, .handlers = handlers, .context = context };
    link->readable = event_new(events, in_fd, EV_READ | EV_PERSIST, on_ready, link);
    link->writable = event_new(events, out_fd, EV_WRITE, on_ready, link);
    link->out = evbuffer_new();
    if (!link->readable || !link->writable || !link->out || fd_set_nonblocking(in_fd) < 0 ||
        (out_fd != in_fd && fd_set_nonblocking(out_fd) < 0) || event_add(link->readable, NULL) < 0) {
        destroy(link);
        return NULL;
    }
    evbuffer_set_flags(link->out, EVBUFFER_FLAG_DRAINS_TO_FD);
    return link;
}
