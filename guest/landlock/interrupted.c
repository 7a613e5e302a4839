/* Calls that wait for the supervisor, and that programs do not expect to fail with EINTR. SIGCHLD often meets
 * these. */
#include "preload.h"

#include <sys/syscall.h>
#include <unistd.h>

/* It is looked up at the start, because a signal's handler may fork. */
static pid_t (*next_fork)(void);

__attribute__((constructor)) static void find_fork(void)
{
    next_fork = NEXT(fork);
}

pid_t fork(void)
{
    if (!next_fork)
        find_fork();
    HOLD_SIGNALS;
    return next_fork();
}

int kill(pid_t pid, int sig)
{
    HOLD_SIGNALS;
    return (int)syscall(SYS_kill, pid, sig);
}

int killpg(pid_t pgrp, int sig)
{
    return pgrp < 0 ? fail(EINVAL) : kill(-pgrp, sig);
}
