#include "confine/enter.h"

#include "base/cleanup.h"
#include "base/files.h"
#include "base/process.h"
#include "confine/capabilities.h"
#include "confine/folders.h"
#include "confine/landlock.h"
#include "confine/rlimits.h"
#include "confine/seccomp.h"
#include "protocol/layout.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/prctl.h>

int enter_cgroups(const struct fds *fds, size_t first)
{
    /* Moving a process can wait for an RCU grace period. The process moves itself, so that the supervisor
     * need not wait. */
    for (size_t i = first; i < fds->count; i++)
        if (file_write_all(fds->fd[i], "0", 1) < 0)
            return -1;
    return 0;
}

static int join_cgroups(struct entry *entry)
{
    /* With no cgroup to stop it, a guest should be the first that the host's OOM killer takes. */
    if (entry->packet->config.sampled)
        return file_write_at(AT_FDCWD, "/proc/self/oom_score_adj", "1000");
    return enter_cgroups(entry->fds, FORK_CGROUPS);
}

/* Libraries look for their limits at the path that /proc/self/cgroup gives, and this makes that "/". */
static int hide_cgroup_path(struct entry *entry)
{
    return entry->packet->config.sampled ? 0 : unshare(CLONE_NEWCGROUP);
}

static int join_namespaces(struct entry *entry)
{
    /* Each must be of its kind, so that no list of descriptors leaves a guest in one of its parent's
     * namespaces. */
    static const int kinds[NS_COUNT] = { CLONE_NEWPID, CLONE_NEWUSER, CLONE_NEWNS,    CLONE_NEWNET,
                                         CLONE_NEWIPC, CLONE_NEWUTS,  CLONE_NEWCGROUP };
    for (int i = NS_USER; i < NS_COUNT; i++)
        if (setns(entry->fds->fd[i], kinds[i]) < 0)
            return -1;
    return folders_enter_workdir() < 0 || setsid() < 0 ? -1 : 0;
}

int enter_arrange_descriptors(struct entry *entry)
{
    const int *given = entry->fds->fd;
    struct fds from = { { given[FORK_STDIN], given[FORK_STDOUT], given[FORK_STDERR] }, 3 };
    struct fds to = { { 0, 1, 2 }, 3 };
    for (size_t i = 0; i < entry->kept->count; i++) {
        fds_add(&from, entry->kept->fd[i]);
        fds_add(&to, entry->kept->fd[i]);
    }
    fds_add(&from, entry->packets_fd), fds_add(&to, GUEST_PACKETS_FD);
    fds_add(&from, given[FORK_SPOOL]), fds_add(&to, GUEST_SPOOL_FD);
    fds_add(&from, given[FORK_CONTROL]), fds_add(&to, GUEST_CONTROL_FD);
    int arranged = fds_arrange(from.fd, to.fd, to.count), cause = errno;
    if (arranged == 0 || fcntl(entry->packets_fd, F_GETFD) < 0)
        entry->packets_fd = GUEST_PACKETS_FD;
    errno = cause;
    return arranged;
}

int enter_limit_resources(struct entry *entry)
{
    return rlimits_apply(&entry->packet->config);
}

int enter_drop_privileges(struct entry *entry)
{
    (void)entry;
    return capabilities_drop() < 0 ? -1 : prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
}

static int restrict_files(struct entry *entry)
{
    return landlock_restrict(&entry->reported);
}

static int filter_calls(struct entry *entry)
{
    int listener_fd = seccomp_install(seccomp_filter_for(&entry->packet->config));
    if (listener_fd > 0)
        fds_add(&entry->reported, listener_fd);
    return listener_fd;
}

int enter_report_confined(struct entry *entry)
{
    const struct packet confined = { .type = PACKET_CONFINED, .cell = entry->packet->cell, .pid = getpid() };
    int result = packet_send(entry->packets_fd, &confined, &entry->reported);
    fds_close(&entry->reported);
    return result;
}

static const struct entry_step steps[] = {
    { "join the cell's cgroup", join_cgroups }, /* first, so that all it dirties is charged to it */
    { "join the cell's namespaces", join_namespaces },
    { "hide the path of its cgroup", hide_cgroup_path }, /* needs the capabilities dropped below */
    { "close stray descriptors", enter_arrange_descriptors },
    { "drop privileges", enter_drop_privileges },
    { "apply Landlock", restrict_files },    /* needs no_new_privs */
    { "filter system calls", filter_calls }, /* late, so that it need not allow the above */
    { "report to the supervisor", enter_report_confined },
    /* Last: under these, descriptors that another guest has in flight could keep us from sending ours. */
    { "set resource limits", enter_limit_resources },
    { NULL },
};

void enter_run_steps(struct entry *entry, const struct entry_step *step)
{
    for (; step->what; step++) {
        if (step->run(entry) < 0) {
            struct error err;
            error_errno(&err, ERROR_UNAVAILABLE, "cannot %s", step->what);
            packet_send_failure(entry->packets_fd, entry->packet->cell, &err);
            _exit(1);
        }
    }
    close(entry->packets_fd);
}

void enter_report_fork(int packets_fd, const struct packet *packet, pid_t pid)
{
    struct error err;
    if (pid > 0) {
        packet_send(packets_fd, &(struct packet){ .type = PACKET_FORKED, .cell = packet->cell, .pid = pid },
                    NULL);
        return;
    }
    error_errno(&err, ERROR_SANDBOX, "cannot fork a guest into its cell");
    packet_send_failure(packets_fd, packet->cell, &err);
}

bool enter_fork(int packets_fd, const struct packet *packet, const struct fds *fds, const struct fds *kept)
{
    errno = EMFILE;
    /* Joining a PID namespace moves only later children, which is why the guest is not the cell's init. */
    pid_t pid = fds->count < FORK_CGROUPS || setns(fds->fd[NS_PID], CLONE_NEWPID) < 0 ? -1 : fork();
    if (pid == 0)
        enter_run_steps(&(struct entry){ packets_fd, packet, fds, kept }, steps);
    else
        enter_report_fork(packets_fd, packet, pid);
    return pid == 0;
}

int enter_restore_pid_namespace(void)
{
    AUTO_CLOSE int own_fd = open("/proc/self/ns/pid", O_RDONLY | O_CLOEXEC);
    return setns(own_fd, CLONE_NEWPID);
}
