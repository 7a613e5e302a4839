/* Asks systemd for a scope: a new cgroup that holds only this process and is delegated to it. */
#include "base/buffer.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/process.h"
#include "base/strings.h"
#include "limits/cgroup_tree.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

#define MOVE_DEADLINE_US (10 * US_PER_S)
#define MOVE_POLL_US 500

bool systemd_is_running(void)
{
    return access("/run/systemd/system", F_OK) == 0;
}

/* Seen from a container that shares the host's bus, our pid would name some other process. */
static int check_bus(const struct sockaddr_un *bus, struct error *err)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || connect(fd, (const struct sockaddr *)bus, sizeof *bus) < 0 ||
        getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0)
        return error_errno(err, cgroup_error_kind(), "cannot ask systemd for a cgroup at %s", bus->sun_path);
    return peer.pid > 0 ? 0 : error_set(err, ERROR_UNAVAILABLE, "systemd is outside this PID namespace");
}

/* busctl comes with systemd, so hosts without systemd need no D-Bus library. */
static void build_command(struct strings *command, const char *bus_path, const char *unit)
{
    strings_add(command, access("/usr/bin/busctl", X_OK) == 0 ? "/usr/bin/busctl" : "/bin/busctl");
    strings_addf(command, "--address=unix:path=%s", bus_path);
    const char *const call[] = { "--timeout=10",
                                 "call",
                                 "org.freedesktop.systemd1",
                                 "/org/freedesktop/systemd1",
                                 "org.freedesktop.systemd1.Manager",
                                 "StartTransientUnit",
                                 "ssa(sv)a(sa(sv))",
                                 unit,
                                 "fail" };
    /* Three properties. The last two values, the pid and a count of further units, follow below. */
    const char *const properties[] = { "3", "Delegate",           "b",    "true", "CollectMode",
                                       "s", "inactive-or-failed", "PIDs", "au",   "1" };
    for (size_t i = 0; i < COUNT_OF(call); i++)
        strings_add(command, call[i]);
    for (size_t i = 0; i < COUNT_OF(properties); i++)
        strings_add(command, properties[i]);
    strings_addf(command, "%d", getpid());
    strings_add(command, "0");
}

/* busctl prints the path of the job that systemd queued, or else the reason. */
static int call_systemd(const struct strings *command, struct error *err)
{
    AUTO_BUFFER struct buffer answer = { 0 };
    int ends[2];
    if (command->failed || pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, cgroup_error_kind(), "cannot ask systemd for a cgroup");
    AUTO_CLOSE int answer_fd = ends[0];
    uint64_t start_us = clock_now_us();
    const struct fds output = { { -1, ends[1], ends[1] }, 3 };
    pid_t pid = process_spawn(command->items[0], command->items, (char *[]){ NULL }, &output, err);
    close(ends[1]);
    if (pid < 0) {
        err->kind = cgroup_error_kind();
        return -1;
    }
    buffer_read_all(&answer, answer_fd, 4096);
    fd_close(&answer_fd);
    TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
    const char *text = buffer_text(&answer);
    if (text_starts(text, "o \""))
        return 0;
    bool timed_out = clock_now_us() - start_us >= MOVE_DEADLINE_US; /* busctl is given as long */
    return error_set(err, timed_out ? ERROR_SANDBOX : ERROR_UNAVAILABLE, "systemd gave no cgroup: %.*s",
                     (int)strcspn(text, "\n"), text);
}

static int await_move(const char *unit, struct error *err)
{
    for (uint64_t start_us = clock_now_us(); clock_now_us() - start_us < MOVE_DEADLINE_US;) {
        char memberships[4096];
        if (file_read_at(AT_FDCWD, "/proc/self/cgroup", memberships, sizeof memberships) == 0 &&
            strstr(memberships, unit))
            return 0;
        usleep(MOVE_POLL_US);
    }
    return error_set(err, ERROR_SANDBOX, "systemd did not start %s", unit);
}

int systemd_enter_scope(struct error *err)
{
    AUTO_STRINGS struct strings command = { 0 };
    struct sockaddr_un bus = { AF_UNIX, "/run/dbus/system_bus_socket" };
    char unit[64];
    if (geteuid() != 0)
        text_format(bus.sun_path, sizeof bus.sun_path, "/run/user/%u/bus", geteuid());
    if (check_bus(&bus, err) < 0)
        return -1;
    text_format(unit, sizeof unit, "hutch-%d-%" PRIx64 ".scope", getpid(), clock_now_us());
    build_command(&command, bus.sun_path, unit);
    return call_systemd(&command, err) < 0 ? -1 : await_move(unit, err);
}
