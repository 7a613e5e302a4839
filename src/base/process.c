#include "base/process.h"

#include "base/cleanup.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <sys/syscall.h>

static int add_actions(posix_spawn_file_actions_t *actions, const struct fds *fds, struct fds *parked)
{
    int failure = 0;
    for (int i = 0; i < (int)fds->count && !failure; i++) {
        if (fds->fd[i] < 0) {
            failure = posix_spawn_file_actions_addopen(actions, i, "/dev/null", O_RDWR, 0);
            continue;
        }
        /* A source may hold the number that an earlier one is to get. */
        int copy = fcntl(fds->fd[i], F_DUPFD_CLOEXEC, FDS_MAX);
        fds_add(parked, copy);
        failure = copy < 0 ? errno : posix_spawn_file_actions_adddup2(actions, copy, i);
    }
    return failure ? failure : posix_spawn_file_actions_addclosefrom_np(actions, (int)fds->count);
}

static void describe_start(posix_spawnattr_t *attributes)
{
    sigset_t signals;
    posix_spawnattr_init(attributes);
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(attributes, &signals);
    sigfillset(&signals);
    posix_spawnattr_setsigdefault(attributes, &signals);
    posix_spawnattr_setflags(attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
}

pid_t process_spawn(const char *program, char *const argv[], char *const envp[], const struct fds *fds,
                    struct error *err)
{
    AUTO_FDS struct fds parked = { 0 };
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    pid_t pid = -1;
    posix_spawn_file_actions_init(&actions);
    describe_start(&attributes);
    int failure = add_actions(&actions, fds, &parked);
    if (!failure)
        failure = posix_spawnp(&pid, program, &actions, &attributes, argv, envp);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    errno = failure;
    return failure ? error_errno(err, ERROR_UNAVAILABLE, "cannot start %s", program) : pid;
}

pid_t process_clone(uint64_t flags)
{
    return (pid_t)syscall(SYS_clone, flags | SIGCHLD, NULL, NULL, NULL, NULL);
}

int process_open(pid_t pid)
{
    return (int)syscall(SYS_pidfd_open, pid, 0);
}

int process_signal(int fd, int signal_number)
{
    return (int)syscall(SYS_pidfd_send_signal, fd, signal_number, NULL, 0);
}

void process_reset_signals(void)
{
    sigset_t none;
    for (int number = 1; number < NSIG; number++)
        (void)signal(number, SIG_DFL);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

uint64_t process_cores(void)
{
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) == 0 ? (uint64_t)CPU_COUNT(&cores) : 1;
}
