/* The system calls that the network proxy may make. Nothing here opens a file, starts a program or reaches
 * another process. */
#include "confine/filter/rules.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>

/* clang-format off */
static const char *const calls[] = {
    "socket connect shutdown close getsockopt setsockopt fcntl ioctl",
    "read readv recvfrom recvmsg write writev sendto sendmsg epoll_ctl epoll_pwait epoll_wait",
    "brk madvise mmap mremap munmap clock_gettime gettimeofday getpid getrandom",
    "exit_group restart_syscall rt_sigreturn",
    NULL,
};

static const struct check own_checks[] = {
    { "socket", SCOPE_ALL, EAFNOSUPPORT, ALLOW_ONLY,
      { INET(AF_INET, SOCK_STREAM, IPPROTO_TCP), INET(AF_INET6, SOCK_STREAM, IPPROTO_TCP) } },
    { "setsockopt", SCOPE_ALL, ENOPROTOOPT, ALLOW_ONLY,
      { { IS(1, IPPROTO_TCP), IS(2, TCP_NODELAY) }, { IS(1, SOL_SOCKET), IS(2, SO_LINGER) } } },
    { "fcntl", SCOPE_ALL, EINVAL, ALLOW_ONLY, { { IS(1, F_GETFL) }, { IS(1, F_SETFL) } } },
    { "ioctl", SCOPE_ALL, ENOTTY, ALLOW_ONLY, { { IS(1, FIONREAD) } } },
    { "mmap", SCOPE_ALL, EPERM, ALLOW_ONLY, { { BITS(2, PROT_EXEC, 0) } } },
    { NULL },
};
/* clang-format on */

const struct filter_rules proxy_rules = { calls, 0, own_checks };
