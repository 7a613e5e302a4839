#include "egress/proxy.h"

#include "base/cleanup.h"
#include "base/fds.h"

static struct account *account_find(struct proxy *proxy, uint64_t job)
{
    struct account *account;
    LIST_FOREACH (account, &proxy->accounts, link)
        if (account->job == job)
            return account;
    return NULL;
}

static struct account *account_new(struct proxy *proxy, uint64_t job)
{
    struct account *account = malloc(sizeof *account);
    if (!account)
        return NULL;
    *account = (struct account){
        .dialer = &proxy->dialer,
        .limits = &proxy->limits,
        .supervisor = proxy->supervisor,
        .job = job,
    };
    LIST_INSERT_HEAD(&proxy->accounts, account, link);
    return account;
}

static void account_free(struct account *account)
{
    connection_close_all(account);
    LIST_REMOVE(account, link);
    free(account);
}

static void obey(struct proxy *proxy, const struct egress_message *message, int fd)
{
    struct account *account = account_find(proxy, message->job);
    if (fd >= 0) {
        if (account || (account = account_new(proxy, message->job)))
            connection_open(account, fd);
        else
            close(fd);
    } else if (account && message->kind == EGRESS_RENEW) {
        account->bytes = 0;
        account->opened = 0;
    } else if (account && message->kind == EGRESS_END) {
        account_free(account);
    }
}

/* One message a turn, so that connections which have closed are counted out before new ones come in. */
static void on_supervisor(evutil_socket_t socket, short what, void *context)
{
    (void)what;
    struct proxy *proxy = context;
    struct egress_message message;
    AUTO_FDS struct fds fds = { 0 };
    if (fds_receive(socket, &message, sizeof message, &fds) == sizeof message)
        obey(proxy, &message, fds.count ? fd_take(&fds.fd[0]) : -1);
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
    struct event *orders = event_new(events, proxy->supervisor, EV_READ | EV_PERSIST, on_supervisor, proxy);
    if (!orders)
        return false;
    const struct egress_message ready = { .kind = EGRESS_READY };
    bool served = event_add(orders, NULL) == 0 &&
                  fds_send(proxy->supervisor, &ready, sizeof ready, NULL) == 0 &&
                  event_base_dispatch(events) == 0;
    event_free(orders);
    return served;
}
