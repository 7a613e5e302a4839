/*
 * Usage: filter_probe none|init|sampler DECOY_FILE
 * Installs one of hutch's filters, tries some harmless calls, and exits with a bit for each that worked.
 */
#include "confine/seccomp.h"

#include <fcntl.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static bool can_fork(void)
{
    pid_t child = fork();
    if (child == 0)
        _exit(0);
    return child > 0 && waitpid(child, NULL, 0) == child;
}

int main(int argc, char **argv)
{
    pid_t self = getpid();
    if (argc != 3)
        return 100;
    const struct sock_fprog *filter =
        &seccomp_programs[strcmp(argv[1], "init") == 0 ? FILTER_INIT : FILTER_SAMPLER];
    if (strcmp(argv[1], "none") != 0 && (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
                                         prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, filter, 0, 0) < 0))
        return 100;
    _exit((open(argv[2], O_RDONLY) >= 0) | (open(argv[2], O_WRONLY) >= 0) << 1 |
          (socket(AF_UNIX, SOCK_STREAM, 0) >= 0) << 2 | (kill(self, 0) == 0) << 3 | can_fork() << 4);
}
