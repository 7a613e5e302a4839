/* All that the supervisor may call. It cannot start a process, open a socket or signal a process by its
 * number. */
#include "confine/filter/rules.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>

/* clang-format off */
static const char *const calls[] = {
    /* Workspaces, cells' /proc and its own cgroups. Its root is empty, and Landlock refuses every other file. */
    "openat mkdirat unlinkat renameat renameat2 getdents64 lseek pread64 fstat newfstatat fstatfs ftruncate",
    "utimensat fchmod fchmodat", /* to mark files as seen, and to unlock those that a guest has locked */
    "readlinkat fgetxattr",      /* to list the changes in an overlay */
    /* Streams to and from guests and clients. */
    "close fcntl ioctl pipe2 socketpair memfd_create accept4 setsockopt shutdown",
    "read readv recvfrom recvmsg write writev sendto sendmsg sendfile",
    "epoll_ctl epoll_pwait epoll_pwait2 epoll_wait poll ppoll",
    /* It holds pidfds only of its own cells and of what its spawner started. */
    "pidfd_send_signal wait4",
    "prlimit64", /* to read the tag of a process under landlock isolation */
    "brk madvise mmap mremap munmap clock_gettime clock_nanosleep gettimeofday getrandom",
    "geteuid getpid sched_getaffinity sysinfo",
    "nanosleep", /* how glibc sleeps before 2.31 */
    "exit_group restart_syscall rt_sigaction rt_sigprocmask rt_sigreturn",
    NULL,
};

static const struct check own_checks[] = {
    /* One of a pair of datagram sockets could send to any named socket of the host. */
    { "socketpair", SCOPE_ALL, EAFNOSUPPORT, ALLOW_ONLY, {
        { IS(0, AF_UNIX), BITS(1, 0xF, SOCK_STREAM) }, { IS(0, AF_UNIX), BITS(1, 0xF, SOCK_SEQPACKET) } } },
    { "setsockopt", SCOPE_ALL, ENOPROTOOPT, ALLOW_ONLY, { { IS(1, SOL_SOCKET), IS(2, SO_RCVTIMEO) } } },
    { "fcntl", SCOPE_ALL, EINVAL, ALLOW_ONLY, {
        { IS(1, F_DUPFD_CLOEXEC) }, { IS(1, F_GETFD) }, { IS(1, F_SETFD) }, { IS(1, F_GETFL) }, { IS(1, F_SETFL) },
        { IS(1, F_ADD_SEALS) } } },
    { "ioctl", SCOPE_ALL, ENOTTY, ALLOW_ONLY, {
        { IS(1, FIONREAD) }, { IS(1, SECCOMP_IOCTL_NOTIF_RECV) }, { IS(1, SECCOMP_IOCTL_NOTIF_SEND) },
        { IS(1, SECCOMP_IOCTL_NOTIF_ID_VALID) } } },
    READ_LIMITS_ONLY,
    { "mmap", SCOPE_ALL, EPERM, ALLOW_ONLY, { { BITS(2, PROT_EXEC, 0) } } },
    { NULL },
};
/* clang-format on */

const struct filter_rules supervisor_rules = { calls, 0, own_checks };
