/*
 * All that the HTTP server may call. It works only with the sockets that it has, accepts or is sent: nothing
 * here opens a file, makes a socket, names an address, starts a process or signals one.
 */
#include "confine/filter/rules.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

/* clang-format off */
static const char *const calls[] = {
    "accept4 shutdown close fcntl ioctl read readv write writev epoll_ctl epoll_pwait epoll_wait",
    "recvmsg wait4", /* for a supervisor's socket from the launcher, and for the launcher's end */
    "brk madvise mmap mremap munmap clock_gettime gettimeofday time getpid getrandom",
    "exit_group restart_syscall rt_sigaction rt_sigreturn",
    NULL,
};

static const struct check own_checks[] = {
    /* With O_ASYNC, a terminal on standard error would signal its foreground processes. */
    { "fcntl", SCOPE_ALL, EINVAL, ALLOW_ONLY, { { IS(1, F_GETFL) }, { IS(1, F_SETFL), BITS(2, O_ASYNC, 0) } } },
    { "ioctl", SCOPE_ALL, ENOTTY, ALLOW_ONLY, { { IS(1, FIONREAD) } } },
    { "mmap", SCOPE_ALL, EPERM, ALLOW_ONLY, { { BITS(2, PROT_EXEC, 0) } } },
    { NULL },
};
/* clang-format on */

const struct filter_rules server_rules = { calls, 0, own_checks };
