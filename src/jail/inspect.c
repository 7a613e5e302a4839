#include "jail/inspect.h"

#include "base/cleanup.h"
#include "base/files.h"
#include "base/strings.h"

#include <fcntl.h>
#include <sys/stat.h>

int inspect_namespaces(const struct fds *fds, struct namespace_ids *ids)
{
    for (size_t i = 0; i < NS_COUNT; i++) {
        struct stat namespace;
        if (fstat(fds->fd[i], &namespace) < 0)
            return -1;
        ids->inode[i] = namespace.st_ino;
    }
    return 0;
}

static bool is_in(int guest_fd, const char *name, ino_t inode)
{
    char path[16], link[64] = "";
    text_format(path, sizeof path, "ns/%s", name);
    const char *number = readlinkat(guest_fd, path, link, sizeof link - 1) < 0 ? NULL : strchr(link, '[');
    return number && strtoull(number + 1, NULL, 10) == inode;
}

/* Filters add up, so the guest's are told from any that hutch itself runs under by their number. */
static bool has_own_filters(const char *status, const struct cell_terms *terms)
{
    /* Nothing adds a filter to a supervisor once it runs, so it counts them once. */
    static uint64_t own_count = UINT64_MAX;
    if (own_count == UINT64_MAX) {
        char own[4096];
        if (file_read_at(AT_FDCWD, "/proc/self/status", own, sizeof own) < 0)
            return false;
        own_count = file_field(own, "Seccomp_filters:", 0);
    }
    return file_field(status, "Seccomp_filters:", 0) >= own_count + (terms->fresh ? 1 : 2);
}

int inspect_guest(int guest_fd, const struct namespace_ids *ids, const struct cell_terms *terms,
                  struct error *err)
{
    static const char *const names[] = NAMESPACE_NAMES;
    static const char *const marks[] = { "\nCapPrm:\t0000000000000000\n", "\nCapBnd:\t0000000000000000\n",
                                         "\nNoNewPrivs:\t1\n", "\nSeccomp:\t2\n" };
    char status[4096];
    if (file_read_at(guest_fd, "status", status, sizeof status) < 0)
        return error_errno(err, ERROR_SANDBOX, "cannot inspect a new guest");
    for (size_t i = 0; i < COUNT_OF(marks); i++)
        if (!strstr(status, marks[i]))
            return error_set(err, ERROR_UNAVAILABLE, "a new guest is not confined: its %.*s is wrong",
                             (int)strcspn(marks[i] + 1, ":"), marks[i] + 1);
    if (!has_own_filters(status, terms))
        return error_set(err, ERROR_UNAVAILABLE, "a new guest is not confined: it lacks a seccomp filter");
    for (size_t i = 0; i < NS_COUNT; i++)
        if (!is_in(guest_fd, names[i], ids->inode[i]))
            return error_set(err, ERROR_UNAVAILABLE, "a new guest is not in its cell's %s namespace",
                             names[i]);
    return 0;
}
