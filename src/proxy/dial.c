#include "proxy/dial.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    MAX_ADDRESSES = 8,
    CONNECT_SECONDS = 10
};

struct dial {
    const struct dialer *dialer;
    dial_callback *done; /* NULL after dial_cancel() */
    void *context;
    struct event *wake;
    bool resolving;
    enum dial_outcome failure; /* the outcome if no address connects */
    struct address addresses[MAX_ADDRESSES];
    size_t count;
    size_t tried;
    uint16_t port;
    int fd;
};

static void dial_free(struct dial *dial)
{
    event_free(dial->wake);
    if (dial->fd >= 0)
        close(dial->fd);
    free(dial);
}

static void finish(struct dial *dial, enum dial_outcome outcome)
{
    struct dial ended = *dial;
    dial->fd = -1;
    dial_free(dial);
    ended.done(ended.context, outcome, ended.fd);
}

static int start_connecting(const struct address *address, uint16_t port)
{
    struct sockaddr_storage to;
    socklen_t size = address_to_sockaddr(address, port, &to);
    int fd = socket(to.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    /* The guest's own socket has already batched small writes, so do not delay them again. */
    (void)setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
    if (connect(fd, (struct sockaddr *)&to, size) == 0 || errno == EINPROGRESS)
        return fd;
    close(fd);
    return -1;
}

static bool is_connected(int fd)
{
    int error = 0;
    return getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){ sizeof error }) == 0 && error == 0;
}

static void on_wake(evutil_socket_t fd, short what, void *context)
{
    struct dial *dial = context;
    if ((what & EV_WRITE) && is_connected(fd)) {
        finish(dial, DIAL_CONNECTED);
        return;
    }
    if (dial->fd >= 0)
        close(dial->fd);
    dial->fd = -1;
    while (dial->fd < 0 && dial->tried < dial->count)
        dial->fd = start_connecting(&dial->addresses[dial->tried++], dial->port);
    if (dial->fd < 0) {
        finish(dial, dial->failure);
        return;
    }
    event_assign(dial->wake, dial->dialer->events, dial->fd, EV_WRITE, on_wake, dial);
    event_add(dial->wake, &(struct timeval){ .tv_sec = CONNECT_SECONDS });
}

/* Every address that is connected to passes this check. */
static void add_if_allowed(struct dial *dial, const struct address *address)
{
    if (rules_allow_address(&dial->dialer->rules, address, dial->port) && dial->count < MAX_ADDRESSES)
        dial->addresses[dial->count++] = *address;
    dial->failure = dial->count > 0 ? DIAL_UNREACHABLE : DIAL_FORBIDDEN;
}

static void add_family(struct dial *dial, const struct evutil_addrinfo *answers, int family)
{
    struct address address;
    for (; answers; answers = answers->ai_next)
        if (answers->ai_family == family && address_from_sockaddr(answers->ai_addr, &address))
            add_if_allowed(dial, &address);
}

static void on_resolved(int error, struct evutil_addrinfo *answers, void *context)
{
    (void)error;
    struct dial *dial = context;
    dial->resolving = false;
    /* IPv4 first: where it is missing it fails at once, whereas broken IPv6 tends to hang. */
    add_family(dial, answers, AF_INET);
    add_family(dial, answers, AF_INET6);
    if (answers)
        evutil_freeaddrinfo(answers);
    if (dial->done)
        event_active(dial->wake, EV_TIMEOUT, 0);
    else
        dial_free(dial);
}

/* These names mean loopback and must not be sent to a resolver (RFC 6761). */
static bool is_localhost(const char *name)
{
    const char *dot = strrchr(name, '.');
    return strcmp(dot ? dot + 1 : name, "localhost") == 0;
}

static void resolve(struct dial *dial, const struct endpoint *target)
{
    if (target->is_address) {
        add_if_allowed(dial, &target->address);
    } else if (is_localhost(target->host)) {
        add_if_allowed(dial, &(struct address){ { [10] = 0xff, 0xff, 127, 0, 0, 1 } });
        add_if_allowed(dial, &(struct address){ { [15] = 1 } });
    } else {
        const struct evutil_addrinfo hints = { .ai_socktype = SOCK_STREAM, .ai_protocol = IPPROTO_TCP };
        dial->resolving = true;
        evdns_getaddrinfo(dial->dialer->resolver, target->host, NULL, &hints, on_resolved, dial);
        return;
    }
    event_active(dial->wake, EV_TIMEOUT, 0);
}

struct dial *dial_start(const struct dialer *dialer, const struct endpoint *target, dial_callback *done,
                        void *context)
{
    struct dial *dial = malloc(sizeof *dial);
    if (!dial)
        return NULL;
    *dial = (struct dial){
        .dialer = dialer,
        .done = done,
        .context = context,
        .wake = event_new(dialer->events, -1, 0, on_wake, dial),
        .failure = DIAL_NOT_FOUND,
        .port = target->port,
        .fd = -1,
    };
    if (!dial->wake) {
        free(dial);
        return NULL;
    }
    resolve(dial, target);
    return dial;
}

void dial_cancel(struct dial *dial)
{
    /* A look-up in progress will still call on_resolved(), which then frees the dial. */
    dial->done = NULL;
    if (!dial->resolving)
        dial_free(dial);
}
