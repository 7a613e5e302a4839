/* All that the broker of landlock isolation may call. It cannot run a program or use the network. */
#include "confine/filter/rules.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>

/* clang-format off */
static const char *const calls[] = {
    /* The cells' folders and their rules. */
    "openat close mkdirat unlinkat renameat renameat2 getdents64 lseek fstat newfstatat fcntl",
    "landlock_create_ruleset landlock_add_rule",
    /* The calls that it makes for guests. */
    "ioctl openat2 pread64 readlinkat fchdir fchmod fchmodat fchownat ftruncate utimensat socket bind connect listen",
    "poll ppoll read recvmsg sendmsg",
    "clone kill prlimit64 wait4 waitid",
    "brk madvise mmap mremap munmap getrandom exit_group restart_syscall",
    NULL,
};

static const struct check own_checks[] = {
    { "clone", SCOPE_ALL, EPERM, ALLOW_ONLY, { { IS(0, SIGCHLD) } } },
    { "socket", SCOPE_ALL, EAFNOSUPPORT, ALLOW_ONLY, { { IS(0, AF_UNIX) } } },
    { "fcntl", SCOPE_ALL, EINVAL, ALLOW_ONLY,
      { { IS(1, F_GETFL) }, { IS(1, F_SETFL) }, { IS(1, F_SETFD) }, { IS(1, F_DUPFD_CLOEXEC) } } },
    { "ioctl", SCOPE_ALL, ENOTTY, ALLOW_ONLY, {
        { IS(1, SECCOMP_IOCTL_NOTIF_SEND) }, { IS(1, SECCOMP_IOCTL_NOTIF_ID_VALID) }, { IS(1, SECCOMP_IOCTL_NOTIF_ADDFD) } } },
    READ_LIMITS_ONLY,
    { "mmap", SCOPE_ALL, EPERM, ALLOW_ONLY, { { BITS(2, PROT_EXEC, 0) } } },
    { NULL },
};
/* clang-format on */

const struct filter_rules broker_rules = { calls, 0, own_checks };
