#include "gvisor/enter.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/process.h"
#include "base/strings.h"
#include "confine/capabilities.h"
#include "confine/enter.h"
#include "confine/folders.h"
#include "confine/seccomp.h"
#include "environment/sizes.h"
#include "protocol/layout.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum {
    INIT_ID = 1, /* no cell's user, so no guest can signal its init */
    SWEEP_AGAIN_MS = 10,
    SWEEP_FOR_MS = 2000,
};

int gvisor_cell_path(char *path, size_t size, uint32_t cell, const char *name)
{
    return text_format(path, size, GVISOR_CELLS "/%u/%s", cell, name);
}

/* gVisor counts a task for the user that forked it, so the guest's first is counted for root. */
rlim_t gvisor_process_rlimit(uid_t user, uint32_t processes)
{
    return user == 0 ? RLIM_INFINITY : processes - 1;
}

static int change_root(uint32_t cell)
{
    char root[64];
    gvisor_cell_path(root, sizeof root, cell, GVISOR_CELL_ROOT);
    return chroot(root) < 0 ? -1 : folders_enter_workdir();
}

/* Read-only, because gVisor's /proc/sys belongs to the whole kernel. */
static int mount_proc(uint32_t cell)
{
    char root[64], target[64];
    gvisor_cell_path(root, sizeof root, cell, GVISOR_CELL_ROOT);
    gvisor_cell_path(target, sizeof target, cell, GVISOR_CELL_ROOT "/proc");
    return mount("proc", target, "proc", MS_RDONLY | MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) < 0
               ? -1
               : sizes_cover_meminfo(root);
}

static void report_failure(int init_socket_fd, uint32_t cell, const char *what)
{
    struct error err;
    error_errno(&err, ERROR_SANDBOX, "cannot %s", what);
    packet_send_failure(init_socket_fd, cell, &err);
}

static _Noreturn void give_up(int init_socket_fd, uint32_t cell, const char *what)
{
    report_failure(init_socket_fd, cell, what);
    _exit(1);
}

/* Returns false once the init has no child, and so the cell no other process. */
static bool reap(int init_socket_fd, uint32_t cell)
{
    struct packet packet = { .type = PACKET_EXITED, .cell = cell };
    while ((packet.pid = waitpid(-1, &packet.wait_status, WNOHANG | __WALL)) > 0)
        if (packet.pid == GUEST_PID && init_socket_fd >= 0)
            packet_send(init_socket_fd, &packet, NULL);
    return packet.pid == 0;
}

static void kill_others(void)
{
    AUTO_CLOSEDIR DIR *dir = file_list_at(AT_FDCWD, "/proc");
    for (const struct dirent *entry; dir && (entry = file_list_next(dir));) {
        long pid = strtol(entry->d_name, NULL, 10);
        if (pid > 1)
            kill((pid_t)pid, SIGKILL);
    }
}

/*
 * gVisor kills all of the cell's processes at once if its init leaves, but does not wait for them. So the
 * init leaves early only if some process keeps forking ahead of its sweeps.
 */
static _Noreturn void serve_as_init(int init_socket_fd, uint32_t cell, int children_fd)
{
    struct pollfd waits[] = { { children_fd, POLLIN, 0 }, { init_socket_fd, POLLIN, 0 } };
    struct signalfd_siginfo ignored;
    uint64_t leave_us = 0;
    for (bool ending = false;;) {
        poll(waits, ending ? 1 : 2, ending ? SWEEP_AGAIN_MS : -1);
        if (!ending && waits[1].revents) {
            ending = true;
            leave_us = clock_now_us() + SWEEP_FOR_MS * US_PER_MS;
        }
        if (waits[0].revents && read(children_fd, &ignored, sizeof ignored) < 0)
            continue;
        if (!reap(ending ? -1 : init_socket_fd, cell) && ending)
            _exit(0);
        if (ending)
            kill_others();
        if (ending && clock_now_us() > leave_us)
            _exit(0);
    }
}

static int confine_init(uint32_t cell)
{
    if (change_root(cell) < 0 || prctl(PR_SET_KEEPCAPS, 1, 0, 0, 0) < 0 ||
        setresgid(INIT_ID, INIT_ID, INIT_ID) < 0 || setresuid(INIT_ID, INIT_ID, INIT_ID) < 0)
        return -1;
    return capabilities_keep(UINT64_C(1) << CAP_KILL) < 0 ? -1 : prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
}

/* Returns only in the guest. */
static void become_init(uint32_t cell, int init_socket_fd)
{
    int go[2];
    char byte;
    if (setsid() < 0 || mount_proc(cell) < 0 || sethostname(GUEST_HOSTNAME, strlen(GUEST_HOSTNAME)) < 0 ||
        pipe2(go, O_CLOEXEC) < 0)
        give_up(init_socket_fd, cell, "prepare a cell's namespaces");
    pid_t guest = fork();
    if (guest == 0) {
        /* No guest runs beside an init that still holds the kernel's root. */
        if (close(go[1]) < 0 || file_read_exactly(go[0], &byte, 1) < 0)
            _exit(1);
        return;
    }
    if (guest < 0 || confine_init(cell) < 0 ||
        fds_arrange((int[]){ init_socket_fd, go[1] }, (int[]){ 0, 1 }, 2) < 0)
        give_up(init_socket_fd, cell, "confine a cell's init");
    int children_fd = packet_watch_children();
    if (children_fd < 0 || file_write_all(1, "", 1) < 0 || close(1) < 0)
        give_up(0, cell, "start a cell's guest");
    serve_as_init(0, cell, children_fd);
}

/* Only a process in the cell's network can make a socket there. */
static int send_proxy_port(uint32_t cell, int init_socket_fd)
{
    AUTO_FDS struct fds fds = { { socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0) }, 1 };
    return fds_valid(&fds) < 0
               ? -1
               : packet_send(init_socket_fd, &(struct packet){ .type = PACKET_PROXY_PORT, .cell = cell },
                             &fds);
}

/* Returns true only in the guest. */
static bool fork_guest(const struct packet *packet, const struct fds *fds)
{
    uint32_t cell = packet->cell;
    int init_socket_fd = fds->fd[FORK_INIT_SOCKET];
    /* A plain fork comes first, so that preloaded libraries' handlers run while their threads exist. */
    pid_t pid = fork();
    if (pid < 0)
        report_failure(init_socket_fd, cell, "fork a cell");
    if (pid != 0)
        return false;
    /* The template is in a chroot, where a process may not make a user namespace. */
    if (fchdir(fds->fd[FORK_KERNEL_ROOT]) < 0 || chroot(".") < 0 ||
        (pid = process_clone(CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS)) < 0)
        give_up(init_socket_fd, cell, "make a cell's namespaces");
    if (pid > 0)
        _exit(0);
    if (packet->config.networked && send_proxy_port(cell, init_socket_fd) < 0)
        give_up(init_socket_fd, cell, "make a cell's proxy port");
    become_init(cell, init_socket_fd);
    return true;
}

static int map_id(const char *path, unsigned outer)
{
    char text[40];
    text_format(text, sizeof text, "%u %u 1\n", GUEST_ID, outer);
    return file_write_at(AT_FDCWD, path, text);
}

static int limit_processes(const struct entry *entry, uid_t user)
{
    rlim_t most = gvisor_process_rlimit(user, entry->packet->config.processes);
    return setrlimit(RLIMIT_NPROC, &(struct rlimit){ most, most });
}

static int enter_namespaces(struct entry *entry)
{
    uint32_t cell = entry->packet->cell;
    char path[64];
    struct stat owner;
    gvisor_cell_path(path, sizeof path, cell, GVISOR_CELL_WRITABLE);
    /* glibc has had a function called stat only since 2.33, and this runs on a guest's. */
    if (syscall(SYS_newfstatat, AT_FDCWD, path, &owner, 0) < 0 || limit_processes(entry, owner.st_uid) < 0 ||
        setgroups(0, NULL) < 0 || setresgid(owner.st_gid, owner.st_gid, owner.st_gid) < 0 ||
        setresuid(owner.st_uid, owner.st_uid, owner.st_uid) < 0 || prctl(PR_SET_DUMPABLE, 1, 0, 0, 0) < 0 ||
        unshare(CLONE_NEWUSER) < 0)
        return -1;
    /* Older releases neither have this file nor ask for it; newer ones refuse the next write without it. */
    file_write_at(AT_FDCWD, "/proc/self/setgroups", "deny");
    if (map_id("/proc/self/uid_map", owner.st_uid) < 0 || map_id("/proc/self/gid_map", owner.st_gid) < 0)
        return -1;
    /*
     * It stays in its init's session. As the leader of its own, its group would be orphaned, and gVisor sends
     * SIGHUP to such a group whenever one member exits while another is paused.
     */
    return change_root(cell) < 0 ? -1 : setpgid(0, 0);
}

static int join_cgroup(struct entry *entry)
{
    return enter_cgroups(entry->fds, FORK_CGROUPS);
}

static int limit_resources(struct entry *entry)
{
    (void)entry;
    return setrlimit(RLIMIT_NOFILE, &(struct rlimit){ GVISOR_FILES_MAX, GVISOR_FILES_MAX });
}

/* The whole filter, since the template has none to inherit. gVisor knows none of the flags of seccomp(). */
static int filter_calls(struct entry *entry)
{
    (void)entry;
    return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &seccomp_programs[FILTER_GVISOR], 0, 0);
}

/* In the order of confine/enter.c. gVisor has no Landlock. */
static const struct entry_step steps[] = {
    { "join the cell's cgroup", join_cgroup },
    { "join the cell's namespaces", enter_namespaces },
    { "close stray descriptors", enter_arrange_descriptors },
    { "drop privileges", enter_drop_privileges },
    { "filter system calls", filter_calls },
    { "set resource limits", limit_resources },
    { NULL },
};

/* The agent hears all about a cell on its init socket. */
bool gvisor_enter_fork(int packets_fd, const struct packet *packet, const struct fds *fds,
                       const struct fds *kept)
{
    (void)packets_fd;
    if (fds->count <= FORK_CGROUPS || !fork_guest(packet, fds))
        return false;
    enter_run_steps(&(struct entry){ fds->fd[FORK_INIT_SOCKET], packet, fds, kept }, steps);
    return true;
}

int gvisor_enter_as_template(void)
{
    return mount_proc(0) < 0 || change_root(0) < 0 || setsid() < 0 ? -1 : 0;
}
