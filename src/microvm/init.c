/* PID 1 of a microVM: makes the kernel ready, runs the agent, and stops the machine when that ends. */
#include "base/cleanup.h"
#include "base/files.h"
#include "base/process.h"
#include "microvm/microvm.h"
#include "protocol/commands.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/reboot.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <termios.h>

/* Older kernels' copy needs <sys/socket.h> first. */
#include <linux/vm_sockets.h>

enum {
    PORT_TRIES = 30000,
    PORT_PAUSE_US = 2000,
    CONNECT_WAIT_S = 60, /* the default of 2 s is too short for a busy host */
    CLOSE_WAIT_S = 5,
    OPEN_FILES_MAX = 1 << 19
};

static int mount_at(const char *source, const char *target, const char *type, unsigned long flags)
{
    return file_make_folders(target, 0755) < 0 ? -1 : mount(source, target, type, flags, NULL);
}

/* pivot_root, which the cell factory needs, refuses to leave the kernel's first mount. A copy of it will do.
 */
static int leave_first_mount(void)
{
    if (mount_at("/", "/next", NULL, MS_BIND) < 0 || chdir("/next") < 0 ||
        mount(".", "/", NULL, MS_MOVE, NULL) < 0)
        return -1;
    return chroot(".") < 0 ? -1 : chdir("/");
}

static int mount_kernel_folders(void)
{
    const unsigned long plain = MS_NOSUID | MS_NODEV | MS_NOEXEC;
    if (mount_at("dev", "/dev", "devtmpfs", MS_NOSUID) < 0 || mount_at("proc", "/proc", "proc", plain) < 0 ||
        mount_at("sys", "/sys", "sysfs", plain) < 0)
        return -1;
    return mount_at("cgroup", "/sys/fs/cgroup", "cgroup2", plain);
}

static int load_modules(void)
{
    for (int i = 0;; i++) {
        char path[32];
        text_format(path, sizeof path, "/module%d.ko", i);
        AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
        if (fd < 0)
            return file_write_at(AT_FDCWD, "/proc/sys/kernel/modules_disabled", "1") < 0 && errno != ENOENT
                       ? -1
                       : 0;
        if (syscall(SYS_finit_module, fd, "", 0) < 0 && errno != EEXIST)
            return -1;
    }
}

static int mount_disk(int letter, const char *name)
{
    char device[16], folder[64];
    text_format(device, sizeof device, "/dev/vd%c", letter);
    text_format(folder, sizeof folder, MICROVM_DISKS "/%s", name);
    return mount_at(device, folder, "squashfs", MS_RDONLY | MS_NOSUID | MS_NODEV);
}

static int mount_disks_by_serial(void)
{
    for (int letter = 'a';; letter++) {
        char path[64], serial[24];
        text_format(path, sizeof path, "/sys/block/vd%c/serial", letter);
        if (file_read_at(AT_FDCWD, path, serial, sizeof serial) < 0)
            return errno == ENOENT ? 0 : -1;
        if (mount_disk(letter, serial) < 0)
            return -1;
    }
}

static int mount_disks(void)
{
    char *names = getenv(MICROVM_DISKS_VARIABLE);
    if (!names)
        return mount_disks_by_serial();
    for (int letter = 'a'; names && *names; letter++)
        if (mount_disk(letter, strsep(&names, ",")) < 0)
            return -1;
    return 0;
}

/* The kernel's own defaults are for a machine with one user. */
static int raise_limits(void)
{
    return setrlimit(RLIMIT_NOFILE, &(struct rlimit){ OPEN_FILES_MAX, OPEN_FILES_MAX });
}

/* The host restarts a machine that has printed nothing, assuming that it has not read the channel: see
 * `stall_ms`. */
static int announce(void)
{
    return dprintf(STDERR_FILENO, "hutch: booted\n") < 0 ? -1 : tcdrain(STDERR_FILENO);
}

static int open_connected_port(void)
{
    AUTO_CLOSEDIR DIR *ports = file_list_at(AT_FDCWD, "/sys/class/virtio-ports");
    const struct dirent *entry = ports ? file_list_next(ports) : NULL;
    char path[PATH_MAX];
    if (!entry || text_format(path, sizeof path, "/dev/%s", entry->d_name) < 0)
        return -1;
    AUTO_CLOSE int fd = open(path, O_RDWR | O_CLOEXEC);
    /* Until the host's end is known to be there, a read would look like the end of the stream. */
    return fd < 0 || poll(&(struct pollfd){ fd, 0, 0 }, 1, 0) != 0 ? -1 : fd_take(&fd);
}

/* The port appears a moment after its driver. */
static int open_port(void)
{
    int fd = -1;
    for (int i = 0; i < PORT_TRIES && (fd = open_connected_port()) < 0; i++)
        usleep(PORT_PAUSE_US);
    return fd;
}

/* A write to vsock is only queued. With SO_LINGER the last close waits for it, before the machine stops. */
static int open_vsock(void)
{
    const struct sockaddr_vm host = { AF_VSOCK, .svm_port = MICROVM_VSOCK_PORT, .svm_cid = VMADDR_CID_HOST };
    const struct linger linger = { true, CLOSE_WAIT_S };
    const struct timeval patience = { CONNECT_WAIT_S, 0 };
    AUTO_CLOSE int fd = socket(AF_VSOCK, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_LINGER, &linger, sizeof linger) < 0 ||
        setsockopt(fd, AF_VSOCK, SO_VM_SOCKETS_CONNECT_TIMEOUT, &patience, sizeof patience) < 0 ||
        connect(fd, (const struct sockaddr *)&host, sizeof host) < 0)
        return -1;
    return fd_take(&fd);
}

static int take_channel(void)
{
    AUTO_CLOSE int fd = getenv(MICROVM_VSOCK_VARIABLE) ? open_vsock() : open_port();
    return fd < 0 || dup2(fd, STDIN_FILENO) < 0 || dup2(fd, STDOUT_FILENO) < 0 ? -1 : 0;
}

static const struct {
    const char *name;
    int (*run)(void);
} steps[] = {
    { "leave the first mount", leave_first_mount }, /* before the other mounts, which would be left behind */
    { "mount /dev, /proc and /sys", mount_kernel_folders },
    { "load the modules", load_modules },
    { "mount the disks", mount_disks },
    { "raise the limits", raise_limits },
    { "write to the console", announce },
    { "open the channel", take_channel },
};

static int run_agent(void)
{
    struct error err;
    char *argv[] = { "hutch", AGENT_COMMAND, NULL };
    int status = 0;
    pid_t agent = process_spawn("/init", argv, (char *[]){ NULL }, &(struct fds){ { 0, 1, 2 }, 3 }, &err);
    if (agent < 0)
        return dprintf(STDERR_FILENO, "hutch: %s\n", err.text);
    for (pid_t ended = 0; ended != agent && ended >= 0;)
        ended = wait(&status);
    return dprintf(STDERR_FILENO, "hutch: the agent ended, with wait status %d\n", status);
}

static int run(bool is_probe)
{
    for (size_t i = 0; i < COUNT_OF(steps); i++)
        if (steps[i].run() < 0)
            return dprintf(STDERR_FILENO, "hutch: cannot %s: %s\n", steps[i].name, strerror(errno));
    return is_probe ? file_write_all(STDOUT_FILENO, MICROVM_PROBE_ANSWER, strlen(MICROVM_PROBE_ANSWER))
                    : run_agent();
}

int microvm_init_main(int argc, char **argv)
{
    /* Anywhere else, as in a container's PID 1, these steps would do harm. Only our initramfs has the mark.
     */
    if (getpid() != 1 || access("/hutch-initramfs", F_OK) < 0) {
        dprintf(STDERR_FILENO, "hutch: " MICROVM_INIT_COMMAND " is only for a microVM's kernel to run\n");
        return 1;
    }
    run(text_equal(argv[argc - 1], MICROVM_PROBE_ARGUMENT));
    tcdrain(STDERR_FILENO);
    close(STDIN_FILENO);
    close(STDOUT_FILENO);
    return reboot(RB_AUTOBOOT);
}
