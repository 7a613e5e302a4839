#include "base/cleanup.h"
#include "base/files.h"
#include "base/process.h"
#include "jail/enter.h"
#include "jail/init.h"
#include "jail/mounts.h"
#include "jail/remedy.h"
#include "jail/rlimits.h"
#include "jail/root.h"
#include "jail/slotted.h"
#include "tiers/gvisor.h"
#include "wire/protocol.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#define GUEST_ROOT GVISOR_ROOTFS SLOTTED_GUEST_ROOT

struct launch {
    const struct gvisor *gvisor;
    const struct kernel_request *request;
    struct sources guest_sources, runsc_sources;
};

static void launch_close(struct launch *launch)
{
    while (launch->guest_sources.count > 0)
        fd_close(&launch->guest_sources.fd[--launch->guest_sources.count]);
    while (launch->runsc_sources.count > 0)
        fd_close(&launch->runsc_sources.fd[--launch->runsc_sources.count]);
}

static int open_sources(struct launch *launch, const struct identity *lend_to, struct error *err)
{
    if (root_open_sources(record_of(launch->gvisor->guest_plan), &launch->guest_sources, lend_to, err) < 0)
        return -1;
    return root_open_sources(record_of(&launch->gvisor->runsc_plan), &launch->runsc_sources, lend_to, err);
}

/* The guests' root is built first and in place, so that the plan's links lead where they should. */
static int enter_root(struct launch *launch, struct error *err)
{
    if (root_enter(record_of(launch->gvisor->guest_plan), &launch->guest_sources, err) < 0)
        return -1;
    AUTO_CLOSE int guest_root_fd = mounts_clone("/");
    if (root_enter(record_of(&launch->gvisor->runsc_plan), &launch->runsc_sources, err) < 0)
        return -1;
    if (mounts_attach(guest_root_fd, GUEST_ROOT) < 0 || umount2(GUEST_ROOT "/proc", MNT_DETACH) < 0 ||
        mount("state", "/tmp", "tmpfs", MS_NOSUID | MS_NODEV | MS_NOEXEC, "size=16m") < 0)
        return error_errno(err, ERROR_UNAVAILABLE, "cannot mount runsc's bundle");
    return 0;
}

static int confine(struct launch *launch, struct error *err)
{
    if (enter_cgroups(&launch->request->cgroups, 0) < 0)
        return error_errno(err, ERROR_UNAVAILABLE, "cannot put runsc in its cgroup");
    /* Until the user changes, we may still pass through the caller's private folders. */
    if (open_sources(launch, NULL, err) < 0)
        return -1;
    /* A change of user clears the parent-death signal, so that comes after. */
    if (setresgid(0, 0, 0) < 0 || setresuid(0, 0, 0) < 0 || prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) < 0 ||
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || rlimits_forbid_cores() < 0 || setsid() < 0) {
        error_errno(err, ERROR_UNAVAILABLE, "cannot become runsc's user");
        return remedy_for_namespaces(err);
    }
    /* With no cgroup to stop it, the kernel should be the first that the host's OOM killer takes. */
    if (launch->request->cgroups.count == 0 && prctl(PR_SET_DUMPABLE, 1, 0, 0, 0) == 0)
        file_write_at(AT_FDCWD, "/proc/self/oom_score_adj", "1000");
    return enter_root(launch, err);
}

/* In the agent's place, so that the caller gets the right kind of error without our waiting for it. */
static void report(int stream_fd, const struct error *err)
{
    const struct frame_header header = { .size = (uint32_t)(sizeof err->kind + strlen(err->text)),
                                         .type = MSG_FAILED };
    if (file_write_all(stream_fd, &header, sizeof header) == 0)
        file_write_all(stream_fd, err, header.size);
}

static _Noreturn void run_inside(struct launch *launch, int mapped_fd)
{
    const struct kernel_request *request = launch->request;
    const int from[] = { request->stream_fd, request->stream_fd, request->log_fd }, to[] = { 0, 1, 2 };
    struct error err;
    char go;
    if (file_read_exactly(mapped_fd, &go, 1) < 0)
        _exit(1);
    if (confine(launch, &err) < 0) {
        report(request->stream_fd, &err);
    } else if (fds_arrange(from, to, COUNT_OF(to)) == 0) {
        process_reset_signals();
        execve(gvisor_command[0], (char *const *)gvisor_command, (char *const[]){ NULL });
        error_errno(&err, ERROR_UNAVAILABLE, "cannot run runsc, which must be a statically linked program");
        report(STDOUT_FILENO, &err);
    }
    _exit(1);
}

/* Root opens the paths out here, where it can pass through other users' homes and lend private folders. */
static int open_sources_as_root(struct launch *launch, struct error *err)
{
    AUTO_CLOSE int probe_fd = launch->gvisor->host.uid == geteuid() ? -1 : mounts_clone("/dev/null");
    return probe_fd < 0 ? 0 : open_sources(launch, &launch->gvisor->host, err);
}

pid_t gvisor_start(const struct gvisor *gvisor, const struct kernel_request *request, struct error *err)
{
    __attribute__((cleanup(launch_close))) struct launch launch = { .gvisor = gvisor, .request = request };
    AUTO_FDS struct fds mapped = { { -1, -1 }, 2 };
    if (open_sources_as_root(&launch, err) < 0)
        return -1;
    if (pipe2(mapped.fd, O_CLOEXEC) < 0)
        return error_errno(err, ERROR_SANDBOX, "cannot make a pipe");
    pid_t pid = process_clone(NAMESPACE_FLAGS);
    if (pid == 0) {
        fd_close(&mapped.fd[1]);
        run_inside(&launch, mapped.fd[0]);
    }
    if (pid > 0 && identity_map(pid, (struct identity){ 0, 0 }, gvisor->host) == 0 &&
        file_write_all(mapped.fd[1], "", 1) == 0)
        return pid;
    error_errno(err, ERROR_UNAVAILABLE, "cannot make a user namespace for runsc");
    remedy_for_namespaces(err);
    fds_close(&mapped);
    if (pid > 0)
        TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
    return -1;
}
