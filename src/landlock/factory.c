/* The cell factory of landlock isolation. It starts the first template and fresh guests, which inherit its
 * filter. */
#include "factory/factory.h"

#include "base/cleanup.h"
#include "base/process.h"
#include "confine/enter.h"
#include "confine/landlock.h"
#include "confine/seccomp.h"
#include "landlock/broker.h"
#include "landlock/enter.h"
#include "landlock/layout.h"

#include <sys/prctl.h>
#include <sys/socket.h>

enum {
    ORDERS_FD = FACTORY_PACKETS_FD + 1 /* from the broker. The answers go straight to the supervisor */
};

/* Its own Landlock domain keeps it from reading the fresh guests that the factory starts. */
static int confine_template(struct record plan, const struct packet *packet, const struct fds *fds,
                            struct error *err)
{
    (void)plan, (void)packet;
    if (enter_cgroups(fds, TEMPLATE_CGROUPS) < 0 || setsid() < 0 || landlock_separate() < 0)
        return error_errno(err, ERROR_UNAVAILABLE, "cannot confine the template");
    return 0;
}

static int filter_calls(int calls_fd, struct error *err)
{
    AUTO_FDS struct fds listener = { { seccomp_install(FILTER_LANDLOCK) }, 1 };
    if (fds_valid(&listener) == 0 && fds_send(calls_fd, "", 1, &listener) == 0)
        return 0;
    error_errno(err, ERROR_UNAVAILABLE, "cannot filter the guests' system calls");
    return errno == EBUSY ? error_append(err, "; another program already listens to this process's calls, as "
                                              "under WSL 2 and LXD, and Linux allows only one")
                          : -1;
}

/* Its own Landlock domain keeps all that it starts from tracing the broker and the sampler. */
static int confine(const struct broker *broker, int orders_fd, struct error *err)
{
    char workspace[PATH_MAX];
    const int from[] = { 0, 1, 2, FACTORY_PACKETS_FD, orders_fd };
    const int to[] = { 0, 1, 2, FACTORY_PACKETS_FD, ORDERS_FD };
    text_format(workspace, sizeof workspace, "%s/" TAG_FORMAT "/workspace", broker->top, TEMPLATE_TAG);
    if (process_set_own_tag(TEMPLATE_TAG) < 0)
        return error_errno(err, ERROR_UNAVAILABLE, "landlock isolation needs `ulimit -Hx` to be unlimited");
    if (chdir(workspace) < 0 || setsid() < 0 || prctl(PR_SET_NAME, "hutch-factory", 0, 0, 0) < 0 ||
        prctl(PR_SET_DUMPABLE, 1, 0, 0, 0) < 0 || landlock_separate() < 0)
        return error_errno(err, ERROR_UNAVAILABLE, "cannot confine the cell factory");
    if (filter_calls(broker->calls_fd, err) < 0)
        return -1;
    return fds_arrange(from, to, COUNT_OF(to)) < 0
               ? error_errno(err, ERROR_SANDBOX, "cannot start the cell factory")
               : 0;
}

static void serve(struct record plan)
{
    AUTO_CLOSE int children_fd = packet_watch_children();
    struct packet packet;
    for (struct fds fds;
         children_fd >= 0 && packet_await_from(ORDERS_FD, FACTORY_PACKETS_FD, children_fd, &packet, &fds);
         fds_close(&fds)) {
        if (packet.type == PACKET_START_TEMPLATE)
            factory_start_template(plan, &packet, &fds, confine_template);
        if (packet.type == PACKET_FORK &&
            landlock_enter_fork(FACTORY_PACKETS_FD, &packet, &fds, &(struct fds){ 0 }))
            factory_execute_guest();
    }
}

int broker_start_factory(struct broker *broker)
{
    struct error err;
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0 || (broker->factory = fork()) < 0)
        return -1;
    if (broker->factory > 0) {
        broker->factory_fd = ends[0];
        return close(ends[1]);
    }
    if (confine(broker, ends[1], &err) < 0)
        packet_send_failure(FACTORY_PACKETS_FD, 0, &err);
    else
        serve(broker->plan);
    _exit(1);
}
