#include "server/listen.h"

#include "base/cleanup.h"
#include "server/log.h"

#include <inttypes.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <sys/resource.h>

enum {
    BACKLOG = 4096,
    PORT_MAX = 65535,
    SPARE_FDS = 64
};

/* With too low a limit, clients without a key could use up the descriptors that a Sandbox needs to start. */
static int reserve_fds(const struct server *server, struct error *err)
{
    uint64_t needed = server->config->max_connections + server->tenant_count + SPARE_FDS;
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) < 0 || limit.rlim_cur >= needed)
        return 0;
    limit.rlim_cur = needed;
    if (setrlimit(RLIMIT_NOFILE, &limit) == 0)
        return 0;
    return error_set(err, ERROR_OPTION,
                     "the server needs %" PRIu64 " open files; raise `ulimit -n`, or lower --max-connections",
                     needed);
}

static bool is_port(const char *text)
{
    return text[0] != '\0' && text[strspn(text, "0123456789")] == '\0' && strtoul(text, NULL, 10) <= PORT_MAX;
}

/* The host defaults to loopback, so that the server never listens on every interface by accident. */
static int resolve(const char *text, struct addrinfo **found, struct error *err)
{
    const char *colon = strrchr(text, ':');
    const char *port = colon ? colon + 1 : text;
    size_t size = colon ? (size_t)(colon - text) : 0;
    size_t bracket = size >= 2 && text[0] == '[' && text[size - 1] == ']';
    char host[NI_MAXHOST] = "127.0.0.1";
    if (!is_port(port) ||
        (size > 0 && text_format(host, sizeof host, "%.*s", (int)(size - 2 * bracket), text + bracket) < 0))
        return error_set(err, ERROR_OPTION, "--listen: cannot read \"%.80s\"; give HOST:PORT", text);
    int failure = getaddrinfo(host, port, &(struct addrinfo){ .ai_socktype = SOCK_STREAM }, found);
    return failure ? error_set(err, ERROR_OPTION, "--listen: %.80s: %s", host, gai_strerror(failure)) : 0;
}

static int describe(struct server *server, int fd, struct error *err)
{
    struct sockaddr_storage address = { 0 };
    socklen_t size = sizeof address;
    char host[NI_MAXHOST], port[NI_MAXSERV];
    if (getsockname(fd, (struct sockaddr *)&address, &size) < 0 ||
        getnameinfo((struct sockaddr *)&address, size, host, sizeof host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV) != 0)
        return error_errno(err, ERROR_UNAVAILABLE, "cannot read the listening address");
    bool is_v6 = address.ss_family == AF_INET6;
    server->on_loopback =
        text_starts(host, "127.") || text_starts(host, "::ffff:127.") || text_equal(host, "::1");
    text_format(server->url, sizeof server->url, "http://%s%s%s:%s", is_v6 ? "[" : "", host, is_v6 ? "]" : "",
                port);
    return 0;
}

/* The socket stays readable, so without a pause this would spin. The server's next tick resumes it. */
static void on_accept_failed(struct evconnlistener *listener, void *server)
{
    (void)server;
    log_event(LEVEL_WARNING, "accept_failed", "message", strerror(errno));
    evconnlistener_disable(listener);
}

int listen_start(struct server *server, evconnlistener_cb on_accepted, struct error *err)
{
    const unsigned flags =
        LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC | LEV_OPT_REUSEABLE | LEV_OPT_DISABLED;
    struct addrinfo *found = NULL;
    if (reserve_fds(server, err) < 0 || resolve(server->config->listen, &found, err) < 0 || !found)
        return -1;
    struct evconnlistener *listener = evconnlistener_new_bind(
        server->events, on_accepted, server, flags, BACKLOG, found->ai_addr, (int)found->ai_addrlen);
    if (!listener)
        error_errno(err, ERROR_UNAVAILABLE, "cannot listen on %s", server->config->listen);
    freeaddrinfo(found);
    if (!listener)
        return -1;
    server->listener = listener;
    evconnlistener_set_error_cb(listener, on_accept_failed);
    /* Connections inherit it. Without it, each event of a stream would wait for the last one's ACK. */
    setsockopt(evconnlistener_get_fd(listener), IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
    return describe(server, evconnlistener_get_fd(listener), err);
}

void listen_update(struct server *server)
{
    if (server->serving && server->connection_count < server->config->max_connections)
        evconnlistener_enable(server->listener);
    else
        evconnlistener_disable(server->listener);
}
