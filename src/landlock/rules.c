#include "landlock/rules.h"

#include "base/cleanup.h"
#include "base/files.h"
#include "confine/landlock.h"
#include "protocol/layout.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

/* Not /dev/zero, a writable mapping of which is memory that sampling cannot see. */
static bool is_writable_device(const char *path)
{
    return text_equal(path, "/dev/null") || text_equal(path, "/dev/full");
}

int rules_open(struct rules *rules, struct record plan, int top_fd, struct error *err)
{
    struct sources *readable = &rules->readable;
    if ((readable->fd[readable->count++] = openat(top_fd, &GUEST_PREFIX[1], O_PATH | O_CLOEXEC)) < 0)
        return error_errno(err, ERROR_SANDBOX, "cannot open the agent's folder");
    for (struct field field; record_next(&plan, &field);) {
        if (!plan_has_source(&field))
            continue;
        const char *path = plan_detail(&field).data;
        if (readable->count == COUNT_OF(readable->fd))
            return error_set(err, ERROR_OPTION, "too many mounts");
        int fd = open(path, O_PATH | O_CLOEXEC);
        if (fd < 0)
            return error_errno(err, ERROR_UNAVAILABLE, "cannot show %s to the guest", path);
        if (is_writable_device(path))
            fds_add(&rules->devices, fd);
        else
            readable->fd[readable->count++] = fd;
    }
    return 0;
}

static int grant_devices(int ruleset_fd, const struct rules *rules)
{
    for (size_t i = 0; i < rules->devices.count; i++)
        if (landlock_grant(ruleset_fd, rules->devices.fd[i], LANDLOCK_DEVICE) < 0)
            return -1;
    return 0;
}

static bool holds_any(const char *folder, const struct strings *paths)
{
    for (size_t i = 0; i < paths->count; i++)
        if (path_within(paths->items[i], folder))
            return true;
    return false;
}

/* Landlock cannot take a right away, so a folder on the way to a hidden one is granted entry by entry. */
static int grant_all_but(int ruleset_fd, int fd, const char *path, const struct strings *hidden)
{
    char inner[PATH_MAX];
    if (!holds_any(path, hidden))
        return landlock_grant(ruleset_fd, fd, LANDLOCK_READ);
    if (strings_has(hidden, path))
        return 0;
    AUTO_CLOSEDIR DIR *dir = file_list_at(fd, ".");
    if (!dir || landlock_grant(ruleset_fd, fd, LANDLOCK_LIST) < 0)
        return -1;
    for (const struct dirent *entry; (entry = file_list_next(dir));) {
        AUTO_CLOSE int inner_fd =
            entry->d_type == DT_LNK ? -1 : openat(fd, entry->d_name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
        if (inner_fd >= 0 && (text_format(inner, sizeof inner, "%s/%s", path, entry->d_name) < 0 ||
                              grant_all_but(ruleset_fd, inner_fd, inner, hidden) < 0))
            return -1;
    }
    return 0;
}

static int grant_readable(int ruleset_fd, const struct rules *rules, struct record plan)
{
    AUTO_STRINGS struct strings hidden = { 0 };
    char path[PATH_MAX];
    for (struct field field; record_find(&plan, "hide", &field);)
        if (realpath(field.data, path))
            strings_add(&hidden, path);
    for (size_t i = 0; i < rules->readable.count && !hidden.failed; i++)
        if (file_path_of(rules->readable.fd[i], path) < 0 ||
            grant_all_but(ruleset_fd, rules->readable.fd[i], path, &hidden) < 0)
            return -1;
    return hidden.failed ? -1 : 0;
}

/* A later ruleset cannot add a right, so all of /proc must be here for a guest to have its own part. */
int rules_apply_to_sandbox(const struct rules *rules, struct record plan, int top_fd)
{
    AUTO_CLOSE int fd = landlock_new_ruleset();
    AUTO_CLOSE int proc_fd = open("/proc", O_PATH | O_CLOEXEC);
    if (fd < 0 || grant_readable(fd, rules, plan) < 0 || grant_devices(fd, rules) < 0 ||
        landlock_grant(fd, proc_fd, LANDLOCK_READ) < 0 || landlock_grant(fd, top_fd, LANDLOCK_ALL) < 0)
        return -1;
    return landlock_apply(fd);
}

int rules_for_cell(const struct rules *rules, int folder_fd, int proof_fd)
{
    AUTO_CLOSE int fd = landlock_new_ruleset();
    if (fd < 0 || grant_devices(fd, rules) < 0 || landlock_grant(fd, folder_fd, LANDLOCK_ALL) < 0 ||
        landlock_grant(fd, proof_fd, LANDLOCK_DEVICE) < 0)
        return -1;
    for (size_t i = 0; i < rules->readable.count; i++)
        if (landlock_grant(fd, rules->readable.fd[i], LANDLOCK_READ) < 0)
            return -1;
    return fd_take(&fd);
}
