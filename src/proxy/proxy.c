#include "proxy/proxy.h"

#include "base/cleanup.h"
#include "base/fds.h"

static struct job_traffic *traffic_find(struct proxy *proxy, uint64_t job)
{
    struct job_traffic *traffic;
    LIST_FOREACH (traffic, &proxy->jobs, link)
        if (traffic->job == job)
            return traffic;
    return NULL;
}

static struct job_traffic *traffic_new(struct proxy *proxy, uint64_t job)
{
    struct job_traffic *traffic = malloc(sizeof *traffic);
    if (!traffic)
        return NULL;
    *traffic = (struct job_traffic){
        .dialer = &proxy->dialer,
        .limits = &proxy->limits,
        .supervisor = proxy->supervisor,
        .job = job,
    };
    LIST_INSERT_HEAD(&proxy->jobs, traffic, link);
    return traffic;
}

static void traffic_free(struct job_traffic *traffic)
{
    connection_close_all(traffic);
    LIST_REMOVE(traffic, link);
    free(traffic);
}

static void handle_message(struct proxy *proxy, const struct proxy_message *message, int fd)
{
    struct job_traffic *traffic = traffic_find(proxy, message->job);
    if (fd >= 0) {
        if (traffic || (traffic = traffic_new(proxy, message->job)))
            connection_open(traffic, fd);
        else
            close(fd);
    } else if (traffic && message->kind == PROXY_RENEW) {
        traffic->bytes = 0;
        traffic->opened = 0;
    } else if (traffic && message->kind == PROXY_END) {
        traffic_free(traffic);
    }
}

/* Reads one message at a time, so that closed connections are freed before new ones are counted. */
static void on_supervisor(evutil_socket_t socket, short what, void *context)
{
    (void)what;
    struct proxy *proxy = context;
    struct proxy_message message;
    AUTO_FDS struct fds fds = { 0 };
    if (fds_receive(socket, &message, sizeof message, &fds) == sizeof message)
        handle_message(proxy, &message, fds.count ? fd_take(&fds.fd[0]) : -1);
    else
        event_base_loopbreak(proxy->dialer.events);
}

static void ignore_log(int is_warning, const char *text)
{
    (void)is_warning;
    (void)text;
}

bool proxy_prepare(struct proxy *proxy, const char *resolv_conf, const char *hosts)
{
    proxy->dialer.events = event_base_new();
    if (!proxy->dialer.events || evutil_secure_rng_init() < 0)
        return false;
    /* The resolver would log the names that guests ask for. */
    evdns_set_log_fn(ignore_log);
    struct evdns_base *resolver = evdns_base_new(proxy->dialer.events, 0);
    if (!resolver)
        return false;
    /* No search domains: a listed name means that name. As in libc, a missing file is not an error. */
    (void)evdns_base_resolv_conf_parse(resolver, DNS_OPTION_NAMESERVERS | DNS_OPTION_MISC, resolv_conf);
    (void)evdns_base_load_hosts(resolver, hosts);
    proxy->dialer.resolver = resolver;
    /* Some resolvers do not echo a name's letter case, and their answers would be thrown away. */
    return evdns_base_set_option(resolver, "randomize-case", "0") == 0;
}

bool proxy_serve(struct proxy *proxy)
{
    struct event_base *events = proxy->dialer.events;
    struct event *messages = event_new(events, proxy->supervisor, EV_READ | EV_PERSIST, on_supervisor, proxy);
    if (!messages)
        return false;
    const struct proxy_message ready = { .kind = PROXY_READY };
    bool served = event_add(messages, NULL) == 0 &&
                  fds_send(proxy->supervisor, &ready, sizeof ready, NULL) == 0 &&
                  event_base_dispatch(events) == 0;
    event_free(messages);
    return served;
}
