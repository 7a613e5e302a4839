#include "jail/init.h"

#include "base/cleanup.h"
#include "base/files.h"
#include "base/process.h"
#include "egress/doorway.h"
#include "jail/capabilities.h"
#include "jail/identity.h"
#include "jail/layout.h"
#include "jail/remedy.h"
#include "jail/scratch.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <net/if.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

struct building {
    const struct cell_terms *terms;
    struct fds built;
};

static int map_user(struct building *building)
{
    const struct identity guest = { GUEST_ID, GUEST_ID };
    (void)building;
    return identity_map(0, guest, guest);
}

static int mount_proc(struct building *building)
{
    /* These two are readable by all, and may hold the host's secrets. */
    static const char *const masked[] = { "/proc/cmdline", "/proc/keys" };
    (void)building;
    if (mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) < 0)
        return -1;
    for (size_t i = 0; i < COUNT_OF(masked); i++)
        if (mount("/dev/null", masked[i], NULL, MS_BIND, NULL) < 0 && errno != ENOENT)
            return -1;
    return 0;
}

static int mount_terminals(struct building *building)
{
    (void)building;
    /* The host has a few thousand terminals for everyone. */
    return mount("devpts", "/dev/pts", "devpts", MS_NOSUID | MS_NOEXEC, "ptmxmode=666,max=16");
}

static int start_loopback(struct building *building)
{
    struct ifreq request = { .ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING };
    AUTO_CLOSE int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || ioctl(fd, SIOCSIFFLAGS, &request) < 0)
        return -1;
    if (!building->terms->sampled)
        return 0;
    /* Sampling charges each socket a fixed size, so TCP must not grow its buffers past that. */
    if (file_write_at(AT_FDCWD, "/proc/sys/net/ipv4/tcp_rmem", "4096 131072 131072") < 0)
        return -1;
    return file_write_at(AT_FDCWD, "/proc/sys/net/ipv4/tcp_wmem", "4096 16384 131072");
}

static int open_handles(struct building *building)
{
    static const char *const names[] = NAMESPACE_NAMES;
    AUTO_CLOSE int namespaces_fd = open("/proc/1/ns", O_PATH | O_CLOEXEC);
    for (size_t i = 0; i < NS_COUNT; i++)
        fds_add(&building->built, openat(namespaces_fd, names[i], O_RDONLY | O_CLOEXEC));
    fds_add(&building->built, process_open(1));
    fds_add(&building->built, open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    fds_add(&building->built, open(GUEST_WORKSPACE, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (building->terms->networked)
        fds_add(&building->built, doorway_listen());
    return fds_valid(&building->built);
}

static int drop_privileges(struct building *building)
{
    (void)building;
    /* This capability does nothing here, but a guest may not renice or pin a process that has more than it.
     */
    if (capabilities_keep(UINT64_C(1) << CAP_WAKE_ALARM) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return -1;
    return prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
}

static const struct step {
    const char *what;
    int (*run)(struct building *building);
} steps[] = {
    { "mount the cell's /proc", mount_proc },
    { "mount the cell's terminals", mount_terminals },
    { "start the cell's loopback", start_loopback },
    { "open the cell's namespaces", open_handles },
    { "drop the privileges of the cell's init", drop_privileges }, /* last: it closes /proc/1 to us too */
};

static int build(struct building *building, struct record plan, struct error *err)
{
    if (map_user(building) < 0) {
        error_errno(err, ERROR_UNAVAILABLE, "cannot map the cell's user");
        return remedy_for_namespaces(err);
    }
    if (scratch_mount(plan, building->terms, err) < 0)
        return -1;
    for (size_t i = 0; i < COUNT_OF(steps); i++)
        if (steps[i].run(building) < 0)
            return error_errno(err, ERROR_UNAVAILABLE, "cannot %s", steps[i].what);
    return 0;
}

/* With a cgroup the kernel reaps for us. Without, we wait, so that orphans' CPU time stays on record. */
static _Noreturn void reap_for_ever(bool sampled)
{
    sigset_t wanted;
    sigemptyset(&wanted);
    if (sampled)
        sigaddset(&wanted, SIGCHLD);
    else
        (void)signal(SIGCHLD, SIG_IGN);
    sigprocmask(SIG_SETMASK, &wanted, NULL);
    for (;;) {
        sigwaitinfo(&wanted, NULL);
        while (waitpid(-1, NULL, WNOHANG | __WALL) > 0)
            continue;
    }
}

static _Noreturn void fail(int notes_fd, const struct note *note, const struct error *err)
{
    note_send_failure(notes_fd, note->cell, err);
    _exit(1);
}

static void explain_namespaces(struct error *err)
{
    error_errno(err, errno == EPERM ? ERROR_UNAVAILABLE : ERROR_SANDBOX, "cannot make a cell's namespaces");
    remedy_for_namespaces(err);
}

/* For a process that is in all of the cell's namespaces. */
static _Noreturn void become_init(int notes_fd, const struct note *note, struct record plan)
{
    struct building building = { .terms = &note->terms };
    struct error err;
    if (build(&building, plan, &err) < 0)
        fail(notes_fd, note, &err);
    if (note_send(notes_fd, &(struct note){ .type = NOTE_BUILT, .cell = note->cell }, &building.built) < 0 ||
        fds_close_from(0) < 0)
        _exit(1);
    reap_for_ever(note->terms.sampled);
}

void init_start(int notes_fd, const struct note *note, struct record plan)
{
    struct error err;
    pid_t pid = process_clone(NAMESPACE_FLAGS | CLONE_NEWCGROUP);
    if (pid == 0)
        become_init(notes_fd, note, plan);
    if (pid < 0) {
        explain_namespaces(&err);
        note_send_failure(notes_fd, note->cell, &err);
    }
}

static _Noreturn void run_early_init(int order_fd, int notes_fd, struct record plan)
{
    struct note note;
    struct error err;
    /* The warden's other descriptors still lead to the host's files. */
    if (fds_arrange((const int[]){ order_fd, notes_fd }, (const int[]){ 0, notes_fd }, 2) < 0)
        _exit(1);
    /* A failure is reported only once the order says which cell it belongs to. */
    int failure = unshare(CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP) < 0 ? errno : 0;
    if (note_receive(0, &note, &(struct fds){ 0 }) <= 0)
        _exit(1);
    errno = failure;
    /* The root is finished by now. The working folder is still the host's. */
    if (failure || unshare(CLONE_NEWNS) < 0 || chdir("/") < 0) {
        explain_namespaces(&err);
        fail(notes_fd, &note, &err);
    }
    become_init(notes_fd, &note, plan);
}

int init_start_early(int notes_fd, struct record plan)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return -1;
    pid_t pid = process_clone(CLONE_NEWUSER | CLONE_NEWPID);
    if (pid == 0)
        run_early_init(ends[1], notes_fd, plan);
    close(ends[1]);
    if (pid < 0)
        fd_close(&ends[0]);
    return ends[0];
}
