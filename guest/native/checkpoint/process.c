/* What the kernel keeps for a process, besides its memory, threads and descriptors. */
#include "base/files.h"
#include "native/checkpoint/checkpoint.h"

#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/time.h>

enum {
    SIGNAL_COUNT = 64,
    SET_BYTES = SIGNAL_COUNT / 8,
};

static struct {
    uint64_t actions[SIGNAL_COUNT + 1][4]; /* in the kernel's form */
    uint64_t pending;
    struct itimerval timers[ITIMER_PROF + 1];
    struct rlimit limits[RLIM_NLIMITS];
    cpu_set_t cpus;
    mode_t mask;
    int priority, is_subreaper;
    char name[16];
} process;

void process_note(struct work *work)
{
    char timers[16];
    for (int number = 1; number <= SIGNAL_COUNT; number++)
        syscall(SYS_rt_sigaction, number, NULL, process.actions[number], SET_BYTES);
    syscall(SYS_rt_sigpending, &process.pending, SET_BYTES);
    for (size_t i = 0; i < COUNT_OF(process.timers); i++)
        syscall(SYS_getitimer, i, &process.timers[i]);
    for (size_t i = 0; i < COUNT_OF(process.limits); i++)
        syscall(SYS_prlimit64, 0, i, NULL, &process.limits[i]);
    sched_getaffinity(0, sizeof process.cpus, &process.cpus);
    umask(process.mask = umask(0));
    process.priority = getpriority(PRIO_PROCESS, 0);
    prctl(PR_GET_CHILD_SUBREAPER, &process.is_subreaper, 0, 0, 0);
    prctl(PR_GET_NAME, process.name, 0, 0, 0);
    if (!work->is_lenient && file_read_at(AT_FDCWD, "/proc/self/timers", timers, sizeof timers) == 0 &&
        timers[0])
        work_refuse(work, "a timer from timer_create()");
}

/* Ignoring the signal for a moment discards any that a thread has not yet taken. */
void process_restore_stop_signal(void)
{
    const uint64_t ignored[4] = { (uintptr_t)SIG_IGN }; /* NOLINT(performance-no-int-to-ptr) */
    syscall(SYS_rt_sigaction, STOP_SIGNAL, ignored, NULL, SET_BYTES);
    syscall(SYS_rt_sigaction, STOP_SIGNAL, process.actions[STOP_SIGNAL], NULL, SET_BYTES);
}

/* The new cell's own limits may refuse some of these, and then those apply. */
void process_restore(void)
{
    for (int number = 1; number <= SIGNAL_COUNT; number++) {
        syscall(SYS_rt_sigaction, number, process.actions[number], NULL, SET_BYTES);
        if (process.pending >> (number - 1) & 1)
            kill(getpid(), number);
    }
    for (size_t i = 0; i < COUNT_OF(process.timers); i++)
        syscall(SYS_setitimer, i, &process.timers[i], NULL);
    for (size_t i = 0; i < COUNT_OF(process.limits); i++)
        if (i != RLIMIT_NPROC) /* it may stand for the old session's `processes` */
            syscall(SYS_prlimit64, 0, i, &process.limits[i], NULL);
    sched_setaffinity(0, sizeof process.cpus, &process.cpus);
    umask(process.mask);
    setpriority(PRIO_PROCESS, 0, process.priority);
    prctl(PR_SET_CHILD_SUBREAPER, process.is_subreaper, 0, 0, 0);
    prctl(PR_SET_NAME, process.name, 0, 0, 0);
}
