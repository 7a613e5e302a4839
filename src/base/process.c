#include "base/process.h"

#include "base/cleanup.h"
#include "base/files.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#if __GLIBC_PREREQ(2, 34)
static int add_close_from(posix_spawn_file_actions_t *actions, int first)
{
    return posix_spawn_file_actions_addclosefrom_np(actions, first);
}
#else
/* The manylinux wheel's. It could miss what another thread opens, but the wheel's program has one thread. */
static int add_close_from(posix_spawn_file_actions_t *actions, int first)
{
    AUTO_CLOSEDIR DIR *dir = file_list_at(AT_FDCWD, "/proc/self/fd");
    if (!dir)
        return errno;
    for (const struct dirent *entry; (errno = 0, entry = file_list_next(dir));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        bool inherited = fd >= first && fcntl(fd, F_GETFD) != FD_CLOEXEC;
        int failure = inherited ? posix_spawn_file_actions_addclose(actions, fd) : 0;
        if (failure)
            return failure;
    }
    return errno;
}
#endif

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
    return failure ? failure : add_close_from(actions, (int)fds->count);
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

uint64_t process_tag(pid_t pid)
{
    struct rlimit limit;
    return prlimit(pid, RLIMIT_LOCKS, NULL, &limit) == 0 ? limit.rlim_max : 0;
}

int process_set_own_tag(uint64_t tag)
{
    return setrlimit(RLIMIT_LOCKS, &(struct rlimit){ tag, tag });
}

static bool is_child(pid_t pid)
{
    return pid > 0 && waitid(P_PID, (id_t)pid, &(siginfo_t){ 0 }, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0;
}

/* The children of a killed child become ours, so each pass ends at least one generation. */
void process_end_descendants(pid_t spared)
{
    for (bool found = true; found;) {
        AUTO_CLOSEDIR DIR *proc = file_list_at(AT_FDCWD, "/proc");
        found = false;
        for (const struct dirent *entry; proc && (entry = file_list_next(proc));) {
            pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
            if (pid != spared && is_child(pid) && kill(pid, SIGKILL) == 0)
                found |= TEMP_FAILURE_RETRY(waitpid(pid, NULL, __WALL)) == pid;
        }
    }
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
