/* The cell factory inside gVisor. The agent builds each cell's files itself, so this only forks. */
#include "factory/factory.h"

#include "base/cleanup.h"
#include "base/process.h"
#include "gvisor/enter.h"
#include "gvisor/gvisor.h"

#include <sched.h>

static int confine_template(struct record plan, const struct packet *packet, const struct fds *fds,
                            struct error *err)
{
    (void)plan, (void)packet, (void)fds;
    return gvisor_enter_as_template() < 0
               ? error_errno(err, ERROR_UNAVAILABLE, "cannot put the template in its root")
               : 0;
}

static void serve(struct record plan)
{
    AUTO_CLOSE int children_fd = packet_watch_children();
    while (children_fd >= 0) {
        AUTO_FDS struct fds fds = { 0 };
        struct packet packet;
        if (!packet_await(FACTORY_PACKETS_FD, children_fd, &packet, &fds))
            return;
        if (packet.type == PACKET_START_TEMPLATE)
            factory_start_template(plan, &packet, &fds, confine_template);
        if (packet.type == PACKET_FORK &&
            gvisor_enter_fork(FACTORY_PACKETS_FD, &packet, &fds, &(struct fds){ 0 }))
            factory_execute_guest();
    }
}

/* Its PID namespace is what ends the templates with it. */
pid_t gvisor_spawn_factory(struct spawn_setup *setup, const struct spawn_request *request,
                           const struct fds *fds, struct error *err)
{
    (void)request;
    pid_t pid = process_clone(CLONE_NEWPID);
    if (pid != 0)
        return pid < 0 ? error_errno(err, ERROR_SANDBOX, "cannot start the cell factory") : pid;
    const int from[] = { 0, 1, 2, fds->fd[FACTORY_PACKETS] }, to[] = { 0, 1, 2, FACTORY_PACKETS_FD };
    if (fds_arrange(from, to, COUNT_OF(to)) == 0 &&
        packet_send(FACTORY_PACKETS_FD, &(struct packet){ .type = PACKET_ROOT }, NULL) == 0)
        serve(record_nested(setup->record, "plan"));
    _exit(0);
}
