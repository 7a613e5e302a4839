#include "jail/slotted.h"

#include "base/cleanup.h"
#include "base/files.h"
#include "base/process.h"
#include "base/strings.h"
#include "jail/capabilities.h"
#include "jail/layout.h"
#include "jail/seccomp.h"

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
    FILES_MAX = 256,
    SWEEP_AGAIN_MS = 10,
};

int slotted_path(char *path, size_t size, uint32_t cell, const char *name)
{
    return text_format(path, size, SLOTTED_CELLS "/%u/%s", cell, name);
}

static int change_root(uint32_t cell)
{
    char root[64];
    slotted_path(root, sizeof root, cell, SLOT_ROOT);
    return chroot(root) < 0 ? -1 : chdir(GUEST_WORKSPACE);
}

/* Read-only, because gVisor's /proc/sys belongs to the whole kernel. */
static int mount_proc(uint32_t cell)
{
    char target[64];
    slotted_path(target, sizeof target, cell, SLOT_ROOT "/proc");
    return mount("proc", target, "proc", MS_RDONLY | MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL);
}

static void report_failure(int lifeline_fd, uint32_t cell, const char *what)
{
    struct error err;
    error_errno(&err, ERROR_SANDBOX, "cannot %s", what);
    note_send_failure(lifeline_fd, cell, &err);
}

static _Noreturn void give_up(int lifeline_fd, uint32_t cell, const char *what)
{
    report_failure(lifeline_fd, cell, what);
    _exit(1);
}

/* Returns false once the init has no child, and so the cell no other process. */
static bool reap(int lifeline_fd, uint32_t cell)
{
    struct note note = { .type = NOTE_EXITED, .cell = cell };
    while ((note.pid = waitpid(-1, &note.wait_status, WNOHANG | __WALL)) > 0)
        if (note.pid == GUEST_PID && lifeline_fd >= 0)
            note_send(lifeline_fd, &note, NULL);
    return note.pid == 0;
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

/* gVisor would kill the cell's processes if its init left, but would not wait for them. */
static _Noreturn void serve_as_init(int lifeline_fd, uint32_t cell, int children_fd)
{
    struct pollfd waits[] = { { children_fd, POLLIN, 0 }, { lifeline_fd, POLLIN, 0 } };
    struct signalfd_siginfo ignored;
    for (bool ending = false;;) {
        poll(waits, ending ? 1 : 2, ending ? SWEEP_AGAIN_MS : -1);
        ending |= waits[1].revents != 0;
        if (waits[0].revents && read(children_fd, &ignored, sizeof ignored) < 0)
            continue;
        if (!reap(ending ? -1 : lifeline_fd, cell) && ending)
            _exit(0);
        if (ending)
            kill_others();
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
static void become_init(uint32_t cell, int lifeline_fd)
{
    int go[2];
    char byte;
    if (mount_proc(cell) < 0 || sethostname(GUEST_HOSTNAME, strlen(GUEST_HOSTNAME)) < 0 ||
        pipe2(go, O_CLOEXEC) < 0)
        give_up(lifeline_fd, cell, "prepare a cell's namespaces");
    pid_t guest = fork();
    if (guest == 0) {
        /* No guest runs beside an init that still holds the kernel's root. */
        if (close(go[1]) < 0 || file_read_exactly(go[0], &byte, 1) < 0)
            _exit(1);
        return;
    }
    if (guest < 0 || confine_init(cell) < 0 ||
        fds_arrange((int[]){ lifeline_fd, go[1] }, (int[]){ 0, 1 }, 2) < 0)
        give_up(lifeline_fd, cell, "confine a cell's init");
    int children_fd = note_watch_children();
    if (children_fd < 0 || file_write_all(1, "", 1) < 0 || close(1) < 0)
        give_up(0, cell, "start a cell's guest");
    serve_as_init(0, cell, children_fd);
}

/* Only a process in the cell's network can make a socket there. */
static int send_doorway(uint32_t cell, int lifeline_fd)
{
    AUTO_FDS struct fds fds = { { socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0) }, 1 };
    return fds_valid(&fds) < 0
               ? -1
               : note_send(lifeline_fd, &(struct note){ .type = NOTE_DOORWAY, .cell = cell }, &fds);
}

bool slotted_fork(const struct note *note, const struct fds *fds)
{
    uint32_t cell = note->cell;
    int lifeline_fd = fds->fd[FORK_LIFELINE];
    /* A plain fork comes first, so that preloaded libraries' handlers run while their threads exist. */
    pid_t pid = fork();
    if (pid < 0)
        report_failure(lifeline_fd, cell, "fork a cell");
    if (pid != 0)
        return false;
    /* The template has a slot of its own, and a process in one may not make a user namespace. */
    if (fchdir(fds->fd[FORK_KERNEL_ROOT]) < 0 || chroot(".") < 0 ||
        (pid = process_clone(CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS)) < 0)
        give_up(lifeline_fd, cell, "make a cell's namespaces");
    if (pid > 0)
        _exit(0);
    if (note->terms.networked && send_doorway(cell, lifeline_fd) < 0)
        give_up(lifeline_fd, cell, "make a cell's doorway to the proxy");
    become_init(cell, lifeline_fd);
    return true;
}

static int map_id(const char *path, unsigned outer)
{
    char text[40];
    text_format(text, sizeof text, "%u %u 1\n", GUEST_ID, outer);
    return file_write_at(AT_FDCWD, path, text);
}

int slotted_enter(uint32_t cell)
{
    char path[64];
    struct stat owner;
    slotted_path(path, sizeof path, cell, SLOT_WRITABLE);
    /* glibc has had a function called stat only since 2.33, and this runs on a guest's. */
    if (syscall(SYS_newfstatat, AT_FDCWD, path, &owner, 0) < 0 || setgroups(0, NULL) < 0 ||
        setresgid(owner.st_gid, owner.st_gid, owner.st_gid) < 0 ||
        setresuid(owner.st_uid, owner.st_uid, owner.st_uid) < 0 || prctl(PR_SET_DUMPABLE, 1, 0, 0, 0) < 0 ||
        unshare(CLONE_NEWUSER) < 0)
        return -1;
    /* Older releases neither have this file nor ask for it; newer ones refuse the next write without it. */
    file_write_at(AT_FDCWD, "/proc/self/setgroups", "deny");
    if (map_id("/proc/self/uid_map", owner.st_uid) < 0 || map_id("/proc/self/gid_map", owner.st_gid) < 0)
        return -1;
    return change_root(cell) < 0 || setsid() < 0 ? -1 : 0;
}

int slotted_limit_resources(void)
{
    return setrlimit(RLIMIT_NOFILE, &(struct rlimit){ FILES_MAX, FILES_MAX });
}

/* The whole filter, since the template has none to inherit. gVisor knows none of the flags of seccomp(). */
int slotted_filter_calls(void)
{
    return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &seccomp_programs[FILTER_SLOTTED], 0, 0);
}

int slotted_enter_as_template(void)
{
    return mount_proc(0) < 0 || change_root(0) < 0 || setsid() < 0 ? -1 : 0;
}
