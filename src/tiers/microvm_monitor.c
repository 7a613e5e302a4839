/*
 * Confines the monitor as a cell is confined, in case a guest breaks into it.
 *
 * The supervisor starts a new program, which holds no job's data. That opens the host's files, and clones a
 * keeper into new namespaces as the supervisor's own child. The keeper builds the root and forks the monitor,
 * and ends, taking it along, when the supervisor does.
 */
#include "base/cleanup.h"
#include "base/files.h"
#include "base/process.h"
#include "jail/capabilities.h"
#include "jail/enter.h"
#include "jail/init.h"
#include "jail/landlock.h"
#include "jail/layout.h"
#include "jail/mounts.h"
#include "jail/remedy.h"
#include "jail/rlimits.h"
#include "jail/root.h"
#include "jail/seccomp.h"
#include "tiers/microvm.h"

#include <fcntl.h>
#include <grp.h>
#include <poll.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#define KVM_DEVICE "/dev/kvm"
/* Any folder that every host has and no plan uses will do: only this mount namespace sees it covered. */
#define PRIVATE_DEVICES "/dev/pts"
#define PLAN_BYTES_MAX ((size_t)1 << 20)

enum {
    PLAN_FD = MONITOR_STREAM_FD + 1,
    REPORT_FD,
    SUPERVISOR_FD,
    FIRST_CGROUP_FD
};

struct report {
    pid_t keeper;
    struct error error;
};

static _Noreturn void fail(const struct error *err)
{
    dprintf(STDERR_FILENO, "%s\n", err->text);
    _exit(1);
}

static _Noreturn void become_monitor(struct record plan)
{
    struct strings arguments = { 0 };
    struct error err;
    record_texts(plan, "arg", &arguments);
    if (arguments.count > 0 && !arguments.failed && capabilities_drop() == 0 &&
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && landlock_restrict() == 0 &&
        fds_close_from(MONITOR_STREAM_FD + 1) == 0 && seccomp_install(FILTER_MONITOR) == 0)
        execve(arguments.items[0], arguments.items, (char *[]){ NULL });
    error_errno(&err, ERROR_UNAVAILABLE, "cannot confine and start the monitor");
    fail(&err);
}

static int enter_root(struct record plan, struct sources *sources, struct error *err)
{
    if (root_open_sources(plan, sources, NULL, err) < 0)
        return -1;
    if (setresgid(GUEST_ID, GUEST_ID, GUEST_ID) < 0 || setresuid(GUEST_ID, GUEST_ID, GUEST_ID) < 0 ||
        rlimits_forbid_cores() < 0) {
        error_errno(err, ERROR_UNAVAILABLE, "cannot become the monitor's user");
        return remedy_for_namespaces(err);
    }
    return root_enter(plan, sources, err);
}

/* It keeps its capabilities, which are good only in here, so that the monitor cannot tamper with it. */
static _Noreturn void keep(struct record plan, struct sources *sources, int mapped_fd)
{
    struct error err;
    char go;
    close(REPORT_FD);
    if (file_read_exactly(mapped_fd, &go, 1) < 0)
        _exit(1);
    if (enter_root(plan, sources, &err) < 0)
        fail(&err);
    pid_t monitor = prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0 ? -1 : fork();
    if (monitor == 0)
        become_monitor(plan);
    struct pollfd ends[] = { { SUPERVISOR_FD, POLLIN, 0 }, { process_open(monitor), POLLIN, 0 } };
    if (ends[1].fd >= 0)
        TEMP_FAILURE_RETRY(poll(ends, COUNT_OF(ends), -1));
    _exit(0);
}

/* Root's monitor runs as a stranger, who may not open the host's device. It gets a node of its own. */
static int lend_kvm(struct identity user)
{
    struct stat device;
    if (stat(KVM_DEVICE, &device) < 0 || unshare(CLONE_NEWNS) < 0 ||
        mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0 ||
        mount("hutch", PRIVATE_DEVICES, "tmpfs", MS_NOSUID, "mode=755") < 0 ||
        mknod(PRIVATE_DEVICES "/kvm", S_IFCHR | 0600, device.st_rdev) < 0 ||
        chown(PRIVATE_DEVICES "/kvm", user.uid, user.gid) < 0)
        return -1;
    return mount(PRIVATE_DEVICES "/kvm", KVM_DEVICE, NULL, MS_BIND, NULL);
}

static int prepare(struct record plan, struct identity user, struct error *err)
{
    struct fds cgroups = { 0 };
    for (int fd = FIRST_CGROUP_FD; fcntl(fd, F_GETFD) >= 0; fd++)
        fds_add(&cgroups, fd);
    if (enter_cgroups(&cgroups, 0) < 0)
        return error_errno(err, ERROR_UNAVAILABLE, "cannot put the monitor in its cgroup");
    fds_close(&cgroups);
    if (user.uid == geteuid())
        return 0;
    if (setgroups(0, NULL) < 0 && getgroups(0, NULL) != 0)
        return error_errno(err, ERROR_UNAVAILABLE, "cannot take the monitor out of root's groups");
    /* Without it, the host's own node may still do. */
    if (record_text(plan, "kvm"))
        lend_kvm(user);
    return 0;
}

static int start_keeper(struct record plan, struct report *report)
{
    struct error *err = &report->error;
    struct sources sources = { 0 };
    struct identity user;
    int mapped[2];
    if (identity_choose(&user, err) < 0 || prepare(plan, user, err) < 0)
        return -1;
    if (pipe2(mapped, O_CLOEXEC) < 0)
        return error_errno(err, ERROR_SANDBOX, "cannot make a pipe for the monitor");
    /* Root opens the paths out here, where it can pass through other users' homes. */
    AUTO_CLOSE int trial_fd = user.uid == geteuid() ? -1 : mounts_clone("/dev/null");
    if (trial_fd >= 0 && root_open_sources(plan, &sources, NULL, err) < 0)
        return -1;
    if ((report->keeper = process_clone(NAMESPACE_FLAGS | CLONE_PARENT)) == 0) {
        close(mapped[1]);
        keep(plan, &sources, mapped[0]);
    }
    if (report->keeper > 0 &&
        identity_map(report->keeper, (struct identity){ GUEST_ID, GUEST_ID }, user) == 0)
        return file_write_all(mapped[1], "", 1);
    error_errno(err, ERROR_UNAVAILABLE, "cannot make a user namespace for the monitor");
    return remedy_for_namespaces(err);
}

int monitor_main(int argc, char **argv)
{
    AUTO_BUFFER struct buffer plan = { 0 };
    struct report report = { 0 };
    (void)argc, (void)argv;
    prctl(PR_SET_NAME, "hutch-keeper", 0, 0, 0);
    if (lseek(PLAN_FD, 0, SEEK_SET) < 0 || buffer_read_all(&plan, PLAN_FD, PLAN_BYTES_MAX) < 0)
        return 1;
    start_keeper(record_of(&plan), &report);
    return file_write_all(REPORT_FD, &report, sizeof report) < 0;
}

static int write_plan(const struct machine *machine)
{
    AUTO_BUFFER struct buffer plan = { 0 };
    qemu_describe(machine, &plan);
    if (machine->uses_kvm) {
        record_add_pair(&plan, "bind", KVM_DEVICE, KVM_DEVICE, strlen(KVM_DEVICE));
        record_add_text(&plan, "kvm", "");
    }
    AUTO_CLOSE int fd = memfd_create("plan", MFD_CLOEXEC);
    return fd < 0 || plan.failed || file_write_all(fd, plan.data, plan.size) < 0 ? -1 : fd_take(&fd);
}

static pid_t await_report(pid_t starter, int report_fd, struct error *err)
{
    struct report report;
    int got = file_read_exactly(report_fd, &report, sizeof report);
    TEMP_FAILURE_RETRY(waitpid(starter, NULL, 0));
    if (got < 0)
        return error_set(err, ERROR_SANDBOX, "the program that starts the monitor died");
    if (report.error.kind == ERROR_NONE)
        return report.keeper;
    if (report.keeper > 0)
        TEMP_FAILURE_RETRY(waitpid(report.keeper, NULL, 0));
    *err = report.error;
    return -1;
}

pid_t monitor_start(const struct machine *machine, const struct kernel_request *request, struct error *err)
{
    AUTO_CLOSE int plan_fd = write_plan(machine);
    AUTO_CLOSE int supervisor_fd = process_open(getpid());
    int report[2];
    if (plan_fd < 0 || supervisor_fd < 0 || pipe2(report, O_CLOEXEC) < 0)
        return error_errno(err, ERROR_SANDBOX, "cannot prepare the monitor");
    AUTO_CLOSE int report_fd = report[0];
    struct fds given = { { -1, request->log_fd, request->log_fd, request->stream_fd, plan_fd, report[1],
                           supervisor_fd },
                         FIRST_CGROUP_FD };
    for (size_t i = 0; i < request->cgroups.count; i++)
        fds_add(&given, request->cgroups.fd[i]);
    pid_t starter = process_spawn(PROCESS_SELF, (char *[]){ "hutch", MONITOR_COMMAND, NULL },
                                  (char *[]){ NULL }, &given, err);
    close(report[1]);
    return starter < 0 ? -1 : await_report(starter, report_fd, err);
}
