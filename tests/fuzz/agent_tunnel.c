/* The frames with which a tier's kernel carries connections to the proxy, cut from the input by length bytes.
 */
#include "fuzz.h"

#include "base/fds.h"
#include "untrusted/tunnel.h"

#include <event2/event.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

static void on_opened(void *context, int fd)
{
    struct fds *opened = context;
    if (opened->count < FDS_MAX)
        fds_add(opened, fd);
    else
        close(fd);
}

static void feed(struct tunnel *tunnel, struct event_base *events, const uint8_t *data, size_t size)
{
    for (size_t at = 0; at < size && data[at] < size - at; at += data[at] + 1U) {
        const struct frame frame = { { data[at], 1, MSG_TUNNEL }, (const char *)data + at + 1 };
        if (!tunnel_take(tunnel, &frame))
            return;
        event_base_loop(events, EVLOOP_NONBLOCK | EVLOOP_ONCE);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct link_handlers never_called = { 0 };
    AUTO_FDS struct fds opened = { 0 };
    struct event_base *events = event_base_new();
    int ends[2];
    int made = socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    assert(events && made == 0);
    (void)signal(SIGPIPE, SIG_IGN);
    struct link *link = link_new(events, ends[0], ends[0], &never_called, NULL);
    struct tunnel *tunnel = tunnel_new(events, link, 1, on_opened, &opened);
    feed(tunnel, events, data, size);
    tunnel_free(tunnel);
    link_free(link);
    close(ends[1]);
    event_base_free(events);
    return 0;
}
