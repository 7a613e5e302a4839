#include "supervisor/proxy_link.h"

#include "base/cleanup.h"
#include "protocol/commands.h"
#include "protocol/proxy_message.h"

#include <event2/event.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/queue.h>

enum {
    START_TIMEOUT_MS = 60000,
    DENIED_MAX = 100,
    WAITING_MAX = 512,      /* connections of one job that the proxy has not taken yet */
    REPORTS_AT_ONCE = 4096, /* more than the socket holds, yet a bound if the proxy never stops */
};

struct outgoing {
    TAILQ_ENTRY(outgoing) link;
    struct proxy_message message;
    int fd;
};

struct proxy_job {
    LIST_ENTRY(proxy_job) link;
    struct proxy_link *proxy;
    uint64_t id;
    unsigned waiting;
    bool in_use; /* it has connected since it was last settled */
    struct proxy_report report;
};

struct proxy_link {
    struct event_base *events;
    struct spawner_link *spawner;
    pid_t pid;
    int fd; /* -1 while there is no proxy */
    struct event *readable, *writable;
    TAILQ_HEAD(, outgoing) outbox;
    LIST_HEAD(, proxy_job) jobs;
    uint64_t jobs_made;
};

static struct proxy_job *find_job(const struct proxy_link *proxy, uint64_t id)
{
    struct proxy_job *job;
    LIST_FOREACH (job, &proxy->jobs, link)
        if (job->id == id)
            break;
    return job;
}

static void outgoing_free(struct proxy_link *proxy, struct outgoing *outgoing)
{
    struct proxy_job *job = outgoing->fd >= 0 ? find_job(proxy, outgoing->message.job) : NULL;
    if (job)
        job->waiting--;
    TAILQ_REMOVE(&proxy->outbox, outgoing, link);
    fd_close(&outgoing->fd);
    free(outgoing);
}

/* The next connection starts a new proxy. */
static void stop_proxy(struct proxy_link *proxy)
{
    struct proxy_job *job;
    LIST_FOREACH (job, &proxy->jobs, link)
        job->report.lost |= job->in_use;
    for (struct outgoing *outgoing = TAILQ_FIRST(&proxy->outbox), *next; outgoing; outgoing = next) {
        next = TAILQ_NEXT(outgoing, link);
        outgoing_free(proxy, outgoing);
    }
    event_del(proxy->readable);
    event_del(proxy->writable);
    fd_close(&proxy->fd);
    spawner_reap(proxy->spawner, proxy->pid);
    proxy->pid = 0;
}

/* Returns as recv() does. A proxy that a guest has taken over can lie here, but do no more. */
static ssize_t receive(const struct proxy_link *proxy, struct proxy_message *message)
{
    *message = (struct proxy_message){ 0 };
    ssize_t size = TEMP_FAILURE_RETRY(recv(proxy->fd, message, sizeof *message, MSG_DONTWAIT));
    message->text[sizeof message->text - 1] = '\0';
    return size;
}

static void add_to_report(struct proxy_report *report, const struct proxy_message *message)
{
    report->met_connections |= message->kind == PROXY_MET_CONNECTION_LIMIT;
    report->met_bytes |= message->kind == PROXY_MET_BYTE_LIMIT;
    if (message->kind == PROXY_DENIED && report->denied.count < DENIED_MAX &&
        !strings_has(&report->denied, message->text))
        strings_add(&report->denied, message->text);
}

static void take_reports(struct proxy_link *proxy)
{
    for (int i = 0; i < REPORTS_AT_ONCE && proxy->fd >= 0; i++) {
        struct proxy_message message;
        ssize_t size = receive(proxy, &message);
        if (size < 0 && errno == EAGAIN)
            return;
        struct proxy_job *job = find_job(proxy, message.job);
        if (size != sizeof message)
            stop_proxy(proxy);
        else if (job)
            add_to_report(&job->report, &message);
    }
}

static void send_outbox(struct proxy_link *proxy)
{
    for (struct outgoing *outgoing = TAILQ_FIRST(&proxy->outbox), *next; outgoing; outgoing = next) {
        const struct fds attached = { { outgoing->fd }, outgoing->fd >= 0 };
        if (fds_send(proxy->fd, &outgoing->message, sizeof outgoing->message, &attached) < 0 &&
            errno == EAGAIN) {
            event_add(proxy->writable, NULL);
            return;
        }
        next = TAILQ_NEXT(outgoing, link);
        outgoing_free(proxy, outgoing);
    }
}

static void on_socket(evutil_socket_t fd, short what, void *proxy)
{
    (void)fd;
    if (what & EV_READ)
        take_reports(proxy);
    else
        send_outbox(proxy);
}

static void tell_proxy(struct proxy_job *job, enum proxy_kind kind, int fd)
{
    struct proxy_link *proxy = job->proxy;
    struct outgoing *outgoing = proxy->fd >= 0 ? calloc(1, sizeof *outgoing) : NULL;
    if (!outgoing) {
        job->report.lost |= fd >= 0;
        fd_close(&fd);
        return;
    }
    outgoing->message.job = job->id;
    outgoing->message.kind = kind;
    outgoing->fd = fd;
    job->waiting += fd >= 0;
    TAILQ_INSERT_TAIL(&proxy->outbox, outgoing, link);
    send_outbox(proxy);
}

void proxy_link_describe(const struct options *options, bool has_namespaces, struct buffer *spawner_setup)
{
    AUTO_STRINGS struct strings command = { 0 };
    strings_add(&command, "hutch");
    strings_add(&command, has_namespaces ? PROXY_COMMAND : PLAIN_PROXY_COMMAND);
    strings_add(&command, "/etc/resolv.conf");
    strings_add(&command, "/etc/hosts");
    strings_addf(&command, "%" PRIu64, options->network_connections);
    strings_addf(&command, "%" PRIu64, options->network_bytes);
    strings_extend(&command, &options->allow_hosts);
    record_add_texts(spawner_setup, "proxy_arg", &command);
    spawner_setup->failed |= command.failed;
}

static int spawn_proxy(struct proxy_link *proxy, struct error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, ERROR_SANDBOX, "cannot start the network proxy");
    AUTO_FDS struct fds its_end = { { ends[1] }, 1 };
    proxy->fd = ends[0];
    proxy->pid = spawner_spawn(proxy->spawner, &(struct spawn_request){ SPAWN_PROXY }, &its_end, NULL, err);
    return proxy->pid < 0 ? -1 : 0;
}

static int await_proxy(struct proxy_link *proxy, struct error *err)
{
    struct proxy_message message;
    TEMP_FAILURE_RETRY(poll(&(struct pollfd){ proxy->fd, POLLIN, 0 }, 1, START_TIMEOUT_MS));
    if (receive(proxy, &message) != sizeof message)
        return error_set(err, ERROR_SANDBOX, "the network proxy did not start");
    if (message.kind != PROXY_READY)
        return error_set(err, ERROR_UNAVAILABLE, "the network proxy did not start: %s", message.text);
    event_assign(proxy->readable, proxy->events, proxy->fd, EV_READ | EV_PERSIST, on_socket, proxy);
    event_assign(proxy->writable, proxy->events, proxy->fd, EV_WRITE, on_socket, proxy);
    if (fd_set_nonblocking(proxy->fd) < 0 || event_add(proxy->readable, NULL) < 0)
        return error_errno(err, ERROR_SANDBOX, "cannot listen to the network proxy");
    return 0;
}

static int start_proxy(struct proxy_link *proxy, struct error *err)
{
    if (spawn_proxy(proxy, err) == 0 && await_proxy(proxy, err) == 0)
        return 0;
    stop_proxy(proxy);
    return -1;
}

struct proxy_link *proxy_link_new(struct event_base *events, struct spawner_link *spawner, struct error *err)
{
    struct proxy_link *proxy = malloc(sizeof *proxy);
    error_no_memory(err);
    if (!proxy)
        return NULL;
    *proxy = (struct proxy_link){ .events = events,
                                  .spawner = spawner,
                                  .fd = -1,
                                  .readable = event_new(events, -1, 0, on_socket, proxy),
                                  .writable = event_new(events, -1, 0, on_socket, proxy) };
    TAILQ_INIT(&proxy->outbox);
    if (proxy->readable && proxy->writable && start_proxy(proxy, err) == 0)
        return proxy;
    proxy_link_free(proxy);
    return NULL;
}

void proxy_link_free(struct proxy_link *proxy)
{
    if (!proxy)
        return;
    if (proxy->fd >= 0)
        stop_proxy(proxy);
    if (proxy->readable)
        event_free(proxy->readable);
    if (proxy->writable)
        event_free(proxy->writable);
    free(proxy);
}

struct proxy_job *proxy_job_new(struct proxy_link *proxy)
{
    struct proxy_job *job = malloc(sizeof *job);
    if (!job)
        return NULL;
    *job = (struct proxy_job){ .proxy = proxy, .id = ++proxy->jobs_made };
    LIST_INSERT_HEAD(&proxy->jobs, job, link);
    return job;
}

void proxy_job_connect(struct proxy_job *job, int fd)
{
    struct error err;
    if (job->waiting >= WAITING_MAX) {
        job->report.met_connections = true;
        close(fd);
        return;
    }
    take_reports(job->proxy); /* which finds out if the proxy has died */
    if (job->proxy->fd < 0)
        start_proxy(job->proxy, &err); /* a failure shows as `lost` */
    job->in_use = true;
    tell_proxy(job, PROXY_CONNECTION, fd);
}

struct proxy_report proxy_job_settle(struct proxy_job *job)
{
    take_reports(job->proxy);
    tell_proxy(job, PROXY_RENEW, -1);
    struct proxy_report report = job->report;
    job->report = (struct proxy_report){ 0 };
    job->in_use = false;
    return report;
}

void proxy_job_free(struct proxy_job *job)
{
    if (!job)
        return;
    tell_proxy(job, PROXY_END, -1);
    LIST_REMOVE(job, link);
    strings_free(&job->report.denied);
    free(job);
}
