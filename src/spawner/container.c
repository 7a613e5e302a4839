#include "spawner/container.h"

#include "base/cleanup.h"
#include "base/files.h"
#include "base/process.h"
#include "confine/advice.h"
#include "confine/mounts.h"
#include "confine/rlimits.h"
#include "protocol/layout.h"

#include <fcntl.h>
#include <sys/wait.h>

static int open_sources(struct container *container, const struct identity *idmap_to, struct error *err)
{
    for (size_t i = 0; i < CONTAINER_ROOTS_MAX; i++)
        if (root_open_sources(container->plans[i], &container->sources[i], idmap_to, err) < 0)
            return -1;
    return 0;
}

static void close_sources(struct container *container)
{
    for (struct sources *each = container->sources; each < container->sources + CONTAINER_ROOTS_MAX; each++)
        while (each->count > 0)
            fd_close(&each->fd[--each->count]);
}

/* Root opens the paths out here, where it can pass through other users' homes and map private folders. */
static int prepare_as_root(struct container *container, struct error *err)
{
    if (container->host_user.uid == geteuid())
        return 0;
    if (identity_leave_groups(container->host_user) < 0)
        return error_errno(err, ERROR_UNAVAILABLE, "cannot leave root's groups");
    const struct identity *idmap_to = container->shows_private_files ? &container->host_user : NULL;
    return mounts_may_clone() ? open_sources(container, idmap_to, err) : 0;
}

static int release_child(const struct container *container, pid_t pid, int go_fd, struct error *err)
{
    const struct identity inner = { container->inner_id, container->inner_id };
    if (pid < 0 ||
        (container->namespaces & CLONE_NEWUSER && identity_map(pid, inner, container->host_user) < 0)) {
        error_errno(err, ERROR_UNAVAILABLE, "cannot make a user namespace");
        return advice_for_namespaces(err);
    }
    if (container->cgroups && cgroup_tree_add_process(container->cgroups, container->cgroup_id, pid) < 0)
        return error_errno(err, ERROR_UNAVAILABLE, "cannot put a new process in its cgroup");
    return file_write_all(go_fd, "", 1) < 0 ? error_errno(err, ERROR_SANDBOX, "cannot start a new process")
                                            : 0;
}

static pid_t fork_prepared(struct container *container, struct error *err)
{
    AUTO_FDS struct fds go = { { -1, -1 }, 2 };
    char byte;
    if (pipe2(go.fd, O_CLOEXEC) < 0)
        return error_errno(err, ERROR_SANDBOX, "cannot make a pipe");
    pid_t pid = process_clone(container->namespaces);
    if (pid == 0) {
        fd_close(&go.fd[1]);
        if (file_read_exactly(go.fd[0], &byte, 1) < 0)
            _exit(1);
        return 0;
    }
    if (release_child(container, pid, go.fd[1], err) == 0)
        return pid;
    fds_close(&go);
    if (pid > 0)
        TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
    return -1;
}

pid_t container_fork(struct container *container, struct error *err)
{
    pid_t pid = prepare_as_root(container, err) < 0 ? -1 : fork_prepared(container, err);
    if (pid != 0)
        close_sources(container);
    return pid;
}

int container_become_user(struct container *container, struct error *err)
{
    uid_t id = container->inner_id;
    /* Until the user changes, we may still pass through the caller's private folders. */
    if (open_sources(container, NULL, err) < 0)
        return -1;
    if (setresgid(id, id, id) == 0 && setresuid(id, id, id) == 0 && rlimits_forbid_cores() == 0)
        return 0;
    error_errno(err, ERROR_UNAVAILABLE, "cannot become the Sandbox's user");
    return advice_for_namespaces(err);
}

static bool is_passing_fault(int cause)
{
    return cause == ENOMEM || cause == EAGAIN || cause == EMFILE || cause == ENFILE || cause == EINTR ||
           (cause == ENOSPC && !advice_forbidden_namespace());
}

static int report_probe(struct error *err)
{
    if (is_passing_fault(errno))
        err->kind = ERROR_SANDBOX;
    return -1;
}

int container_probe(struct error *err)
{
    struct container container = { CONTAINER_NAMESPACES, .inner_id = GUEST_ID };
    AUTO_FDS struct fds report = { { -1, -1 }, 2 };
    if (pipe2(report.fd, O_CLOEXEC) < 0)
        return error_errno(err, ERROR_SANDBOX, "cannot make a pipe");
    errno = 0;
    pid_t pid = identity_choose(&container.host_user, err) < 0 ? -1 : container_fork(&container, err);
    if (pid < 0)
        return report_probe(err);
    if (pid == 0) {
        *err = (struct error){ ERROR_NONE };
        if (container_become_user(&container, err) < 0 || root_make(err) < 0)
            report_probe(err);
        _exit(file_write_all(report.fd[1], err, sizeof *err) < 0);
    }
    fd_close(&report.fd[1]);
    if (file_read_exactly(report.fd[0], err, sizeof *err) < 0)
        error_set(err, ERROR_SANDBOX, "a trial of container isolation died");
    TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
    return err->kind == ERROR_NONE ? 0 : -1;
}
