/* In the spawner: starts runsc as PID 1 of its own namespaces. */
#include "base/cleanup.h"
#include "base/files.h"
#include "base/process.h"
#include "confine/mounts.h"
#include "gvisor/enter.h"
#include "gvisor/gvisor.h"
#include "protocol/frames.h"
#include "spawner/container.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/prctl.h>

#define GUEST_ROOT GVISOR_ROOTFS GVISOR_GUEST_ROOT

enum {
    GUEST_PLAN,
    RUNSC_PLAN
};

/* The guests' root is built first and in place, so that the plan's links lead where they should. */
static int enter_root(struct container *container, struct error *err)
{
    if (root_make(err) < 0 ||
        root_fill(container->plans[GUEST_PLAN], &container->sources[GUEST_PLAN], err) < 0)
        return -1;
    AUTO_CLOSE int guest_root_fd = mounts_clone("/");
    if (root_make(err) < 0 ||
        root_fill(container->plans[RUNSC_PLAN], &container->sources[RUNSC_PLAN], err) < 0)
        return -1;
    if (mounts_attach(guest_root_fd, GUEST_ROOT) < 0 || umount2(GUEST_ROOT "/proc", MNT_DETACH) < 0 ||
        mount("state", "/tmp", "tmpfs", MS_NOSUID | MS_NODEV | MS_NOEXEC, "size=16m") < 0)
        return error_errno(err, ERROR_UNAVAILABLE, "cannot mount runsc's bundle");
    return 0;
}

static int confine(struct container *container, struct error *err)
{
    if (container_become_user(container, err) < 0)
        return -1;
    /* A change of user clears the parent-death signal, so that comes after. */
    if (prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        setsid() < 0)
        return error_errno(err, ERROR_UNAVAILABLE, "cannot confine runsc");
    /* With no cgroup to stop it, the kernel should be the first that the host's OOM killer takes. */
    if (!container->cgroups && prctl(PR_SET_DUMPABLE, 1, 0, 0, 0) == 0)
        file_write_at(AT_FDCWD, "/proc/self/oom_score_adj", "1000");
    return enter_root(container, err);
}

/* In the agent's place, so that the caller gets the right kind of error without our waiting for it. */
static void report(int stream_fd, const struct error *err)
{
    const struct frame_header header = { .size = (uint32_t)(sizeof err->kind + strlen(err->text)),
                                         .type = MSG_FAILED };
    if (file_write_all(stream_fd, &header, sizeof header) == 0)
        file_write_all(stream_fd, err, header.size);
}

static _Noreturn void become_runsc(struct container *container, const int *given)
{
    const int from[] = { given[KERNEL_STREAM], given[KERNEL_STREAM], given[KERNEL_LOG] }, to[] = { 0, 1, 2 };
    struct error err;
    if (confine(container, &err) < 0) {
        report(given[KERNEL_STREAM], &err);
    } else if (fds_arrange(from, to, COUNT_OF(to)) == 0) {
        process_reset_signals();
        execve(gvisor_command[0], (char *const *)gvisor_command, (char *const[]){ NULL });
        error_errno(&err, ERROR_UNAVAILABLE, "cannot run runsc, which must be a statically linked program");
        report(STDOUT_FILENO, &err);
    }
    _exit(1);
}

pid_t gvisor_spawn_runsc(struct spawn_setup *setup, const struct spawn_request *request,
                         const struct fds *fds, struct error *err)
{
    struct container container = {
        .namespaces = CONTAINER_NAMESPACES,
        .cgroups = setup->cgroups,
        .cgroup_id = request->cgroup_id,
        .shows_private_files = true,
        .plans = { record_nested(setup->record, "plan"), record_nested(setup->record, "runsc_plan") },
    };
    if (fds->count != KERNEL_FD_COUNT)
        return error_set(err, ERROR_SANDBOX, "a kernel's descriptors did not arrive");
    pid_t pid = identity_choose(&container.host_user, err) < 0 ? -1 : container_fork(&container, err);
    if (pid == 0)
        become_runsc(&container, fds->fd);
    return pid;
}
