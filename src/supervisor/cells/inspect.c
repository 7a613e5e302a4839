#include "supervisor/cells/inspect.h"

#include "base/cleanup.h"
#include "base/files.h"
#include "confine/landlock.h"
#include "confine/rlimits.h"

#include <ctype.h>
#include <fcntl.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/statvfs.h>

#define NOT_CONFINED "a new guest is not confined: "

int inspect_own_filters(uint64_t *filters, struct error *err)
{
    char status[4096];
    if (file_read_at(AT_FDCWD, "/proc/self/status", status, sizeof status) < 0)
        return error_errno(err, ERROR_UNAVAILABLE, "cannot read /proc/self/status");
    *filters = file_field(status, "Seccomp_filters:", 0);
    return 0;
}

int inspect_privileges(int guest_fd, uint64_t filters, bool has_user_namespace, struct error *err)
{
    /* The last needs a capability to empty, and adds nothing to no_new_privs. */
    static const char *const lines[] = { "\nCapPrm:\t0000000000000000\n", "\nNoNewPrivs:\t1\n",
                                         "\nSeccomp:\t2\n", "\nCapBnd:\t0000000000000000\n" };
    char status[4096];
    if (file_read_at(guest_fd, "status", status, sizeof status) < 0)
        return error_errno(err, ERROR_SANDBOX, "cannot inspect a new guest");
    for (size_t i = 0; i < COUNT_OF(lines) - !has_user_namespace; i++)
        if (!strstr(status, lines[i]))
            return error_set(err, ERROR_UNAVAILABLE, NOT_CONFINED "its %.*s is wrong",
                             (int)strcspn(lines[i] + 1, ":"), lines[i] + 1);
    if (file_field(status, "Seccomp_filters:", 0) < filters)
        return error_set(err, ERROR_UNAVAILABLE, NOT_CONFINED "it lacks a seccomp filter");
    return 0;
}

/* A line has the label, the soft limit and the hard limit. Each is a number or "unlimited". */
static uint64_t hard_limit(const char *table, const char *label)
{
    const char *at = strstr(table, label);
    if (!at)
        return RLIM_INFINITY;
    at += strlen(label);
    at += strspn(at, " ");
    at += strcspn(at, " ");
    at += strspn(at, " ");
    return isdigit((unsigned char)*at) ? strtoull(at, NULL, 10) : RLIM_INFINITY;
}

int inspect_rlimits(int guest_fd, const struct cell_config *config, struct error *err)
{
    struct guest_rlimit limits[GUEST_RLIMIT_COUNT];
    char table[2048];
    if (file_read_at(guest_fd, "limits", table, sizeof table) < 0)
        return error_errno(err, ERROR_SANDBOX, "cannot inspect a new guest");
    rlimits_for_guest(config, limits);
    for (size_t i = 0; i < GUEST_RLIMIT_COUNT; i++)
        if (hard_limit(table, limits[i].label) > limits[i].value)
            return error_set(err, ERROR_UNAVAILABLE, NOT_CONFINED "its limit \"%s\" is too high",
                             limits[i].label);
    return 0;
}

int inspect_location(const struct guest_location *seen, const struct guest_location *expected,
                     struct error *err)
{
    static const char *const names[] = NAMESPACE_NAMES;
    /* A guest with a cgroup goes on from its cell's cgroup namespace to a narrower one. */
    for (size_t i = 0; i < NS_COUNT; i++)
        if (i == NS_CGROUP ? !seen->has_own_cgroup_namespace
                           : seen->namespace_inode[i] != expected->namespace_inode[i])
            return error_set(err, ERROR_UNAVAILABLE, "a new guest is not in its cell's %s namespace",
                             names[i]);
    return seen->root_flags & ST_RDONLY
               ? 0
               : error_set(err, ERROR_UNAVAILABLE, NOT_CONFINED "its root is writable");
}

int inspect_landlock(int proof_fd, struct error *err)
{
    return landlock_proof_holds(proof_fd)
               ? 0
               : error_set(err, ERROR_UNAVAILABLE, NOT_CONFINED "it is not under Landlock");
}
