/*
 * Stands in for a PID namespace, and for a limit on processes. The supervisor answers each call that starts a
 * process or names one, from the call's numbers alone. Any call that points into the guest's memory goes on
 * to the broker.
 *
 * A pid that has been checked can go to another process before the kernel acts on it. So a call that changes
 * or signals a process is let through only if it names the caller, and other signals are sent from here,
 * through /proc.
 */
#include "base/cleanup.h"
#include "base/files.h"
#include "base/process.h"
#include "confine/seccomp.h"
#include "landlock/broker.h"
#include "landlock/driver.h"
#include "landlock/layout.h"

#include <event2/event.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>

/* A decision is one of these, or 0 if the call has been made, or an errno. */
enum {
    LET_THROUGH = -1,
    FORWARDED = -2
};

struct call {
    struct landlock_driver *driver;
    int listener_fd;
    struct seccomp_notif notice;
    struct cell *cell; /* NULL for the factory and the templates */
    struct process_set processes;
};

static pid_t pid_argument(const struct call *call, size_t position)
{
    return (pid_t)call->notice.data.args[position];
}

/* The caller's thread, or its process. Neither number can be reused while the call waits. */
static bool is_caller(const struct call *call, pid_t pid)
{
    char status[2048];
    if (pid == (pid_t)call->notice.pid)
        return true;
    AUTO_CLOSE int fd = processes_open(&call->processes, (pid_t)call->notice.pid);
    return pid > 0 && file_read_at(fd, "status", status, sizeof status) == 0 &&
           file_field(status, "Tgid:", 0) == (uint64_t)pid;
}

static bool is_in_cell(const struct call *call, pid_t pid)
{
    return pid > 0 && process_tag(pid) == call->processes.tag;
}

static uint64_t count_tasks(const struct process_set *set)
{
    AUTO_PROCESS_WALK struct process_walk walk = processes_walk(set);
    struct process process;
    uint64_t tasks = 0;
    for (int fd; (fd = processes_next(&walk, &process)) >= 0; close(fd))
        tasks += process.threads;
    return walk.failed ? UINT64_MAX : tasks;
}

/* A count misses the forks that are still under way. Each task can have one, so a cell stays below twice its
 * limit. */
static int start_task(const struct call *call)
{
    if (!call->cell)
        return LET_THROUGH;
    struct landlock_cell *own = call->cell->driver_state;
    uint64_t limit = call->cell->config.sampled ? call->cell->config.processes : UINT64_MAX;
    if (own->tasks_at_most >= limit)
        own->tasks_at_most = count_tasks(&own->processes);
    if (own->tasks_at_most >= limit) {
        own->forks_refused++;
        return EAGAIN;
    }
    own->tasks_at_most++;
    own->processes.is_alone &=
        call->notice.data.nr == SYS_clone && (call->notice.data.args[0] & CLONE_THREAD);
    return LET_THROUGH;
}

/* A `group` of 1 means every process but the caller. */
static int signal_group(const struct call *call, long group, int signal_number)
{
    AUTO_PROCESS_WALK struct process_walk walk = processes_walk(&call->processes);
    struct process process;
    int decision = ESRCH;
    for (int fd; (fd = processes_next(&walk, &process)) >= 0; close(fd))
        if (group == 1 ? !is_caller(call, (pid_t)process.pid) : process.group == group)
            decision = process_signal(fd, signal_number) == 0 || decision == 0 ? 0 : errno;
    return decision;
}

/* The templates of all Sandboxes have one tag, so a template may signal only itself. */
static int send_signal(const struct call *call)
{
    pid_t pid = pid_argument(call, 0);
    int signal_number = (int)call->notice.data.args[1];
    if (is_caller(call, pid))
        return LET_THROUGH;
    if (!call->cell)
        return EPERM;
    if (pid < 0)
        return signal_group(call, -(long)pid, signal_number);
    AUTO_CLOSE int fd = processes_open(&call->processes, pid);
    return fd < 0 ? ESRCH : process_signal(fd, signal_number) < 0 ? errno : 0;
}

static int change_process(const struct call *call, pid_t pid)
{
    return is_caller(call, pid) ? LET_THROUGH : is_in_cell(call, pid) ? EPERM : ESRCH;
}

static int read_process(const struct call *call, pid_t pid)
{
    return is_in_cell(call, pid) ? LET_THROUGH : ESRCH;
}

static int forward(const struct call *call)
{
    const struct forwarded_call forwarded = { call->notice, call->processes.tag };
    const struct fds listener = { { call->listener_fd }, 1 };
    return fds_send(event_get_fd(call->driver->broker), &forwarded, sizeof forwarded, &listener) == 0
               ? FORWARDED
               : EAGAIN;
}

/* confine/filter/landlock.c lists the calls that come here. */
static int decide(const struct call *call)
{
    pid_t first = pid_argument(call, 0);
    switch (call->notice.data.nr) {
#ifdef SYS_fork
    case SYS_fork:
    case SYS_vfork:
#endif
    case SYS_clone:
        return start_task(call);
    case SYS_kill:
        return send_signal(call);
    case SYS_tkill:
    case SYS_tgkill:
    case SYS_rt_sigqueueinfo:
    case SYS_rt_tgsigqueueinfo:
    case SYS_sched_setaffinity:
    case SYS_sched_setparam:
    case SYS_sched_setscheduler:
        return change_process(call, first);
    case SYS_getpgid:
    case SYS_getsid:
    case SYS_sched_getaffinity:
    case SYS_sched_getattr:
    case SYS_sched_getparam:
    case SYS_sched_getscheduler:
    case SYS_sched_rr_get_interval:
        return read_process(call, first);
    case SYS_prlimit64:
        return call->notice.data.args[2] ? change_process(call, first) : read_process(call, first);
    case SYS_getpriority:
        return first == PRIO_PROCESS ? read_process(call, pid_argument(call, 1)) : EPERM;
    case SYS_setpriority:
        return first == PRIO_PROCESS ? change_process(call, pid_argument(call, 1)) : EPERM;
    default:
        return forward(call);
    }
}

/* False for a process of a cell that has been killed, which so can start no other. */
static bool find_caller(struct call *call)
{
    uint64_t tag = process_tag((pid_t)call->notice.pid);
    call->processes = (struct process_set){ .proc_fd = call->driver->proc_fd, .tag = tag };
    if (!seccomp_is_waiting(call->listener_fd, &call->notice))
        return false;
    if (tag == TEMPLATE_TAG)
        return true;
    TAILQ_FOREACH (call->cell, &call->driver->pool->cells, in_pool)
        if (call->cell->driver_state && call->cell->tag == tag)
            return call->cell->state <= CELL_READY;
    return false;
}

void landlock_take_call(struct landlock_driver *driver)
{
    struct call call = { driver, event_get_fd(driver->listener) };
    int received = seccomp_receive(call.listener_fd, &call.notice);
    if (received < 0)
        event_del(driver->listener);
    if (received <= 0)
        return;
    int decision = find_caller(&call) ? decide(&call) : EPERM;
    if (decision == LET_THROUGH)
        seccomp_let_through(call.listener_fd, &call.notice);
    else if (decision != FORWARDED)
        seccomp_answer(call.listener_fd, &call.notice, decision);
}
