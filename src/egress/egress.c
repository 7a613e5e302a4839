#include "egress/egress.h"

#include "base/cleanup.h"
#include "base/process.h"
#include "egress/message.h"
#include "egress/proxy_main.h"

#include <event2/event.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <sys/queue.h>
#include <sys/wait.h>

enum {
    START_TIMEOUT_MS = 60000,
    DENIED_MAX = 100,
    WAITING_MAX = 512,      /* connections of one job that the proxy has not taken yet */
    REPORTS_AT_ONCE = 4096, /* more than the socket holds, yet a bound if the proxy never stops */
};

struct order {
    TAILQ_ENTRY(order) link;
    struct egress_message message;
    int fd;
};

struct egress_job {
    LIST_ENTRY(egress_job) link;
    struct egress *egress;
    uint64_t id;
    unsigned waiting;
    bool in_use; /* it has connected since it was last settled */
    struct egress_report report;
};

struct egress {
    struct event_base *events;
    const struct options *options;
    pid_t pid;
    int fd; /* -1 while there is no proxy */
    struct event *readable, *writable;
    TAILQ_HEAD(, order) orders;
    LIST_HEAD(, egress_job) jobs;
    uint64_t jobs_made;
};

static struct egress_job *find_job(const struct egress *egress, uint64_t id)
{
    struct egress_job *job;
    LIST_FOREACH (job, &egress->jobs, link)
        if (job->id == id)
            break;
    return job;
}

static void order_free(struct egress *egress, struct order *order)
{
    struct egress_job *job = order->fd >= 0 ? find_job(egress, order->message.job) : NULL;
    if (job)
        job->waiting--;
    TAILQ_REMOVE(&egress->orders, order, link);
    fd_close(&order->fd);
    free(order);
}

/* The next connection starts a new proxy. */
static void stop_proxy(struct egress *egress)
{
    struct egress_job *job;
    LIST_FOREACH (job, &egress->jobs, link)
        job->report.lost |= job->in_use;
    for (struct order *order = TAILQ_FIRST(&egress->orders), *next; order; order = next) {
        next = TAILQ_NEXT(order, link);
        order_free(egress, order);
    }
    event_del(egress->readable);
    event_del(egress->writable);
    fd_close(&egress->fd);
    if (egress->pid > 0 && kill(egress->pid, SIGKILL) == 0)
        TEMP_FAILURE_RETRY(waitpid(egress->pid, NULL, 0));
    egress->pid = 0;
}

/* Returns as recv() does. A proxy that a guest has taken over can lie here, but do no more. */
static ssize_t receive(const struct egress *egress, struct egress_message *message)
{
    *message = (struct egress_message){ 0 };
    ssize_t size = TEMP_FAILURE_RETRY(recv(egress->fd, message, sizeof *message, MSG_DONTWAIT));
    message->text[sizeof message->text - 1] = '\0';
    return size;
}

static void note(struct egress_report *report, const struct egress_message *message)
{
    report->met_connections |= message->kind == EGRESS_CONNECTION_LIMIT;
    report->met_bytes |= message->kind == EGRESS_BYTE_LIMIT;
    if (message->kind == EGRESS_DENIED && report->denied.count < DENIED_MAX &&
        !strings_has(&report->denied, message->text))
        strings_add(&report->denied, message->text);
}

static void take_reports(struct egress *egress)
{
    for (int i = 0; i < REPORTS_AT_ONCE && egress->fd >= 0; i++) {
        struct egress_message message;
        ssize_t size = receive(egress, &message);
        if (size < 0 && errno == EAGAIN)
            return;
        struct egress_job *job = find_job(egress, message.job);
        if (size != sizeof message)
            stop_proxy(egress);
        else if (job)
            note(&job->report, &message);
    }
}

static void send_orders(struct egress *egress)
{
    for (struct order *order = TAILQ_FIRST(&egress->orders), *next; order; order = next) {
        const struct fds attached = { { order->fd }, order->fd >= 0 };
        if (fds_send(egress->fd, &order->message, sizeof order->message, &attached) < 0 && errno == EAGAIN) {
            event_add(egress->writable, NULL);
            return;
        }
        next = TAILQ_NEXT(order, link);
        order_free(egress, order);
    }
}

static void on_socket(evutil_socket_t fd, short what, void *egress)
{
    (void)fd;
    if (what & EV_READ)
        take_reports(egress);
    else
        send_orders(egress);
}

static void tell_proxy(struct egress_job *job, enum egress_kind kind, int fd)
{
    struct egress *egress = job->egress;
    struct order *order = egress->fd >= 0 ? calloc(1, sizeof *order) : NULL;
    if (!order) {
        job->report.lost |= fd >= 0;
        fd_close(&fd);
        return;
    }
    order->message.job = job->id;
    order->message.kind = kind;
    order->fd = fd;
    job->waiting += fd >= 0;
    TAILQ_INSERT_TAIL(&egress->orders, order, link);
    send_orders(egress);
}

static int spawn_proxy(struct egress *egress, struct error *err)
{
    AUTO_STRINGS struct strings command = { 0 };
    int ends[2];
    strings_add(&command, "hutch");
    strings_add(&command, PROXY_COMMAND);
    strings_add(&command, "/etc/resolv.conf");
    strings_add(&command, "/etc/hosts");
    strings_addf(&command, "%" PRIu64, egress->options->network_connections);
    strings_addf(&command, "%" PRIu64, egress->options->network_bytes);
    strings_extend(&command, &egress->options->allow_hosts);
    if (command.failed || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, ERROR_SANDBOX, "cannot start the network proxy");
    AUTO_CLOSE int its_end = ends[1];
    egress->fd = ends[0];
    egress->pid = process_spawn(PROCESS_SELF, command.items, (char *[]){ NULL },
                                &(struct fds){ { its_end, -1, -1 }, 3 }, err);
    return egress->pid < 0 ? -1 : 0;
}

static int await_proxy(struct egress *egress, struct error *err)
{
    struct egress_message message;
    TEMP_FAILURE_RETRY(poll(&(struct pollfd){ egress->fd, POLLIN, 0 }, 1, START_TIMEOUT_MS));
    if (receive(egress, &message) != sizeof message)
        return error_set(err, ERROR_SANDBOX, "the network proxy did not start");
    if (message.kind != EGRESS_READY)
        return error_set(err, ERROR_UNAVAILABLE, "the network proxy did not start: %s", message.text);
    event_assign(egress->readable, egress->events, egress->fd, EV_READ | EV_PERSIST, on_socket, egress);
    event_assign(egress->writable, egress->events, egress->fd, EV_WRITE, on_socket, egress);
    if (fd_set_nonblocking(egress->fd) < 0 || event_add(egress->readable, NULL) < 0)
        return error_errno(err, ERROR_SANDBOX, "cannot listen to the network proxy");
    return 0;
}

static int start_proxy(struct egress *egress, struct error *err)
{
    if (spawn_proxy(egress, err) == 0 && await_proxy(egress, err) == 0)
        return 0;
    stop_proxy(egress);
    return -1;
}

struct egress *egress_new(struct event_base *events, const struct options *options, struct error *err)
{
    struct egress *egress = malloc(sizeof *egress);
    error_no_memory(err);
    if (!egress)
        return NULL;
    *egress = (struct egress){ .events = events,
                               .options = options,
                               .fd = -1,
                               .readable = event_new(events, -1, 0, on_socket, egress),
                               .writable = event_new(events, -1, 0, on_socket, egress) };
    TAILQ_INIT(&egress->orders);
    if (egress->readable && egress->writable && start_proxy(egress, err) == 0)
        return egress;
    egress_free(egress);
    return NULL;
}

void egress_free(struct egress *egress)
{
    if (!egress)
        return;
    if (egress->fd >= 0)
        stop_proxy(egress);
    if (egress->readable)
        event_free(egress->readable);
    if (egress->writable)
        event_free(egress->writable);
    free(egress);
}

struct egress_job *egress_job_new(struct egress *egress)
{
    struct egress_job *job = malloc(sizeof *job);
    if (!job)
        return NULL;
    *job = (struct egress_job){ .egress = egress, .id = ++egress->jobs_made };
    LIST_INSERT_HEAD(&egress->jobs, job, link);
    return job;
}

void egress_job_connect(struct egress_job *job, int fd)
{
    struct error err;
    if (job->waiting >= WAITING_MAX) {
        job->report.met_connections = true;
        close(fd);
        return;
    }
    take_reports(job->egress); /* which finds out if the proxy has died */
    if (job->egress->fd < 0)
        start_proxy(job->egress, &err); /* a failure shows as `lost` */
    job->in_use = true;
    tell_proxy(job, EGRESS_CONNECTION, fd);
}

struct egress_report egress_job_settle(struct egress_job *job)
{
    take_reports(job->egress);
    tell_proxy(job, EGRESS_RENEW, -1);
    struct egress_report report = job->report;
    job->report = (struct egress_report){ 0 };
    job->in_use = false;
    return report;
}

void egress_job_free(struct egress_job *job)
{
    if (!job)
        return;
    tell_proxy(job, EGRESS_END, -1);
    LIST_REMOVE(job, link);
    strings_free(&job->report.denied);
    free(job);
}
