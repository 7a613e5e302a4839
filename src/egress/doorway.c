#include "egress/doorway.h"

#include "base/buffer.h"
#include "base/cleanup.h"
#include "egress/rules.h"

#include <event2/event.h>
#include <netinet/tcp.h>

/* Below the ports that the kernel hands out, and no well-known server's, so that a guest's own do not clash.
 */
enum {
    DOORWAY_PORT = 28080,
    BACKLOG = 512,
    RETRY_US = 100000
};

struct doorway {
    struct event *incoming, *retry;
    void (*accepted)(void *context, int fd);
    void *context;
};

int doorway_listen_on(int socket_fd)
{
    const struct sockaddr_in at = { .sin_family = AF_INET,
                                    .sin_port = htons(DOORWAY_PORT),
                                    .sin_addr = { htonl(INADDR_LOOPBACK) } };
    AUTO_CLOSE int fd = socket_fd;
    if (fd < 0 || setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)) < 0 ||
        bind(fd, (const struct sockaddr *)&at, sizeof at) < 0 || listen(fd, BACKLOG) < 0)
        return -1;
    return fd_take(&fd);
}

int doorway_listen(void)
{
    return doorway_listen_on(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

/* Clients take an entry of no_proxy for the names beneath it too. */
static bool is_listed(const struct strings *allow_hosts, const char *host)
{
    for (size_t i = 0; i < allow_hosts->count; i++) {
        struct rule rule;
        if (rule_parse(allow_hosts->items[i], &rule))
            continue;
        const char *dot = strrchr(rule.endpoint.host, '.');
        if (text_equal(rule.endpoint.host, host) || (dot && text_equal(dot + 1, host)))
            return true;
    }
    return false;
}

void doorway_variables(const struct strings *allow_hosts, struct strings *variables)
{
    static const char *const names[] = { "http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY" };
    static const char *const loopback[] = { "localhost", "127.0.0.1", "::1" };
    if (allow_hosts->count == 0)
        return;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        strings_addf(variables, "%s=http://127.0.0.1:%d", names[i], DOORWAY_PORT);

    /* Loopback means the guest's own, unless the list names the host's. */
    AUTO_BUFFER struct buffer own = { 0 };
    for (size_t i = 0; i < COUNT_OF(loopback); i++)
        if (!is_listed(allow_hosts, loopback[i]))
            buffer_printf(&own, "%s%s", own.size ? "," : "", loopback[i]);
    strings_addf(variables, "no_proxy=%s", buffer_text(&own));
    strings_addf(variables, "NO_PROXY=%s", buffer_text(&own));
}

static void on_incoming(evutil_socket_t listener_fd, short what, void *context)
{
    (void)what;
    struct doorway *doorway = context;
    int fd = accept4(listener_fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd >= 0) {
        doorway->accepted(doorway->context, fd);
    } else if (errno != EAGAIN && errno != ECONNABORTED) {
        /* Out of descriptors. The connection is still there, so the loop would spin. */
        event_del(doorway->incoming);
        event_add(doorway->retry, &(struct timeval){ .tv_usec = RETRY_US });
    }
}

static void on_retry(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    event_add(((struct doorway *)context)->incoming, NULL);
}

struct doorway *doorway_new(struct event_base *events, int listener_fd,
                            void (*accepted)(void *context, int fd), void *context)
{
    struct doorway *doorway = malloc(sizeof *doorway);
    if (!doorway)
        return NULL;
    *doorway = (struct doorway){
        .incoming = event_new(events, listener_fd, EV_READ | EV_PERSIST, on_incoming, doorway),
        .retry = evtimer_new(events, on_retry, doorway),
        .accepted = accepted,
        .context = context,
    };
    if (doorway->incoming && doorway->retry && event_add(doorway->incoming, NULL) == 0)
        return doorway;
    doorway_free(doorway);
    return NULL;
}

void doorway_free(struct doorway *doorway)
{
    if (!doorway)
        return;
    if (doorway->incoming)
        event_free(doorway->incoming);
    if (doorway->retry)
        event_free(doorway->retry);
    free(doorway);
}
