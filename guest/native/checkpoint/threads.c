/*
 * A thread that is stopped in a signal handler has all of its registers on its own stack. So saving memory
 * saves the thread, and a new thread that jumps into that handler and returns from it takes the old one's
 * place.
 */
#include "base/clock.h"
#include "base/files.h"
#include "native/checkpoint/checkpoint.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/prctl.h>

/* The workers of BLAS and OpenMP spin for a while after their last job. */
#define IDLE_WAIT_US (2 * US_PER_S)
#define LENIENT_IDLE_WAIT_US (50 * US_PER_MS)
#define STOP_WAIT_US (5 * US_PER_S)

enum {
    POLL_US = 200,
    THREAD_BLOCK_BYTES =
        1024, /* the thread's id is within this much of the start of glibc's struct pthread */
    START_STACK_BYTES = 1024,
};

struct parked {
    jmp_buf resume;
    pid_t id;
    pid_t *block;
    void *storage; /* the thread pointer */
    char name[16];
    struct parked *next;
};

/* A global, because a signal handler takes no argument. */
static struct {
    _Atomic(struct parked *) first;
    _Atomic uint32_t is_held;
    uint32_t asleep; /* only its address is used */
    bool must_exit;
    size_t id_index; /* of a thread's id in its block */
} threads;

const char *gnu_get_libc_version(void) __attribute__((weak));

static pid_t *own_block(void)
{
    return object_pointer((uintptr_t)pthread_self());
}

static void *own_storage(void)
{
#ifdef __x86_64__
    return own_block();
#else
    return __builtin_thread_pointer();
#endif
}

/* glibc refuses to touch STOP_SIGNAL. So let it prepare the action for another signal, and copy that. */
int threads_catch(void (*handler)(int))
{
    struct sigaction wanted = { .sa_handler = handler, .sa_flags = SA_RESTART };
    uint64_t former[4], action[4];
    memset(&wanted.sa_mask, 0xFF, sizeof wanted.sa_mask);
    if (syscall(SYS_rt_sigaction, SIGSTKFLT, NULL, former, sizeof(uint64_t)) < 0 ||
        sigaction(SIGSTKFLT, &wanted, NULL) < 0 ||
        syscall(SYS_rt_sigaction, SIGSTKFLT, former, action, sizeof(uint64_t)) < 0)
        return -1;
    return (int)syscall(SYS_rt_sigaction, STOP_SIGNAL, action, NULL, sizeof(uint64_t));
}

void threads_park(void)
{
    struct parked self = { .id = (pid_t)syscall(SYS_gettid), .block = own_block(), .storage = own_storage() };
    if (threads.must_exit)
        syscall(SYS_exit, 0);
    prctl(PR_GET_NAME, self.name, 0, 0, 0);
    if (_setjmp(self.resume) != 0) {
        prctl(PR_SET_NAME, self.name, 0, 0, 0);
        return;
    }
    for (self.next = threads.first; !atomic_compare_exchange_weak(&threads.first, &self.next, &self);)
        continue;
    while (threads.is_held)
        syscall(SYS_futex, &threads.is_held, FUTEX_WAIT_PRIVATE, 1, NULL);
}

static bool is_parked(pid_t id)
{
    const struct parked *each = threads.first;
    while (each && each->id != id)
        each = each->next;
    return each != NULL;
}

static size_t count_others(void)
{
    struct stat tasks;
    return file_status(AT_FDCWD, "/proc/self/task", &tasks, 0) < 0 ? SIZE_MAX : tasks.st_nlink - 3;
}

/* Signals each thread that is not parked. With `only_idle`, it passes over those that are running, and puts
 * the name of one in `running`. */
static void signal_others(bool only_idle, char running[16])
{
    AUTO_CLOSE int fd = open("/proc/self/task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct listing listing = { fd };
    running[0] = '\0';
    for (const char *name; (name = listing_next(&listing));) {
        char path[32], text[128];
        pid_t id = (pid_t)strtol(name, NULL, 10);
        text_format(path, sizeof path, "%d/stat", id);
        if (id == getpid() || is_parked(id) || file_read_at(fd, path, text, sizeof text) < 0)
            continue;
        const char *start = strchr(text, '('), *end = strrchr(text, ')');
        if (only_idle && start && end && end[1] && end[2] == 'R')
            text_format(running, 16, "%.*s", (int)MIN(end - start - 1, 15), start + 1);
        else
            syscall(SYS_tgkill, getpid(), id, STOP_SIGNAL);
    }
}

/* The kernel counts the waiters that it moves from one futex to another, so these are asleep for certain. */
static size_t count_asleep(void)
{
    syscall(SYS_futex, &threads.is_held, FUTEX_REQUEUE_PRIVATE, 0, INT_MAX, &threads.asleep);
    long count = syscall(SYS_futex, &threads.asleep, FUTEX_REQUEUE_PRIVATE, 0, INT_MAX, &threads.is_held);
    return count < 0 ? 0 : (size_t)count;
}

/* glibc keeps each thread's id, and does not say where. It is the one place that is right for all of them. */
static int find_id_index(void)
{
    for (size_t index = 0; index < THREAD_BLOCK_BYTES / sizeof(pid_t); index++) {
        const struct parked *each = threads.first;
        while (each && each->block[index] == each->id)
            each = each->next;
        threads.id_index = index;
        if (!each && own_block()[index] == getpid())
            return 0;
    }
    return -1;
}

/* A thread's id changes in a restore, and a lock that it holds may remember the old one. So it is stopped
 * only when it waits, unless the save is lenient. */
int threads_stop(struct work *work)
{
    const uint64_t started_us = clock_now_us();
    const uint64_t patience_us = work->is_lenient ? LENIENT_IDLE_WAIT_US : IDLE_WAIT_US;
    char running[16];
    threads.first = NULL;
    threads.is_held = true;
    if (count_others() == 0)
        return 0;
    if (!gnu_get_libc_version)
        return work_refuse(work, "threads, on a system without glibc");
    for (uint64_t waited_us = 0; count_asleep() != count_others(); waited_us = clock_now_us() - started_us) {
        signal_others(!work->is_lenient || waited_us < patience_us, running);
        if (running[0] && waited_us >= patience_us)
            return work_refuse(work, "the native thread \"%s\", which is running", running);
        if (waited_us > STOP_WAIT_US)
            return work_refuse(work, "a native thread that does not stop");
        usleep(POLL_US);
    }
    return !threads.first || find_id_index() == 0 ? 0
                                                  : work_refuse(work, "a thread that glibc did not start");
}

void threads_release(void)
{
    threads.is_held = false;
    syscall(SYS_futex, &threads.is_held, FUTEX_WAKE_PRIVATE, INT_MAX);
}

static int resume(void *parked)
{
    _longjmp(((struct parked *)parked)->resume, 1);
}

/* The kernel writes the new id where glibc keeps it, and clears it at the end for pthread_join(). */
int threads_restart(void)
{
    const int flags = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SYSVSEM | CLONE_SIGHAND | CLONE_THREAD |
                      CLONE_SETTLS | CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID;
    threads.is_held = false;
    for (struct parked *each = threads.first, *next; each; each = next) {
        pid_t *id = &each->block[threads.id_index];
        next = each->next;
        void *stack = object_pointer(((uintptr_t)each - START_STACK_BYTES) & ~(uintptr_t)15);
        if (clone(resume, stack, flags, each, id, each->storage, id) < 0)
            return -1;
    }
    return 0;
}

static void on_signal(int number)
{
    (void)number;
    threads_park();
}

int threads_end(void)
{
    const uint64_t started_us = clock_now_us();
    char running[16];
    if (count_others() == 0)
        return 0;
    threads.must_exit = true;
    if (threads_catch(on_signal) < 0)
        return -1;
    for (; count_others() > 0 && clock_now_us() - started_us < STOP_WAIT_US; usleep(POLL_US))
        signal_others(false, running);
    errno = EBUSY;
    return count_others() == 0 ? 0 : -1;
}
