/* Finds the folders of a cgroup, from /proc/self/cgroup and the mount table. */
#include "base/buffer.h"
#include "base/cleanup.h"
#include "base/files.h"
#include "base/strings.h"
#include "limits/cgroup_tree.h"

#include <ctype.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/param.h>

#define TABLE_MAX_BYTES ((size_t)16 << 20)

static const char *const controller_names[CONTROLLER_COUNT] = { "memory", "pids", "cpu", "cpuacct",
                                                                "freezer" };

struct tables {
    struct buffer memberships, mounts;
};

struct mount {
    char root[1024], point[1024];
};

enum error_kind cgroup_error_kind(void)
{
    /* EINVAL is for a controller that the kernel lacks, and ECONNREFUSED for a bus that is not running. */
    static const int refusals[] = { EACCES, EPERM,  EROFS,  ENOENT,     ENOTDIR,
                                    EBUSY,  EINVAL, ENOSYS, EOPNOTSUPP, ECONNREFUSED };
    for (size_t i = 0; i < COUNT_OF(refusals); i++)
        if (errno == refusals[i])
            return ERROR_UNAVAILABLE;
    return ERROR_SANDBOX;
}

static void tables_free(struct tables *tables)
{
    buffer_free(&tables->memberships);
    buffer_free(&tables->mounts);
}

static int read_table(const char *path, struct buffer *table)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? -1 : buffer_read_all(table, fd, TABLE_MAX_BYTES);
}

static const char *next_line(const char *line)
{
    const char *end = strchr(line, '\n');
    return end && end[1] ? end + 1 : NULL;
}

/* Whether the comma-separated list at `list`, which ends at a colon or a line's end, has `word`. */
static bool list_has(const char *list, const char *word)
{
    for (size_t size;; list += size + 1) {
        size = strcspn(list, ",:\n");
        if (size == strlen(word) && strncmp(list, word, size) == 0)
            return true;
        if (list[size] != ',')
            return false;
    }
}

/* In these, an empty `controller` stands for v2. */
static bool find_membership(const struct tables *tables, const char *controller, char path[1024])
{
    for (const char *line = buffer_text(&tables->memberships); line; line = next_line(line)) {
        const char *list = strchr(line, ':');
        const char *last = list ? strchr(list + 1, ':') : NULL;
        if (last && list_has(list + 1, controller))
            return sscanf(last + 1, "%1023[^\n]", path) == 1;
    }
    return false;
}

static bool find_mount(const struct tables *tables, const char *controller, struct mount *mount)
{
    bool found = false;
    for (const char *line = buffer_text(&tables->mounts); line; line = next_line(line)) {
        char type[16], settings[256];
        const char *rest = strstr(line, " - ");
        if (!rest || sscanf(rest, " - %15s %*s %255s", type, settings) != 2)
            continue;
        /* The last one is the one on top. */
        if (*controller ? text_equal(type, "cgroup") && list_has(settings, controller)
                        : text_equal(type, "cgroup2"))
            found = sscanf(line, "%*s %*s %*s %1023s %1023s", mount->root, mount->point) == 2;
    }
    return found;
}

static int find_folder(const struct tables *tables, const char *controller, const char *parent, char *folder)
{
    struct mount mount;
    char own[1024];
    errno = ENOENT;
    if (!find_mount(tables, controller, &mount) || !find_membership(tables, controller, own))
        return -1;
    char *last = strrchr(own, '/');
    if (last && text_equal(last + 1, V2_LEAF))
        last[last == own] = '\0';
    const char *path = parent ? parent : own;
    if (!path_within(path, mount.root))
        return -1;
    return text_format(folder, PATH_MAX, "%s%s", mount.point,
                       path + (mount.root[1] ? strlen(mount.root) : 0));
}

/* `cgroup_parent` may be a cgroup's name, as /proc/self/cgroup gives it, or its folder in any hierarchy. */
static const char *as_name(const struct tables *tables, int version, const char *parent, char name[PATH_MAX])
{
    struct mount mount;
    for (size_t i = 0; parent && i < CONTROLLER_COUNT; i++) {
        if (find_mount(tables, version == 2 ? "" : controller_names[i], &mount) &&
            path_within(parent, mount.point)) {
            text_format(name, PATH_MAX, "%s%s", mount.root[1] ? mount.root : "",
                        parent + strlen(mount.point));
            return name;
        }
    }
    return parent;
}

static int open_each(const struct tables *tables, struct hierarchies *found, const char *parent,
                     struct error *err)
{
    AUTO_STRINGS struct strings folders = { 0 };
    for (size_t i = 0; i < (found->version == 2 ? 1 : CONTROLLER_COUNT); i++) {
        char folder[PATH_MAX];
        if (find_folder(tables, found->version == 2 ? "" : controller_names[i], parent, folder) < 0)
            return error_set(err, ERROR_UNAVAILABLE, "no cgroup with the %s controller is mounted here",
                             controller_names[i]);
        while (found->of[i] < folders.count && !text_equal(folders.items[found->of[i]], folder))
            found->of[i]++;
        if (found->of[i] < folders.count)
            continue;
        strings_add(&folders, folder);
        if ((found->fd[found->count++] = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
            return error_errno(err, cgroup_error_kind(), "cannot open the cgroup %s", folder);
    }
    return folders.failed ? error_no_memory(err) : 0;
}

int hierarchies_open(struct hierarchies *found, const char *parent, struct error *err)
{
    __attribute__((cleanup(tables_free))) struct tables tables = { 0 };
    char name[PATH_MAX];
    *found = (struct hierarchies){ 0 };
    if (read_table("/proc/self/cgroup", &tables.memberships) < 0 ||
        read_table("/proc/self/mountinfo", &tables.mounts) < 0)
        return error_errno(err, cgroup_error_kind(), "cannot read this process's cgroups");
    found->version = find_membership(&tables, "memory", name) ? 1 : 2;
    if (open_each(&tables, found, as_name(&tables, found->version, parent, name), err) == 0)
        return 0;
    hierarchies_close(found);
    return -1;
}

void hierarchies_close(struct hierarchies *hierarchies)
{
    while (hierarchies->count > 0)
        fd_close(&hierarchies->fd[--hierarchies->count]);
}

/* Stops at the top of the hierarchy, where ".." leads to another file system. */
static uint64_t lowest_limit(int cgroup_fd, const char *file)
{
    uint64_t lowest = UINT64_MAX;
    AUTO_CLOSE int fd = fcntl(cgroup_fd, F_DUPFD_CLOEXEC, 0);
    while (fd >= 0 && faccessat(fd, "cgroup.procs", F_OK, 0) == 0) {
        AUTO_CLOSE int below_fd = fd;
        char text[32];
        if (file_read_at(below_fd, file, text, sizeof text) == 0 && isdigit((unsigned char)text[0]))
            lowest = MIN(lowest, file_field(text, "", 0));
        fd = openat(below_fd, "..", O_PATH | O_CLOEXEC);
    }
    return lowest;
}

void cgroup_own_limits(uint64_t *memory_bytes, uint64_t *tasks)
{
    struct hierarchies own;
    struct error ignored;
    *memory_bytes = *tasks = UINT64_MAX;
    if (hierarchies_open(&own, NULL, &ignored) < 0)
        return;
    *memory_bytes =
        lowest_limit(own.fd[own.of[MEMORY]], own.version == 2 ? "memory.max" : "memory.limit_in_bytes");
    *tasks = lowest_limit(own.fd[own.of[PIDS]], "pids.max");
    hierarchies_close(&own);
}
