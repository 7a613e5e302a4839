/*
 * Usage: failing CALL ARGUMENT VALUE PROGRAM...   Runs PROGRAM where CALL fails. ARGUMENT -1 means always.
 * The error is EIO, or the number in FAILING_ERRNO.
 */
#include <errno.h>
#include <seccomp.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    scmp_filter_ctx filter = argc > 4 ? seccomp_init(SCMP_ACT_ALLOW) : NULL;
    if (!filter)
        return 2;
    long argument = strtol(argv[2], NULL, 0);
    uint64_t value = strtoull(argv[3], NULL, 0);
    struct scmp_arg_cmp only = { (unsigned)argument, SCMP_CMP_MASKED_EQ, 0xFFFFFFFF, value };
    const char *chosen = getenv("FAILING_ERRNO");
    uint32_t error = chosen ? (uint32_t)strtoul(chosen, NULL, 10) : EIO;
    if (seccomp_rule_add_array(filter, SCMP_ACT_ERRNO(error), seccomp_syscall_resolve_name(argv[1]),
                               argument >= 0, &only) < 0 ||
        seccomp_load(filter) < 0)
        return 2;
    execv(argv[4], argv + 4);
    return 2;
}
