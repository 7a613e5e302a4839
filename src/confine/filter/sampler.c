/* All that the sampler process may call: it reads files in /proc, and answers the supervisor. */
#include "confine/filter/rules.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>

/* clang-format off */
static const char *const calls[] = {
    "openat close getdents64 pread64 fstat newfstatat fcntl recvmsg sendmsg prlimit64",
    "brk madvise mmap mremap munmap clock_gettime getrandom sysinfo exit_group restart_syscall",
    NULL,
};

static const struct check own_checks[] = {
    { "openat", SCOPE_ALL, EACCES, ALLOW_ONLY, { { BITS(2, O_ACCMODE | O_CREAT | O_TRUNC, O_RDONLY) } } },
    { "fcntl", SCOPE_ALL, EINVAL, ALLOW_ONLY, { { IS(1, F_GETFL) }, { IS(1, F_SETFD) } } },
    READ_LIMITS_ONLY,
    { "mmap", SCOPE_ALL, EPERM, ALLOW_ONLY, { { BITS(2, PROT_EXEC, 0) } } },
    { NULL },
};
/* clang-format on */

const struct filter_rules sampler_rules = { calls, 0, own_checks };
