/*
 * Starts the cell factory. The first one builds the guests' root. The spawner keeps that root, and a factory
 * that replaces a dead one starts in it: the supervisor's Landlock rules name it, and cannot be changed.
 */
#include "factory/factory.h"

#include "base/cleanup.h"
#include "base/files.h"
#include "base/process.h"
#include "confine/advice.h"
#include "confine/mounts.h"
#include "confine/overlay.h"
#include "confine/overlay_mounter.h"
#include "confine/rlimits.h"
#include "factory/init.h"
#include "protocol/layout.h"
#include "spawner/container.h"
#include "spawner/spawner.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

_Static_assert((int)FACTORY_PACKETS_FD == (int)SPAWNER_SOCKET_FD, "the first takes the place of the second");

enum {
    KEPT_USER_NAMESPACE,
    KEPT_MOUNT_NAMESPACE,
    KEPT_COUNT
};

/*
 * A network is the slowest namespace to make, and each cell makes its own. A template shares the factory's,
 * so then the factory needs one too. Where the host allows none we ask all the same, so that the refusal
 * comes out here, where the advice can read the host's settings.
 */
static uint64_t namespaces_for(const struct spawn_setup *setup)
{
    bool needs_network = record_text(setup->record, "has_template") || advice_allows_none_of("net");
    return needs_network ? CONTAINER_NAMESPACES : CONTAINER_NAMESPACES & ~CLONE_NEWNET;
}

/* A change of user clears "dumpable", without which an init could not write its own uid_map. */
static int settle_in(struct error *err)
{
    umask(022);
    if (prctl(PR_SET_NAME, "hutch-factory", 0, 0, 0) == 0 && prctl(PR_SET_DUMPABLE, 1, 0, 0, 0) == 0 &&
        sethostname(GUEST_HOSTNAME, strlen(GUEST_HOSTNAME)) == 0 && setdomainname("", 0) == 0)
        return 0;
    error_errno(err, ERROR_UNAVAILABLE, "cannot name the guests' host");
    return advice_for_namespaces(err);
}

/* Adds two descriptors of a new tmpfs, of which the second is read-only. No path leads to it afterwards. */
static int open_checkpoints(struct fds *fds)
{
    static const char top[] = "/checkpoints", read_only[] = "/checkpoints/read-only";
    const unsigned long flags = MS_NOSUID | MS_NODEV;
    /* It needs no size of its own, since the supervisor counts all that it writes there. */
    if (mkdir(top, 0700) < 0 ||
        mount("checkpoints", top, "tmpfs", flags, "mode=700,size=0,nr_inodes=0") < 0 ||
        mkdir(read_only, 0700) < 0 || mount(top, read_only, NULL, MS_BIND, NULL) < 0 ||
        mount(NULL, read_only, NULL, MS_REMOUNT | MS_BIND | MS_RDONLY | flags, NULL) < 0)
        return -1;
    fds_add(fds, open(top, O_PATH | O_CLOEXEC));
    fds_add(fds, open(read_only, O_PATH | O_CLOEXEC));
    return umount2(top, MNT_DETACH) < 0 ? -1 : rmdir(top);
}

/* It is sent while it is still empty, so that the supervisor confines itself while we fill it. */
static int send_root(bool has_checkpoints, struct error *err)
{
    AUTO_FDS struct fds root = { { open("/", O_PATH | O_CLOEXEC) }, 1 };
    if (has_checkpoints && open_checkpoints(&root) < 0)
        return error_errno(err, ERROR_UNAVAILABLE, "cannot mount the folder for checkpoints");
    if (fds_valid(&root) < 0 ||
        packet_send(FACTORY_PACKETS_FD, &(struct packet){ .type = PACKET_ROOT }, &root) < 0)
        return error_errno(err, ERROR_SANDBOX, "cannot send the guests' root to the supervisor");
    return 0;
}

static int build_root(const struct spawn_setup *setup, struct container *container, struct factory *factory,
                      struct error *err)
{
    if (container_become_user(container, err) < 0 || settle_in(err) < 0)
        return -1;
    /* With a template, the first cell is not needed until Python has started. */
    factory->early_init_fd = factory->may_start_template || factory->mounter_fd >= 0
                                 ? -1
                                 : init_start_early(FACTORY_PACKETS_FD, factory->plan);
    if (root_make(err) < 0 || send_root(record_text(setup->record, "has_checkpoints"), err) < 0)
        return -1;
    return root_fill(factory->plan, &container->sources[0], err);
}

/* The old /proc shows the dead factory's PID namespace. */
static int reuse_root(struct error *err)
{
    if (mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) < 0)
        return error_errno(err, ERROR_UNAVAILABLE, "cannot mount /proc for the guest");
    return settle_in(err);
}

/* The spawner's other descriptors lead to the host's files, so they go before any guest or template starts.
 */
static int take_descriptors(struct factory *factory, const struct fds *fds, struct error *err)
{
    int *other_fd = factory->mounter_fd >= 0 ? &factory->mounter_fd : &factory->early_init_fd;
    const int from[] = { 0, 1, 2, FACTORY_PACKETS_FD, *other_fd };
    const int to[] = { 0, 1, 2, FACTORY_PACKETS_FD, FACTORY_PACKETS_FD + 1 };
    const uint64_t may_trace = UINT64_C(1) << CAP_SYS_PTRACE; /* only in the Sandbox's user namespace */
    bool has_other = *other_fd >= 0;
    if ((fds->count > FACTORY_SAMPLER &&
         (factory->sampler = factory_start_sampler(fds->fd[FACTORY_SAMPLER], may_trace)) < 0) ||
        fds_arrange(from, to, COUNT_OF(to) - !has_other) < 0)
        return error_errno(err, ERROR_SANDBOX, "cannot start the cell factory");
    *other_fd = has_other ? FACTORY_PACKETS_FD + 1 : -1;
    return 0;
}

/* `container` is NULL if the root has been built before. */
static _Noreturn void become_factory(const struct spawn_setup *setup, struct container *container,
                                     const struct fds *fds)
{
    struct factory factory = { record_nested(setup->record, "plan"),
                               record_text(setup->record, "has_template") != NULL, -1,
                               setup->mounter > 0 ? setup->mounter_fd : -1 };
    struct error err;
    if (dup2(fds->fd[FACTORY_PACKETS], FACTORY_PACKETS_FD) < 0)
        _exit(1);
    if ((container ? build_root(setup, container, &factory, &err) : reuse_root(&err)) < 0 ||
        take_descriptors(&factory, fds, &err) < 0)
        packet_send_failure(FACTORY_PACKETS_FD, 0, &err);
    else
        factory_serve(&factory);
    _exit(0);
}

/* This fails only if the factory is dead already, and then the Sandbox does not open. */
static void keep_namespaces(pid_t pid, struct fds *kept)
{
    static const char *const names[] = { [KEPT_USER_NAMESPACE] = "user", [KEPT_MOUNT_NAMESPACE] = "mnt" };
    for (size_t i = 0; i < KEPT_COUNT; i++) {
        char path[48];
        text_format(path, sizeof path, "/proc/%d/ns/%s", pid, names[i]);
        fds_add(kept, open(path, O_RDONLY | O_CLOEXEC));
    }
}

static pid_t start_first(struct spawn_setup *setup, const struct fds *fds, struct error *err)
{
    struct container container = { namespaces_for(setup), setup->user, GUEST_ID, .shows_private_files = true,
                                   .plans = { record_nested(setup->record, "plan") } };
    pid_t pid = container_fork(&container, err);
    if (pid == 0)
        become_factory(setup, &container, fds);
    if (pid > 0)
        keep_namespaces(pid, &setup->kept);
    return pid;
}

/* In a child of the spawner, since there is no way back from these namespaces. The factory is its sibling. */
static pid_t clone_in_kept_root(const struct spawn_setup *setup)
{
    if (setns(setup->kept.fd[KEPT_USER_NAMESPACE], CLONE_NEWUSER) < 0 ||
        setns(setup->kept.fd[KEPT_MOUNT_NAMESPACE], CLONE_NEWNS) < 0 ||
        setresgid(GUEST_ID, GUEST_ID, GUEST_ID) < 0 || setresuid(GUEST_ID, GUEST_ID, GUEST_ID) < 0 ||
        rlimits_forbid_cores() < 0)
        return -1;
    return process_clone((CONTAINER_NAMESPACES & ~CLONE_NEWUSER) | CLONE_PARENT);
}

static pid_t start_again(const struct spawn_setup *setup, const struct fds *fds, struct error *err)
{
    AUTO_FDS struct fds report = { { -1, -1 }, 2 };
    pid_t pid, helper = pipe2(report.fd, O_CLOEXEC) < 0 ? -1 : fork();
    if (helper == 0) {
        if ((pid = clone_in_kept_root(setup)) == 0)
            become_factory(setup, NULL, fds);
        pid = pid < 0 ? -errno : pid;
        _exit(file_write_all(report.fd[1], &pid, sizeof pid) < 0);
    }
    fd_close(&report.fd[1]);
    if (helper < 0 || file_read_exactly(report.fd[0], &pid, sizeof pid) < 0)
        pid = -errno;
    if (helper > 0)
        TEMP_FAILURE_RETRY(waitpid(helper, NULL, 0));
    errno = -pid;
    return pid < 0 ? error_errno(err, ERROR_SANDBOX, "cannot start the cell factory again") : pid;
}

/* One serves this factory and any that replaces it. */
static int start_mounter(struct spawn_setup *setup, struct error *err)
{
    if (setup->mounter > 0 || setup->user.uid == geteuid() ||
        !record_text(record_nested(setup->record, "plan"), "overlay") || !overlay_needs_root() ||
        !mounts_may_clone())
        return 0;
    setup->mounter = overlay_mounter_start(setup->user, &setup->mounter_fd);
    return setup->mounter < 0 ? error_errno(err, ERROR_SANDBOX, "cannot start the overlays' mounter") : 0;
}

pid_t spawn_factory(struct spawn_setup *setup, const struct spawn_request *request, const struct fds *fds,
                    struct error *err)
{
    (void)request;
    if (fds->count <= FACTORY_PACKETS)
        return error_set(err, ERROR_SANDBOX, "the cell factory was given no socket");
    if (start_mounter(setup, err) < 0)
        return -1;
    pid_t pid = setup->kept.count == KEPT_COUNT ? start_again(setup, fds, err) : start_first(setup, fds, err);
    if (pid < 0 || !setup->cgroups || cgroup_tree_add_factory(setup->cgroups, pid) == 0)
        return pid;
    error_errno(err, ERROR_UNAVAILABLE, "cannot put the cell factory in its cgroup");
    kill(pid, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
    return -1;
}
