/*
 * In the spawner: confines the monitor, QEMU or Firecracker, as a cell is confined, in case a guest breaks
 * into it. An init in new namespaces builds the monitor's root, forks it, and ends with it or with the
 * spawner.
 *
 * Firecracker's jailer must start as the host's root. It gets the same root folder and namespaces, but no
 * user namespace, and it changes the user itself.
 */
#include "base/cleanup.h"
#include "base/process.h"
#include "confine/capabilities.h"
#include "confine/landlock.h"
#include "confine/seccomp.h"
#include "microvm/microvm.h"
#include "protocol/layout.h"
#include "spawner/container.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#define KVM_DEVICE "/dev/kvm"
/* Any folder that every host has and no plan uses will do: only this mount namespace sees it covered. */
#define PRIVATE_DEVICES "/dev/pts"

static _Noreturn void fail(int log_fd, const struct error *err)
{
    dprintf(log_fd, "%s\n", err->text);
    _exit(1);
}

const struct monitor *monitor_named(const char *name)
{
    return name && text_equal(name, firecracker_monitor.name) ? &firecracker_monitor : &qemu_monitor;
}

/* The jailer needs its capabilities, and Landlock would forbid its mounts. */
static int confine_monitor(const struct machine *machine)
{
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return -1;
    if (machine_has(machine, PART_JAILER))
        return seccomp_install(FILTER_JAILER);
    return capabilities_drop() < 0 || landlock_restrict(NULL) < 0 ? -1
                                                                  : seccomp_install(machine->monitor->filter);
}

static _Noreturn void become_monitor(const struct machine *machine, struct record plan)
{
    struct strings arguments = { 0 };
    struct error err;
    record_texts(plan, "arg", &arguments);
    process_reset_signals();
    if (machine->monitor->listen_for_guest)
        close(MONITOR_STREAM_FD);
    if (arguments.count > 0 && !arguments.failed && confine_monitor(machine) == 0)
        execve(arguments.items[0], arguments.items, (char *[]){ NULL });
    error_errno(&err, ERROR_UNAVAILABLE, "cannot confine and start the monitor");
    fail(STDERR_FILENO, &err);
}

/* A change of user undoes both. */
static int protect_init(void)
{
    return prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) < 0 ? -1 : prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
}

/* The init will hold a guest's bytes, so it first gives up its privileges. */
static int forward_stream(const struct machine *machine, int listener_fd, pid_t monitor)
{
    if ((machine_has(machine, PART_JAILER) && identity_become(machine->user) < 0) ||
        capabilities_keep(0) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || protect_init() < 0)
        return -1;
    return vsock_forward(listener_fd, monitor, MONITOR_STREAM_FD);
}

static _Noreturn void run_monitor(const struct machine *machine, struct record plan)
{
    struct error err;
    int listener_fd = -1;
    if (machine->monitor->listen_for_guest &&
        (listener_fd = machine->monitor->listen_for_guest(machine)) < 0) {
        error_errno(&err, ERROR_UNAVAILABLE, "cannot make the monitor's socket");
        fail(STDERR_FILENO, &err);
    }
    pid_t monitor = fork();
    if (monitor == 0)
        become_monitor(machine, plan);
    if (monitor > 0 && listener_fd >= 0)
        _exit(forward_stream(machine, listener_fd, monitor) < 0);
    _exit(monitor < 0 || TEMP_FAILURE_RETRY(waitpid(monitor, NULL, 0)) < 0);
}

/* It is not dumpable, so the monitor cannot tamper with it. */
static _Noreturn void become_init(const struct machine *machine, struct container *container,
                                  const int *given)
{
    const int from[] = { STDIN_FILENO, given[KERNEL_LOG], given[KERNEL_LOG], given[KERNEL_STREAM] };
    const int to[] = { 0, 1, 2, MONITOR_STREAM_FD };
    struct error err;
    if (container_become_user(container, &err) < 0 || root_make(&err) < 0 ||
        root_fill(container->plans[0], &container->sources[0], &err) < 0)
        fail(given[KERNEL_LOG], &err);
    int null_fd = open("/dev/null", O_RDONLY);
    if (dup2(null_fd, STDIN_FILENO) < 0 || prctl(PR_SET_NAME, "hutch-vmm-init", 0, 0, 0) < 0 ||
        protect_init() < 0 || setsid() < 0 || fds_arrange(from, to, COUNT_OF(to)) < 0)
        _exit(1);
    run_monitor(machine, container->plans[0]);
}

/* Root's monitor runs as another user, who may not open the host's device. This mounts a node of that user's
 * over it, in a new mount namespace. */
static int make_kvm_node(struct identity user)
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

/* Our open folders, such as the cgroups, belong to the namespace that we came from, and cannot be mounted in
 * another. */
static int return_to(int namespace_fd, int folder_fd)
{
    return setns(namespace_fd, CLONE_NEWNS) < 0 ? -1 : fchdir(folder_fd);
}

pid_t monitor_start(struct machine *machine, const struct cgroup_tree *cgroups, uint32_t cgroup_id,
                    const int *given, struct error *err)
{
    AUTO_BUFFER struct buffer plan = { 0 };
    if (identity_choose(&machine->user, err) < 0)
        return -1;
    struct container container = { CONTAINER_NAMESPACES, machine->user, GUEST_ID, cgroups, cgroup_id };
    bool has_jailer = machine_has(machine, PART_JAILER); /* which makes a /dev/kvm of its own */
    if (has_jailer) {
        container.namespaces &= ~(uint64_t)CLONE_NEWUSER;
        container.inner_id = 0;
    }
    machine_show_parts(machine, &plan);
    machine->monitor->describe(machine, &plan);
    if (machine->uses_kvm && !has_jailer)
        record_add_pair(&plan, "bind", KVM_DEVICE, KVM_DEVICE, strlen(KVM_DEVICE));
    if (plan.failed)
        return error_no_memory(err);
    container.plans[0] = record_of(&plan);
    /* Without a node of its own, the host's may still do. The way back is tried first. */
    AUTO_CLOSE int namespace_fd = open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC);
    AUTO_CLOSE int folder_fd = open(".", O_PATH | O_CLOEXEC);
    bool needs_node = machine->uses_kvm && !has_jailer && machine->user.uid != geteuid() &&
                      return_to(namespace_fd, folder_fd) == 0;
    if (needs_node)
        make_kvm_node(machine->user);
    pid_t pid = container_fork(&container, err);
    if (pid == 0)
        become_init(machine, &container, given);
    if (needs_node)
        return_to(namespace_fd, folder_fd);
    return pid;
}

pid_t microvm_spawn_monitor(struct spawn_setup *setup, const struct spawn_request *request,
                            const struct fds *fds, struct error *err)
{
    struct field paths;
    if (fds->count != KERNEL_FD_COUNT || !record_field(setup->record, "paths", &paths) ||
        paths.size != sizeof(struct microvm_paths))
        return error_set(err, ERROR_SANDBOX, "a kernel's descriptors or files did not arrive");
    /* The guest kernel spends a sixty-fourth of its memory on describing the rest, and some more on tables.
     */
    struct machine machine = {
        .monitor = monitor_named(record_text(setup->record, "monitor")),
        .paths = (const struct microvm_paths *)paths.data,
        .uses_kvm = record_text(setup->record, "kvm") != NULL,
        .memory_bytes = request->memory_bytes + request->memory_bytes / 32 + MICROVM_GUEST_OVERHEAD_BYTES,
        .cpus = request->cpus,
    };
    return monitor_start(&machine, setup->cgroups, request->cgroup_id, fds->fd, err);
}
