/* A guest inside gVisor has the whole filter of a guest with no cgroup, and these checks too. */
#include "confine/filter/rules.h"

#include <errno.h>

/* clang-format off */
static const struct check own_checks[] = {
    /* gVisor keeps extended attributes on its own heap, without bound. */
    { "fsetxattr lsetxattr setxattr", SCOPE_ALL, ENOTSUP, ALLOW_ONLY, { { { 0 } } } },
    { NULL },
};
/* clang-format on */

const struct filter_rules gvisor_rules = { allowed_calls, SCOPE_ALL | SCOPE_GUEST | SCOPE_SAMPLED,
                                           own_checks };
