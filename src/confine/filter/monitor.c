/* A microVM's monitor may call what a guest may, with these checks in place of a guest's. */
#include "confine/filter/rules.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>

/* clang-format off */
static const struct check own_checks[] = {
    /* A monitor makes threads, drives KVM (whose requests are of type 0xAE), and has the one socket it was given. */
    { "clone", SCOPE_ALL, EPERM, ALLOW_ONLY, { { BITS(0, CLONE_FORBIDDEN | CLONE_THREAD, CLONE_THREAD) } } },
    { "ioctl", SCOPE_ALL, ENOTTY, ALLOW_ONLY, { { BITS(1, 0xFF00, 0xAE00) } } },
    { "fcntl", SCOPE_ALL, EINVAL, REFUSE, { { IS(1, F_SETLEASE) }, { IS(1, F_NOTIFY) } } },
    { "fork vfork socket socketpair capset setns", SCOPE_ALL, EPERM, ALLOW_ONLY, { { { 0 } } } },
    { NULL },
};
/* clang-format on */

const struct filter_rules monitor_rules = { allowed_calls, 0, own_checks };
