#include "environment/proxy_port.h"

#include "base/buffer.h"
#include "base/cleanup.h"
#include "untrusted/host_rules.h"

#include <event2/event.h>
#include <netinet/tcp.h>

enum {
    RETRY_US = 100000
};

struct proxy_port {
    struct event *incoming, *retry;
    void (*accepted)(void *context, int fd);
    void *context;
};

int proxy_port_listen_on(int socket_fd)
{
    const struct sockaddr_in at = { .sin_family = AF_INET,
                                    .sin_port = htons(PROXY_PORT_PORT),
                                    .sin_addr = { htonl(INADDR_LOOPBACK) } };
    AUTO_CLOSE int fd = socket_fd;
    if (fd < 0 || setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)) < 0 ||
        bind(fd, (const struct sockaddr *)&at, sizeof at) < 0 || listen(fd, PROXY_PORT_BACKLOG) < 0)
        return -1;
    return fd_take(&fd);
}

int proxy_port_listen(void)
{
    return proxy_port_listen_on(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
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

void proxy_port_variables(const struct strings *allow_hosts, struct strings *variables)
{
    static const char *const names[] = { "http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY" };
    static const char *const loopback[] = { "localhost", "127.0.0.1", "::1" };
    if (allow_hosts->count == 0)
        return;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        strings_addf(variables, "%s=http://127.0.0.1:%d", names[i], PROXY_PORT_PORT);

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
    struct proxy_port *proxy_port = context;
    int fd = accept4(listener_fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd >= 0) {
        proxy_port->accepted(proxy_port->context, fd);
    } else if (errno != EAGAIN && errno != ECONNABORTED) {
        /* Out of descriptors. The connection is still there, so the loop would spin. */
        event_del(proxy_port->incoming);
        event_add(proxy_port->retry, &(struct timeval){ .tv_usec = RETRY_US });
    }
}

static void on_retry(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    event_add(((struct proxy_port *)context)->incoming, NULL);
}

struct proxy_port *proxy_port_new(struct event_base *events, int listener_fd,
                                  void (*accepted)(void *context, int fd), void *context)
{
    struct proxy_port *proxy_port = malloc(sizeof *proxy_port);
    if (!proxy_port)
        return NULL;
    *proxy_port = (struct proxy_port){
        .incoming = event_new(events, listener_fd, EV_READ | EV_PERSIST, on_incoming, proxy_port),
        .retry = evtimer_new(events, on_retry, proxy_port),
        .accepted = accepted,
        .context = context,
    };
    if (proxy_port->incoming && proxy_port->retry && event_add(proxy_port->incoming, NULL) == 0)
        return proxy_port;
    proxy_port_free(proxy_port);
    return NULL;
}

void proxy_port_free(struct proxy_port *proxy_port)
{
    if (!proxy_port)
        return;
    if (proxy_port->incoming)
        event_free(proxy_port->incoming);
    if (proxy_port->retry)
        event_free(proxy_port->retry);
    free(proxy_port);
}
