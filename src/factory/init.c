#include "factory/init.h"

#include "base/cleanup.h"
#include "base/files.h"
#include "base/process.h"
#include "confine/advice.h"
#include "confine/capabilities.h"
#include "confine/folders.h"
#include "confine/identity.h"
#include "confine/landlock.h"
#include "confine/scratch.h"
#include "confine/seccomp.h"
#include "environment/proxy_port.h"
#include "environment/sizes.h"
#include "protocol/layout.h"

#include <fcntl.h>
#include <net/if.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#define CELL_NAMESPACES                                                                                      \
    (CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS |               \
     CLONE_NEWCGROUP)

struct building {
    const struct cell_config *config;
    struct scratch_overlays overlays;
    struct fds built;
    sigset_t awaited;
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
    if (!building->config->sampled)
        return 0;
    /* Sampling charges each socket a fixed size, so TCP must not grow its buffers past that. */
    if (file_write_at(AT_FDCWD, "/proc/sys/net/ipv4/tcp_rmem", "4096 131072 131072") < 0)
        return -1;
    return file_write_at(AT_FDCWD, "/proc/sys/net/ipv4/tcp_wmem", "4096 16384 131072");
}

static int open_handles(struct building *building)
{
    static const char *const names[] = NAMESPACE_NAMES;
    struct folders folders;
    if (folders_read(&folders) < 0)
        return -1;
    AUTO_CLOSE int namespaces_fd = open("/proc/1/ns", O_PATH | O_CLOEXEC);
    for (size_t i = 0; i < NS_COUNT; i++)
        fds_add(&building->built, openat(namespaces_fd, names[i], O_RDONLY | O_CLOEXEC));
    fds_add(&building->built, process_open(1));
    fds_add(&building->built, open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    fds_add(&building->built, open(folders.list, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (building->config->networked)
        fds_add(&building->built, proxy_port_listen());
    if (building->overlays.layers_fd >= 0)
        fds_add(&building->built, building->overlays.layers_fd);
    return fds_valid(&building->built);
}

static int show_sizes(struct building *building)
{
    if (building->config->has_own_sizes)
        fds_add(&building->built, sizes_mount_own());
    return fds_valid(&building->built) < 0 ? -1 : sizes_cover_meminfo("");
}

/* With a cgroup the kernel reaps for us. Without, we wait, so that orphans' CPU time stays on record. */
static int prepare_to_reap(struct building *building)
{
    sigemptyset(&building->awaited);
    if (building->config->sampled)
        sigaddset(&building->awaited, SIGCHLD);
    else if (signal(SIGCHLD, SIG_IGN) == SIG_ERR)
        return -1;
    return sigprocmask(SIG_SETMASK, &building->awaited, NULL);
}

/* It is not dumpable, so a guest cannot reach it through /proc/1. */
static int confine(struct building *building)
{
    (void)building;
    if (capabilities_keep(0) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0 || landlock_restrict_to(&(struct fds){ 0 }, NULL, false) < 0)
        return -1;
    return seccomp_install(FILTER_INIT);
}

static const struct step {
    const char *what;
    int (*run)(struct building *building);
} steps[] = {
    { "mount the cell's /proc", mount_proc },
    { "mount the cell's terminals", mount_terminals },
    { "start the cell's loopback", start_loopback },
    { "open the cell's namespaces", open_handles },
    { "show the cell its memory and CPUs", show_sizes }, /* its descriptor comes after the others */
    { "set the signals of the cell's init", prepare_to_reap },
    { "confine the cell's init", confine }, /* last: it then can only report, and wait */
};

static int build(struct building *building, struct record plan, struct error *err)
{
    if (map_user(building) < 0) {
        error_errno(err, ERROR_UNAVAILABLE, "cannot map the cell's user");
        return advice_for_namespaces(err);
    }
    if (scratch_mount(plan, building->config, &building->overlays, err) < 0)
        return -1;
    for (size_t i = 0; i < COUNT_OF(steps); i++)
        if (steps[i].run(building) < 0)
            return error_errno(err, ERROR_UNAVAILABLE, "cannot %s", steps[i].what);
    return 0;
}

static _Noreturn void reap_for_ever(const sigset_t *awaited)
{
    for (;;) {
        sigwaitinfo(awaited, NULL);
        while (waitpid(-1, NULL, WNOHANG | __WALL) > 0)
            continue;
    }
}

static _Noreturn void fail(int packets_fd, const struct packet *packet, const struct error *err)
{
    packet_send_failure(packets_fd, packet->cell, err);
    _exit(1);
}

static void explain_namespaces(struct error *err)
{
    error_errno(err, errno == EPERM ? ERROR_UNAVAILABLE : ERROR_SANDBOX, "cannot make a cell's namespaces");
    advice_for_namespaces(err);
}

/* For a process that is in all of the cell's namespaces. */
static _Noreturn void become_init(int packets_fd, const struct packet *packet, struct record plan,
                                  int mounter_fd)
{
    struct building building = { &packet->config, { mounter_fd, -1 } };
    struct error err;
    if (build(&building, plan, &err) < 0)
        fail(packets_fd, packet, &err);
    if (packet_send(packets_fd, &(struct packet){ .type = PACKET_BUILT, .cell = packet->cell },
                    &building.built) < 0 ||
        fds_close_from(0) < 0)
        _exit(1);
    reap_for_ever(&building.awaited);
}

void init_start(int packets_fd, const struct packet *packet, struct record plan, int mounter_fd)
{
    struct error err;
    pid_t pid = process_clone(CELL_NAMESPACES);
    if (pid == 0)
        become_init(packets_fd, packet, plan, mounter_fd);
    if (pid < 0) {
        explain_namespaces(&err);
        packet_send_failure(packets_fd, packet->cell, &err);
    }
}

static _Noreturn void run_early_init(int order_fd, int packets_fd, struct record plan)
{
    struct packet packet;
    struct error err;
    /* The cell factory's other descriptors still lead to the host's files. */
    if (fds_arrange((const int[]){ order_fd, packets_fd }, (const int[]){ 0, packets_fd }, 2) < 0)
        _exit(1);
    /* A failure is reported only once the order says which cell it belongs to. */
    int failure = unshare(CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP) < 0 ? errno : 0;
    if (packet_receive(0, &packet, &(struct fds){ 0 }) <= 0)
        _exit(1);
    errno = failure;
    /* The root is finished by now. The working folder is still the host's. */
    if (failure || unshare(CLONE_NEWNS) < 0 || chdir("/") < 0) {
        explain_namespaces(&err);
        fail(packets_fd, &packet, &err);
    }
    become_init(packets_fd, &packet, plan, -1);
}

int init_start_early(int packets_fd, struct record plan)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return -1;
    pid_t pid = process_clone(CLONE_NEWUSER | CLONE_NEWPID);
    if (pid == 0)
        run_early_init(ends[1], packets_fd, plan);
    close(ends[1]);
    if (pid < 0)
        fd_close(&ends[0]);
    return ends[0];
}
