#include "factory/factory.h"

#include "base/cleanup.h"
#include "base/files.h"
#include "base/process.h"
#include "confine/capabilities.h"
#include "confine/enter.h"
#include "confine/folders.h"
#include "confine/landlock.h"
#include "confine/scratch.h"
#include "confine/seccomp.h"
#include "factory/init.h"
#include "protocol/frames.h"
#include "protocol/layout.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/statfs.h>
#include <sys/wait.h>

/* Its standard error goes to the supervisor, which quotes it if the interpreter does not start. */
static _Noreturn void execute(struct record command)
{
    struct strings arguments = { 0 }, variables = { 0 };
    record_texts(command, "arg", &arguments);
    record_texts(command, "env", &variables);
    process_reset_signals();
    if (arguments.count > 0 && !arguments.failed && !variables.failed) {
        execve(arguments.items[0], arguments.items, variables.items);
        dprintf(STDERR_FILENO, "cannot run %s: %s\n", arguments.items[0], strerror(errno));
    }
    _exit(127);
}

/* The command may hold a job's variables, so only the confined child reads it. */
_Noreturn void factory_execute_guest(void)
{
    struct frame_header header;
    char *command = NULL;
    if (file_read_exactly(GUEST_CONTROL_FD, &header, sizeof header) < 0 || header.type != MSG_GUEST_COMMAND ||
        !(command = malloc(header.size)) || file_read_exactly(GUEST_CONTROL_FD, command, header.size) < 0)
        _exit(127);
    execute((struct record){ command, header.size });
}

/* It keeps the one capability that joining a cell needs; its filter refuses all else that this would allow.
 */
static int confine_template(struct record plan, const struct packet *packet, const struct fds *fds,
                            struct error *err)
{
    if (enter_cgroups(fds, TEMPLATE_CGROUPS) < 0 || unshare(CLONE_NEWNS) < 0)
        return error_errno(err, ERROR_UNAVAILABLE, "cannot give the template its cgroup and mounts");
    if (scratch_mount(plan, &packet->config, NULL, err) < 0)
        return -1;
    if (folders_enter_workdir() < 0 || setsid() < 0 || capabilities_pass_on(CAP_SYS_ADMIN) < 0 ||
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || landlock_separate() < 0 ||
        seccomp_install(FILTER_TEMPLATE) < 0)
        return error_errno(err, ERROR_UNAVAILABLE, "cannot confine the template");
    return 0;
}

static int arrange_template_descriptors(const int *given, struct error *err)
{
    const int from[] = { given[TEMPLATE_STDIN], given[TEMPLATE_OUTPUT], given[TEMPLATE_OUTPUT],
                         given[TEMPLATE_PACKETS] };
    const int to[] = { 0, 1, 2, GUEST_PACKETS_FD };
    return fds_arrange(from, to, COUNT_OF(to)) < 0
               ? error_errno(err, ERROR_UNAVAILABLE, "cannot close the template's stray descriptors")
               : 0;
}

void factory_start_template(struct record plan, const struct packet *packet, const struct fds *fds,
                            template_confiner *confine)
{
    struct error err;
    /* Libraries notice a fork by the change of pid, so the template must not be PID 2, as guests are. This
     * uses that number up. */
    pid_t pid = fork();
    if (pid == 0)
        _exit(0);
    if (pid < 0 || waitpid(pid, NULL, 0) < 0 || fds->count < TEMPLATE_CGROUPS || (pid = fork()) < 0) {
        error_errno(&err, ERROR_SANDBOX, "cannot fork the template");
        packet_send_failure(FACTORY_PACKETS_FD, 0, &err);
    } else if (pid == 0) {
        if (confine(plan, packet, fds, &err) == 0 && arrange_template_descriptors(fds->fd, &err) == 0)
            execute(plan);
        packet_send_failure(FACTORY_PACKETS_FD, 0, &err);
        _exit(1);
    }
}

static void build_cell(struct factory *factory, const struct packet *packet)
{
    bool handed_over = factory->early_init_fd >= 0 && packet_send(factory->early_init_fd, packet, NULL) == 0;
    fd_close(&factory->early_init_fd);
    if (!handed_over)
        init_start(FACTORY_PACKETS_FD, packet, factory->plan, factory->mounter_fd);
}

/* 0 if it cannot be read. */
static uint64_t namespace_inode(int dir_fd, const char *path)
{
    char link[64] = "";
    return readlinkat(dir_fd, path, link, sizeof link - 1) < 0
               ? 0
               : strtoull(link + strcspn(link, "0123456789"), NULL, 10);
}

static int locate_guest(int guest_fd, struct guest_location *seen)
{
    static const char *const names[] = NAMESPACE_NAMES;
    AUTO_CLOSE int links_fd = openat(guest_fd, "ns", O_PATH | O_CLOEXEC);
    AUTO_CLOSE int root_fd = openat(guest_fd, "root", O_PATH | O_CLOEXEC);
    struct statfs root;
    if (links_fd < 0 || root_fd < 0 || fstatfs(root_fd, &root) < 0)
        return -1;
    seen->root_flags = (uint64_t)root.f_flags;
    for (size_t i = 0; i < NS_COUNT; i++)
        if (!(seen->namespace_inode[i] = namespace_inode(links_fd, names[i])))
            return -1;
    uint64_t own_inode = namespace_inode(AT_FDCWD, "/proc/self/ns/cgroup");
    seen->has_own_cgroup_namespace = own_inode && seen->namespace_inode[NS_CGROUP] != own_inode;
    return 0;
}

/* Landlock keeps the supervisor from following a guest's links in /proc, so the factory reads them for it. */
static void inspect(const struct packet *packet, const struct fds *fds)
{
    struct packet answer = { .type = PACKET_INSPECTED, .cell = packet->cell };
    if (locate_guest(fds->count ? fds->fd[0] : -1, &answer.seen) < 0) {
        if (errno == ENOENT || errno == ESRCH) /* it has died, and its parent's report will say why */
            return;
        answer.type = PACKET_FAILED;
        error_errno(&answer.error, ERROR_SANDBOX, "cannot inspect a new guest");
    }
    packet_send(FACTORY_PACKETS_FD, &answer, NULL);
}

void factory_serve(struct factory *factory)
{
    AUTO_CLOSE int children_fd = packet_watch_children();
    while (children_fd >= 0 && (!factory->sampler || kill(factory->sampler, 0) == 0)) {
        AUTO_FDS struct fds fds = { 0 };
        struct packet packet;
        if (!packet_await(FACTORY_PACKETS_FD, children_fd, &packet, &fds))
            return;
        if (packet.type == PACKET_BUILD)
            build_cell(factory, &packet);
        if (packet.type == PACKET_INSPECT)
            inspect(&packet, &fds);
        if (packet.type == PACKET_START_TEMPLATE && factory->may_start_template)
            factory_start_template(factory->plan, &packet, &fds, confine_template);
        if (packet.type == PACKET_FORK && enter_fork(FACTORY_PACKETS_FD, &packet, &fds, &(struct fds){ 0 }))
            factory_execute_guest();
        /* Only from its own PID namespace may a process make a new one. */
        if (packet.type == PACKET_FORK && enter_restore_pid_namespace() < 0)
            return;
    }
}
