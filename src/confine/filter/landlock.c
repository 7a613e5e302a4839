/*
 * What landlock isolation adds to rules.c. With no namespaces, a call that names a process, a socket's
 * address or a file's metadata could reach the host, and Landlock governs few of those.
 */
#include "confine/filter/rules.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

/* clang-format off */
#define ALWAYS ALLOW_ONLY, { { { 0 } } }
/* The fourth access mode needs no right from Landlock. Before Linux 6.2, nor does truncating a readable file. */
#define UNGOVERNED_OPEN(arg) REFUSE, { { BITS(arg, O_ACCMODE, O_ACCMODE) }, { BITS(arg, O_ACCMODE | O_TRUNC, O_TRUNC) } }

static const struct check shared_checks[] = {
    { "open", SCOPE_ALL, EACCES, UNGOVERNED_OPEN(1) },
    { "openat", SCOPE_ALL, EACCES, UNGOVERNED_OPEN(2) },
    /* A filter cannot read the flags of the first. Libraries use utimensat() for the next three. */
    { "openat2 futimesat utime utimes pidfd_open pidfd_send_signal", SCOPE_ALL, ENOSYS, ALWAYS },
    /* Extended attributes, and a way to take more disk space at once than RLIMIT_FSIZE allows. */
    { "fgetxattr flistxattr fremovexattr fsetxattr getxattr lgetxattr listxattr llistxattr lremovexattr "
      "lsetxattr removexattr setxattr fallocate", SCOPE_ALL, EOPNOTSUPP, ALWAYS },
    { "setns unshare", SCOPE_ALL, EPERM, ALWAYS },
    /* The broker must be able to read the arguments of a call. */
    { "prctl", SCOPE_ALL, EINVAL, REFUSE, { { IS(0, PR_SET_DUMPABLE), IS(1, 0) } } },

    /* Only local sockets that must connect before they send. A datagram can be sent to any address. */
    { "socket", SCOPE_ALL, EAFNOSUPPORT, ALLOW_ONLY, { { IS(0, AF_UNIX), BITS(1, 0xF, SOCK_STREAM) } } },
    { "socketpair", SCOPE_ALL, EAFNOSUPPORT, ALLOW_ONLY,
      { { IS(0, AF_UNIX), BITS(1, 0xF, SOCK_STREAM) }, { IS(0, AF_UNIX), BITS(1, 0xF, SOCK_SEQPACKET) } } },
    /* Ignored, for the local sockets that stand in for TCP: see guest/landlock/sockets.c. */
    { "setsockopt", SCOPE_ALL, 0, REFUSE,
      { { IS(1, IPPROTO_TCP) }, { IS(1, IPPROTO_IP) }, { IS(1, SOL_SOCKET), IS(2, SO_REUSEPORT) } } },
    /* These would describe the host's network. */
    { "ioctl", SCOPE_ALL, ENOTTY, REFUSE,
      { { IS(1, SIOCGIFINDEX) }, { IS(1, SIOCGIFNAME) }, { IS(1, SIOCGIFCONF) }, { IS(1, SIOCGIFFLAGS) } } },
    /* A descriptor's owner is sent signals. */
    { "fcntl", SCOPE_ALL, EPERM, REFUSE, { { IS(1, F_SETOWN) }, { IS(1, F_SETOWN_EX) } } },

    /* landlock/calls.c decides these. Process 0 is the caller, or its own group. */
    { "clone fork vfork tgkill tkill rt_sigqueueinfo rt_tgsigqueueinfo", SCOPE_ALL, ASK_SUPERVISOR, ALWAYS },
    { "kill getpgid getsid prlimit64 sched_getaffinity sched_getattr sched_getparam sched_getscheduler "
      "sched_rr_get_interval sched_setaffinity sched_setparam sched_setscheduler",
      SCOPE_ALL, ASK_SUPERVISOR, ALLOW_ONLY, { { IS(0, 0) } } },
    { "getpriority setpriority", SCOPE_ALL, ASK_SUPERVISOR, ALLOW_ONLY,
      { { IS(0, PRIO_PROCESS), IS(1, 0) }, { IS(0, PRIO_PGRP), IS(1, 0) } } },
    /* The broker makes these for the guest, if the file or socket is in the guest's own folder. */
    { "bind connect chmod fchmod fchmodat chown fchown fchownat lchown truncate utimensat",
      SCOPE_ALL, ASK_SUPERVISOR, ALWAYS },
    { NULL },
};

/* A guest cannot change the tag by which its processes are found. See process_tag(). */
static const struct check guest_checks[] = {
    { "setrlimit", SCOPE_ALL, EPERM, REFUSE, { { IS(0, RLIMIT_LOCKS) } } },
    { "prlimit64", SCOPE_ALL, EPERM, REFUSE, { { IS(1, RLIMIT_LOCKS), { 2, SCMP_CMP_NE, 0, 0 } } } },
    { NULL },
};
/* clang-format on */

const struct filter_rules landlock_rules = { allowed_calls, SCOPE_ALL, shared_checks };
const struct filter_rules landlock_guest_rules = { NULL, SCOPE_GUEST, guest_checks };
const struct filter_rules landlock_guest_sampled_rules = { NULL, SCOPE_GUEST | SCOPE_SAMPLED, guest_checks };
