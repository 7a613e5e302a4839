#include "landlock/enter.h"

#include "base/cleanup.h"
#include "base/files.h"
#include "base/process.h"
#include "confine/enter.h"
#include "confine/landlock.h"
#include "confine/seccomp.h"

#include <fcntl.h>

static int join_cell(struct entry *entry)
{
    if (enter_cgroups(entry->fds, FORK_CGROUPS) < 0 || process_set_own_tag(entry->packet->tag) < 0)
        return -1;
    return fchdir(entry->fds->fd[CELL_WORKSPACE]) < 0 || setsid() < 0 ? -1 : 0;
}

/* Not all of /proc/self, whose `net` lists the host's connections and sockets. */
static int grant_own_process(int ruleset_fd, struct fds *granted)
{
    static const char *const names[] = { "cmdline", "fd", "maps", "pagemap", "stat", "statm", "status" };
    AUTO_CLOSE int self_fd = open("/proc/self", O_PATH | O_CLOEXEC);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        int fd = openat(self_fd, names[i], O_PATH | O_CLOEXEC);
        if (fd < 0 && errno == ENOENT) /* a kernel may be built without pagemap */
            continue;
        fds_add(granted, fd);
        if (landlock_grant(ruleset_fd, fd, LANDLOCK_READ) < 0)
            return -1;
    }
    return 0;
}

static int restrict_files(struct entry *entry)
{
    const int *given = entry->fds->fd;
    struct fds *reported = &entry->reported;
    fds_add(reported, -1);
    if (grant_own_process(given[CELL_RULESET], reported) < 0 || landlock_apply(given[CELL_RULESET]) < 0)
        return -1;
    reported->fd[0] = file_reopen(given[CELL_PROOF], O_WRONLY);
    return fds_valid(reported);
}

static int filter_calls(struct entry *entry)
{
    return seccomp_install(entry->packet->config.sampled ? FILTER_LANDLOCK_GUEST_SAMPLED
                                                         : FILTER_LANDLOCK_GUEST);
}

/* The parent has no capabilities already, and has no_new_privs and the larger filter. */
static const struct entry_step steps[] = {
    { "join the cell", join_cell }, /* first, so that all it dirties is charged to it */
    { "apply Landlock", restrict_files },
    { "filter system calls", filter_calls },
    { "report to the supervisor", enter_report_confined },
    { "close stray descriptors", enter_arrange_descriptors },
    { "set resource limits", enter_limit_resources },
    { NULL },
};

/* The steps that all kinds of cell share expect the streams at their places in enum fork_fd. */
static struct fds spread_out(const struct fds *sent)
{
    struct fds fds = { 0 };
    for (size_t i = 0; i < sent->count; i++) {
        while (i == CELL_FORK_FDS && fds.count < FORK_STDIN)
            fds_add(&fds, -1);
        fds_add(&fds, sent->fd[i]);
    }
    return fds;
}

bool landlock_enter_fork(int packets_fd, const struct packet *packet, const struct fds *fds,
                         const struct fds *kept)
{
    const struct fds given = spread_out(fds);
    errno = EMFILE;
    pid_t pid = given.count < FORK_CGROUPS ? -1 : fork();
    if (pid == 0)
        enter_run_steps(&(struct entry){ packets_fd, packet, &given, kept }, steps);
    else
        enter_report_fork(packets_fd, packet, pid);
    return pid == 0;
}
