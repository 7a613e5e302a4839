/* Firecracker, its jailer, and the processes that copy its guest's stream. Firecracker adds a filter of its
 * own. */
#include "confine/filter/rules.h"

#include <asm/ioctls.h>
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/socket.h>

/* clang-format off */
#define FIRECRACKER_CALLS \
    "access close dup dup2 dup3 fcntl fstat fsync ftruncate ioctl lseek lstat newfstatat open openat pread64", \
    "preadv read readlink readv stat statx unlink write writev", \
    "brk madvise membarrier memfd_create mincore mmap mprotect mremap msync munmap", \
    "arch_prctl clone execve exit exit_group futex getpid getrlimit gettid prctl prlimit64 rseq", \
    "sched_getaffinity sched_yield seccomp set_robust_list set_tid_address uname", \
    "restart_syscall rt_sigaction rt_sigprocmask rt_sigreturn sigaltstack tgkill tkill", \
    "clock_gettime clock_nanosleep epoll_create1 epoll_ctl epoll_pwait epoll_wait eventfd2 getrandom nanosleep", \
    "poll ppoll timerfd_create timerfd_settime", \
    /* The host's end of vsock. */ \
    "accept4 bind connect listen recvfrom recvmsg sendmsg sendto shutdown socket"

static const char *const firecracker_calls[] = { FIRECRACKER_CALLS, NULL };

/* Firecracker inherits these too, but not the capabilities that the mounts, devices and ids need. */
static const char *const jailer_calls[] = {
    FIRECRACKER_CALLS,
    "chdir chmod chown close_range copy_file_range fchown mkdir mknod mknodat rmdir sendfile",
    "mount pivot_root umount2 unshare",
    "getuid setgid setgroups setrlimit setuid",
    NULL,
};

static const struct check own_checks[] = {
    { "clone", SCOPE_ALL, EPERM, ALLOW_ONLY, { { BITS(0, CLONE_FORBIDDEN | CLONE_THREAD, CLONE_THREAD) } } },
    { "unshare", SCOPE_ALL, EPERM, ALLOW_ONLY, { { { 0, SCMP_CMP_EQ, CLONE_NEWNS, 0 } } } },
    /* KVM's requests are of type 0xAE. The jailer's /dev/net/tun and /dev/userfaultfd stay unusable. */
    { "ioctl", SCOPE_ALL, ENOTTY, ALLOW_ONLY, { { BITS(1, 0xFF00, 0xAE00) }, { IS(1, FIONBIO) } } },
    { "socket", SCOPE_ALL, EAFNOSUPPORT, ALLOW_ONLY, { { IS(0, AF_UNIX) } } },
    { "fcntl", SCOPE_ALL, EINVAL, REFUSE, { { IS(1, F_SETLEASE) }, { IS(1, F_NOTIFY) } } },
    { NULL },
};

static const char *const vsock_calls[] = { "read write shutdown restart_syscall exit_group", NULL };
/* clang-format on */

const struct filter_rules firecracker_rules = { firecracker_calls, 0, own_checks };
const struct filter_rules jailer_rules = { jailer_calls, 0, own_checks };
const struct filter_rules vsock_rules = { vsock_calls, 0, NULL };
