/* All that a cell's init may call once the cell is built: it only waits, and reaps orphans. */
#include "confine/filter/rules.h"

/* clang-format off */
static const char *const calls[] = {
    "sendmsg close_range", /* it reports that the cell is built, and then has no descriptor left */
    "rt_sigtimedwait wait4 restart_syscall exit_group",
    NULL,
};
/* clang-format on */

const struct filter_rules init_rules = { calls, 0, NULL };
