#include "supervisor/main.h"

#include "base/cleanup.h"
#include "base/process.h"
#include "base/watch.h"
#include "supervisor/sandbox.h"

#include <event2/event.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>

struct connection {
    struct supervisor *supervisor;
    struct link *link;
    LIST_ENTRY(connection) entry;
};

struct supervisor {
    struct sandbox sandbox;
    LIST_HEAD(, connection) connections;
    bool has_control_socket;
};

static void disconnect(struct connection *connection)
{
    sandbox_forget(&connection->supervisor->sandbox, connection->link);
    LIST_REMOVE(connection, entry);
    link_free(connection->link);
    free(connection);
}

static void on_frame(void *context, const struct frame *frame)
{
    struct connection *connection = context;
    sandbox_receive(&connection->supervisor->sandbox, connection->link, frame);
}

static void on_closed(void *context)
{
    struct supervisor *supervisor = ((struct connection *)context)->supervisor;
    disconnect(context);
    if (!supervisor->has_control_socket)
        event_base_loopbreak(supervisor->sandbox.events);
}

static int connect_client(struct supervisor *supervisor, int in_fd, int out_fd)
{
    static const struct link_handlers handlers = { .frame = on_frame, .closed = on_closed };
    struct connection *connection = calloc(1, sizeof *connection);
    struct link *link = link_new(supervisor->sandbox.events, in_fd, out_fd, &handlers, connection);
    if (!connection || !link) {
        link_free(link);
        free(connection);
        return -1;
    }
    *connection = (struct connection){ .supervisor = supervisor, .link = link };
    LIST_INSERT_HEAD(&supervisor->connections, connection, entry);
    return 0;
}

static void on_end(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    event_base_loopbreak(((struct supervisor *)context)->sandbox.events);
}

static void on_control_socket(evutil_socket_t control_fd, short what, void *supervisor)
{
    AUTO_FDS struct fds fds = { 0 };
    char byte;
    if (fds_receive(control_fd, &byte, 1, &fds) <= 0) {
        on_end(control_fd, what, supervisor);
    } else if (fds.count > 0) {
        int fd = fd_take(&fds.fd[0]);
        connect_client(supervisor, fd, fd);
    }
}

static int set_up(struct supervisor *supervisor, const struct tier *tiers)
{
    struct rlimit files;
    prctl(PR_SET_NAME, "hutch-superv", 0, 0, 0);
    process_reset_signals();
    (void)signal(SIGPIPE, SIG_IGN);
    /* Each cell takes a dozen descriptors. */
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
    return sandbox_init(&supervisor->sandbox, tiers);
}

static int serve(struct supervisor *supervisor, struct event **events, size_t count)
{
    int result = 0;
    for (size_t i = 0; i < count; i++)
        result |= events[i] ? event_add(events[i], NULL) : -1;
    if (result == 0)
        result = event_base_dispatch(supervisor->sandbox.events);
    for (struct connection *each = LIST_FIRST(&supervisor->connections), *next; each; each = next) {
        next = LIST_NEXT(each, entry);
        disconnect(each);
    }
    for (size_t i = 0; i < count; i++)
        if (events[i])
            event_free(events[i]);
    sandbox_close(&supervisor->sandbox);
    return result == 0 ? 0 : 1;
}

int supervisor_serve(const struct tier *tiers)
{
    struct supervisor supervisor = { .has_control_socket = true };
    if (set_up(&supervisor, tiers) < 0)
        return 1;
    struct event_base *base = supervisor.sandbox.events;
    /* The socket alone would not do: a child that the application forked may hold it open. */
    supervisor.sandbox.application_death = watch_new(base, process_open(getppid()), on_end, &supervisor);
    struct event *events[] = {
        event_new(base, STDIN_FILENO, EV_READ | EV_PERSIST, on_control_socket, &supervisor),
        evsignal_new(base, SIGINT, on_end, &supervisor),
    };
    /* A service manager sends SIGTERM to every process at once, and the application may want to drain. */
    (void)signal(SIGTERM, SIG_IGN);
    return serve(&supervisor, events, COUNT_OF(events));
}

int supervisor_serve_stream(const struct tier *tiers)
{
    struct supervisor supervisor = { .has_control_socket = false };
    if (set_up(&supervisor, tiers) < 0 || connect_client(&supervisor, STDIN_FILENO, STDOUT_FILENO) < 0)
        return 1;
    return serve(&supervisor, NULL, 0);
}
