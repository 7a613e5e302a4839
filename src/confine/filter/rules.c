#include "confine/filter/rules.h"

#include <asm/ioctls.h>
#include <asm/termbits.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/close_range.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#ifndef PR_SME_GET_VL
#define PR_SME_GET_VL 64 /* Linux 5.19 */
#endif

/* clang-format off */
const char *const allowed_calls[] = {
    /* Files and folders. */
    "access chdir chmod chown close close_range copy_file_range creat dup dup2 dup3 faccessat faccessat2",
    "fadvise64 fallocate fchdir fchmod fchmodat fchown fchownat fcntl fdatasync flock fstat fstatfs fsync",
    "ftruncate futimesat getcwd getdents getdents64 ioctl lchown link linkat lseek lstat mkdir mkdirat mknod",
    "mknodat newfstatat open openat openat2 pipe pipe2 pread64 preadv preadv2 pwrite64 pwritev pwritev2 read",
    "readahead readlink readlinkat readv rename renameat renameat2 rmdir sendfile stat statfs statx",
    "symlink symlinkat sync_file_range truncate umask unlink unlinkat utime utimensat utimes write writev",
    "fgetxattr flistxattr fremovexattr fsetxattr getxattr lgetxattr listxattr llistxattr lremovexattr",
    "lsetxattr removexattr setxattr",
    /* Memory. */
    "brk get_mempolicy madvise membarrier memfd_create mlock mlock2 mlockall mmap mprotect mremap msync",
    "munlock munlockall munmap",
    /* Processes and threads. */
    "arch_prctl capget clone execve execveat exit exit_group fork futex getcpu getpgid getpgrp getpid getppid",
    "getpriority getrlimit getrusage getsid gettid pidfd_open prctl prlimit64 rseq sched_get_priority_max",
    "sched_get_priority_min sched_getaffinity sched_getattr sched_getparam sched_getscheduler",
    "sched_rr_get_interval sched_setaffinity sched_setparam sched_setscheduler sched_yield set_robust_list",
    "set_tid_address setpgid setpriority setrlimit setsid sysinfo times uname vfork wait4 waitid",
    /* Users. Only one is mapped, so the setters can change nothing. */
    "getegid geteuid getgid getgroups getresgid getresuid getuid setgid setgroups setregid setresgid",
    "setresuid setreuid setuid",
    /* Signals, which reach only the cell's own processes. */
    "kill pause pidfd_send_signal restart_syscall rt_sigaction rt_sigpending rt_sigprocmask rt_sigqueueinfo",
    "rt_sigreturn rt_sigsuspend rt_sigtimedwait rt_tgsigqueueinfo sigaltstack signalfd signalfd4 tgkill tkill",
    /* Time, random numbers and waiting. */
    "alarm clock_getres clock_gettime clock_nanosleep epoll_create epoll_create1 epoll_ctl epoll_pwait",
    "epoll_pwait2 epoll_wait eventfd eventfd2 getitimer getrandom gettimeofday nanosleep poll ppoll pselect6",
    "select setitimer time timer_create timer_delete timer_getoverrun timer_gettime timer_settime",
    "timerfd_create timerfd_gettime timerfd_settime",
    /* Sockets, in a network that holds only the cell's loopback. */
    "accept accept4 bind connect getpeername getsockname getsockopt listen recvfrom recvmmsg recvmsg sendmmsg",
    "sendmsg sendto setsockopt shutdown socket socketpair",
    /* What the template needs to confine a cell; the checks below take them from the guest. */
    "capset landlock_add_rule landlock_create_ruleset landlock_restrict_self seccomp setns unshare",
    NULL,
};

/*
 * Left to ENOSYS on purpose: clone3, whose flags a filter cannot read; io_uring, which bypasses the filter;
 * inotify, which shows one cell what another reads and has a quota for each user; System V IPC and message
 * queues, whose memory no process holds; sync, which stalls the host's disks; splice and tee, which can
 * wait while they hold the lock of a pipe, and so stop the supervisor at its other end.
 */
const char *const forbidden_calls[] = {
    /* The cell's names are fixed. */
    "sethostname setdomainname",
    /* The file system is fixed. */
    "chroot fsconfig fsmount fsopen fspick mount mount_setattr move_mount open_tree pivot_root umount2",
    "name_to_handle_at open_by_handle_at fanotify_init fanotify_mark quotactl quotactl_fd swapon swapoff",
    /* Reaching into other processes. */
    "kcmp pidfd_getfd process_madvise process_vm_readv process_vm_writev ptrace",
    /* Keyrings have no namespace. */
    "add_key keyctl request_key",
    /* The usual tools of kernel exploits. */
    "bpf modify_ldt perf_event_open personality userfaultfd vmsplice",
    /* Running the machine. */
    "acct adjtimex clock_adjtime clock_settime delete_module finit_module init_module ioperm iopl",
    "kexec_file_load kexec_load reboot settimeofday syslog vhangup",
    NULL,
};

const struct check checks[] = {
    /* No new namespaces, and no CLONE_PARENT, which would make a child of the template. */
    { "clone", SCOPE_ALL, EPERM, ALLOW_ONLY, { { BITS(0, CLONE_FORBIDDEN, 0) } } },
    /* A new namespace grants capabilities, and with them much more of the kernel. This kind only hides a path. */
    { "unshare", SCOPE_ALL, EPERM, ALLOW_ONLY, { { { 0, SCMP_CMP_EQ, CLONE_NEWCGROUP, 0 } } } },
    /* Local sockets, TCP and UDP. Not netlink, packet, raw, vsock, or any protocol that loads a module. */
    { "socket socketpair", SCOPE_ALL, EAFNOSUPPORT, ALLOW_ONLY,
      { { IS(0, AF_UNIX) },
        INET(AF_INET, SOCK_STREAM, IPPROTO_TCP), INET(AF_INET, SOCK_DGRAM, IPPROTO_UDP),
        INET(AF_INET6, SOCK_STREAM, IPPROTO_TCP), INET(AF_INET6, SOCK_DGRAM, IPPROTO_UDP) } },
    /* In-kernel TLS and its relatives, and packet filters, which the kernel compiles to machine code. */
    { "setsockopt", SCOPE_ALL, ENOPROTOOPT, REFUSE,
      { { IS(1, IPPROTO_TCP), IS(2, TCP_ULP) }, { IS(1, SOL_SOCKET), IS(2, SO_ATTACH_FILTER) },
        { IS(1, SOL_SOCKET), IS(2, SO_ATTACH_REUSEPORT_CBPF) } } },
    /* Ignored. Whoever drops a lingering socket waits for it, and a guest can send one to the supervisor. */
    { "setsockopt", SCOPE_ALL, 0, REFUSE, { { IS(1, SOL_SOCKET), IS(2, SO_LINGER) } } },
    /* With no offset the source may be a socket, and the call is then a splice. */
    { "sendfile", SCOPE_ALL, EINVAL, REFUSE, { { { 2, SCMP_CMP_EQ, 0, 0 } } } },
    /* The init is the guest's own user. A CPU limit would kill it, and a low priority would delay its cell's end. */
    { "prlimit64 sched_setaffinity sched_setparam sched_setscheduler", SCOPE_ALL, EPERM, REFUSE, { { IS(0, 1) } } },
    { "setpriority", SCOPE_ALL, EPERM, REFUSE, { { IS(0, PRIO_PROCESS), IS(1, 1) }, { IS(0, PRIO_USER) } } },
    /* Descriptors and the cell's own terminals. Not file systems, TIOCSTI or line disciplines. */
    { "ioctl", SCOPE_ALL, ENOTTY, ALLOW_ONLY,
      { { BITS(1, 0xFFFFFFF0, TCGETS & ~0xF) }, /* TCGETS to TIOCGPGRP */
        { IS(1, TIOCSPGRP) }, { IS(1, TIOCOUTQ) }, { IS(1, TIOCGWINSZ) }, { IS(1, TIOCSWINSZ) },
        { IS(1, TIOCNOTTY) }, { IS(1, TIOCGSID) }, { IS(1, TIOCGPTN) }, { IS(1, TIOCSPTLCK) },
        { IS(1, TIOCGPTPEER) }, { IS(1, TCGETS2) }, { IS(1, TCSETS2) }, { IS(1, TCSETSW2) }, { IS(1, TCSETSF2) },
        { IS(1, FIONREAD) }, { IS(1, FIONBIO) }, { IS(1, FIOCLEX) }, { IS(1, FIONCLEX) },
        { IS(1, SIOCGIFINDEX) }, { IS(1, SIOCGIFNAME) }, { IS(1, SIOCGIFCONF) }, { IS(1, SIOCGIFFLAGS) } } },
    /* Huge pages come from a pool of the host's, which neither a memory cgroup nor sampling counts. */
    { "mmap", SCOPE_ALL, EPERM, REFUSE, { { BITS(3, MAP_HUGETLB, MAP_HUGETLB) } } },
    { "memfd_create", SCOPE_ALL, ENOSYS, REFUSE, { { BITS(1, MFD_HUGETLB, MFD_HUGETLB) } } },
    /* Not leases or delegations, which would stall the host's own use of a file, nor F_NOTIFY, which would watch it. */
    { "fcntl", SCOPE_ALL, EINVAL, ALLOW_ONLY,
      { { BITS(1, 0xFFFFFFF0, 0) }, /* F_DUPFD to F_SETOWN_EX */
        { IS(1, F_GETOWN_EX) }, { IS(1, F_OFD_GETLK) }, { IS(1, F_OFD_SETLK) }, { IS(1, F_OFD_SETLKW) },
        { IS(1, F_GETLEASE) }, { IS(1, F_DUPFD_CLOEXEC) }, { IS(1, F_SETPIPE_SZ) }, { IS(1, F_GETPIPE_SZ) },
        { IS(1, F_ADD_SEALS) }, { IS(1, F_GET_SEALS) } } },
    { "prctl", SCOPE_ALL, EINVAL, ALLOW_ONLY,
      { { IS(0, PR_SET_NAME) }, { IS(0, PR_GET_NAME) }, { IS(0, PR_SET_PDEATHSIG) }, { IS(0, PR_GET_PDEATHSIG) },
        { IS(0, PR_SET_DUMPABLE) }, { IS(0, PR_GET_DUMPABLE) }, { IS(0, PR_SET_NO_NEW_PRIVS) },
        { IS(0, PR_GET_NO_NEW_PRIVS) }, { IS(0, PR_CAPBSET_READ) }, { IS(0, PR_CAPBSET_DROP) },
        { IS(0, PR_GET_SECCOMP) }, { IS(0, PR_SET_CHILD_SUBREAPER) }, { IS(0, PR_GET_CHILD_SUBREAPER) },
        { IS(0, PR_SET_TIMERSLACK) }, { IS(0, PR_GET_TIMERSLACK) },
        { IS(0, PR_SVE_GET_VL) }, { IS(0, PR_SME_GET_VL) } } }, /* aarch64's vector lengths, for numeric libraries */

    { "capset landlock_add_rule landlock_create_ruleset landlock_restrict_self seccomp setns unshare",
      SCOPE_GUEST, EPERM, ALLOW_ONLY, { { { 0 } } } },

    /* Memory that outlives its mapping, where sampling cannot see it. Files in /dev/shm serve instead. */
    { "memfd_create", SCOPE_SAMPLED, ENOSYS, ALLOW_ONLY, { { { 0 } } } },
    { "mmap", SCOPE_SAMPLED, EPERM, REFUSE,
      { { BITS(3, MAP_SHARED | MAP_ANONYMOUS, MAP_SHARED | MAP_ANONYMOUS) } } },
    /* The file for stdin is outside the scratch space, so nothing would count or cap its attributes. */
    { "fsetxattr lsetxattr setxattr", SCOPE_SAMPLED, ENOTSUP, ALLOW_ONLY, { { { 0 } } } },
    /* Sampling takes a process to be one address space and one table of descriptors. */
    { "clone", SCOPE_SAMPLED, EPERM, REFUSE,
      { { BITS(0, CLONE_THREAD | CLONE_FILES, CLONE_THREAD) },
        { BITS(0, CLONE_VM | CLONE_THREAD | CLONE_VFORK, CLONE_VM) } } },
    { "close_range", SCOPE_SAMPLED, EINVAL, REFUSE, { { BITS(2, CLOSE_RANGE_UNSHARE, CLOSE_RANGE_UNSHARE) } } },
    /* Each byte that it queues on a socket can keep a whole page of a removed file alive. */
    { "sendfile", SCOPE_SAMPLED, EINVAL, ALLOW_ONLY, { { { 0 } } } },
    /* Pipes and sockets keep their default buffers, which is what sampling charges them. */
    { "fcntl", SCOPE_SAMPLED, EINVAL, REFUSE, { { IS(1, F_SETPIPE_SZ) } } },
    { "setsockopt", SCOPE_SAMPLED, 0, REFUSE,
      { { IS(1, SOL_SOCKET), IS(2, SO_SNDBUF) }, { IS(1, SOL_SOCKET), IS(2, SO_RCVBUF) } } },

    { NULL },
};
/* clang-format on */
