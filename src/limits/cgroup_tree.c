/* A Sandbox's own folder in each hierarchy. Its spawner holds a lock on it, so an unlocked one is left
 * over. */
#include "limits/cgroup_tree.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/strings.h"
#include "untrusted/record.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>
#include <sys/stat.h>

#define TREE_PREFIX "hutch-sandbox-"
#define FACTORY_CGROUP "factory"

/* Under v1 a frozen process cannot die. */
static void thaw_tree(int parent_fd, const char *name)
{
    AUTO_CLOSEDIR DIR *dir = file_list_at(parent_fd, name);
    for (const struct dirent *entry; dir && (entry = file_list_next(dir));) {
        char state[sizeof entry->d_name + 16];
        text_format(state, sizeof state, "%s/freezer.state", entry->d_name);
        if (entry->d_type == DT_DIR)
            file_write_at(dirfd(dir), state, "THAWED");
    }
}

static void remove_tree(int parent_fd, const char *name)
{
    AUTO_CLOSEDIR DIR *dir = file_list_at(parent_fd, name);
    for (const struct dirent *entry; dir && (entry = file_list_next(dir));)
        if (entry->d_type == DT_DIR)
            unlinkat(dirfd(dir), entry->d_name, AT_REMOVEDIR);
    unlinkat(parent_fd, name, AT_REMOVEDIR);
}

static void sweep_folder(int parent_fd)
{
    AUTO_CLOSEDIR DIR *dir = file_list_at(parent_fd, ".");
    for (const struct dirent *entry; dir && (entry = file_list_next(dir));) {
        if (!text_starts(entry->d_name, TREE_PREFIX))
            continue;
        AUTO_CLOSE int fd = openat(parent_fd, entry->d_name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0) {
            thaw_tree(parent_fd, entry->d_name);
            remove_tree(parent_fd, entry->d_name);
        }
    }
}

/* Another supervisor may remove the new folder as a leftover before we have locked it. */
static int make_locked(int parent_fd, const char *name)
{
    for (int attempt = 0; attempt < 8; attempt++) {
        if (mkdirat(parent_fd, name, 0755) < 0)
            return -1;
        AUTO_CLOSE int fd = openat(parent_fd, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (fd >= 0 && flock(fd, LOCK_EX) == 0 && faccessat(fd, "cgroup.procs", F_OK, 0) == 0)
            return fd_take(&fd);
        if (errno != ENOENT && errno != ENODEV)
            return -1;
    }
    errno = EAGAIN;
    return -1;
}

/* Through the folder's group, which needs no capability beyond the one to change groups. Root stays the
 * owner. */
static int share_with(int fd, const char *name, mode_t mode, gid_t group)
{
    struct identity own = identity_act_as((struct identity){ geteuid(), group });
    int result = fchownat(fd, name, (uid_t)-1, group, 0) < 0 ? -1 : fchmodat(fd, name, mode, 0);
    identity_act_as(own);
    return result;
}

static int delegate(const struct hierarchies *own, struct identity user)
{
    for (size_t i = 0; i < own->count && user.uid != geteuid(); i++)
        if (share_with(own->fd[i], ".", 0775, user.gid) < 0 ||
            (own->version == 2 && share_with(own->fd[i], "cgroup.procs", 0664, user.gid) < 0))
            return -1;
    return 0;
}

int cgroup_tree_make(struct cgroup_tree *tree, struct identity user, struct error *err)
{
    tree->own = tree->parent;
    tree->own.count = 0;
    for (size_t i = 0; i < tree->parent.count; i++) {
        sweep_folder(tree->parent.fd[i]);
        if ((tree->own.fd[tree->own.count++] = make_locked(tree->parent.fd[i], tree->name)) < 0)
            return error_errno(err, cgroup_error_kind(), "cannot make a cgroup");
    }
    if (tree->own.version == 2 && v2_enable_controllers(tree->own.fd[0]) < 0)
        return error_errno(err, cgroup_error_kind(), "cannot enable the memory and pids controllers");
    if (delegate(&tree->own, user) < 0)
        return error_errno(err, cgroup_error_kind(), "cannot give the cgroup to the supervisor's user");
    const char *cap = tree->own.version == 2 ? "cpu.max" : "cpu.cfs_quota_us";
    tree->caps_cpu = faccessat(tree->own.fd[tree->own.of[CPU]], cap, F_OK, 0) == 0;
    if (!tree->caps_cpu && cgroup_error_kind() != ERROR_UNAVAILABLE)
        return error_errno(err, ERROR_SANDBOX, "cannot look for the cpu controller");
    return 0;
}

struct cgroup_tree *cgroup_tree_locate(const char *parent, bool move_caller, struct strings *notices,
                                       struct error *err)
{
    struct cgroup_tree *tree = calloc(1, sizeof *tree);
    if (!tree) {
        error_no_memory(err);
        return NULL;
    }
    /* The pid alone would not be unique among PID namespaces. */
    text_format(tree->name, sizeof tree->name, TREE_PREFIX "%d-%" PRIx64, getpid(), clock_now_us());
    int result = hierarchies_open(&tree->parent, parent, err);
    if (result == 0 && tree->parent.version == 2)
        result = parent ? v2_prepare_named(tree->parent.fd[0], err)
                        : v2_prepare_own(&tree->parent, move_caller, notices, err);
    if (result == 0)
        return tree;
    cgroup_tree_free(tree);
    return NULL;
}

void cgroup_tree_folders(const struct cgroup_tree *tree, struct fds *folders)
{
    for (size_t i = 0; i < tree->own.count; i++)
        fds_add(folders, tree->own.fd[i]);
}

void cgroup_tree_hand_over(struct cgroup_tree *tree, struct buffer *record, struct fds *fds)
{
    record_add_text(record, tree->own.version == 2 ? "cgroup_v2" : "cgroup_v1", tree->name);
    for (size_t i = 0; i < tree->parent.count; i++) {
        fds_add(fds, fd_take(&tree->parent.fd[i]));
        fds_add(fds, fcntl(tree->own.fd[i], F_DUPFD_CLOEXEC, 0)); /* which carries the lock */
    }
    tree->parent.count = 0;
}

struct cgroup_tree *cgroup_tree_take_over(struct record record, struct fds *fds)
{
    const char *v1 = record_text(record, "cgroup_v1"), *v2 = record_text(record, "cgroup_v2");
    struct cgroup_tree *tree = v1 || v2 ? calloc(1, sizeof *tree) : NULL;
    if (!tree)
        return NULL;
    tree->parent.version = v2 ? 2 : 1;
    text_format(tree->name, sizeof tree->name, "%s", v2 ? v2 : v1);
    while (fds->count >= 2 && tree->parent.count < CONTROLLER_COUNT) {
        tree->own.fd[tree->own.count++] = fds->fd[--fds->count];
        tree->parent.fd[tree->parent.count++] = fds->fd[--fds->count];
    }
    return tree;
}

static int add_process(const struct cgroup_tree *tree, const char *cgroup, pid_t pid)
{
    char path[96], text[16];
    text_format(path, sizeof path, "%s/%s/cgroup.procs", tree->name, cgroup);
    text_format(text, sizeof text, "%d", pid);
    for (size_t i = 0; i < tree->parent.count; i++)
        if (file_write_at(tree->parent.fd[i], path, text) < 0)
            return -1;
    return 0;
}

int cgroup_tree_add_process(const struct cgroup_tree *tree, uint32_t id, pid_t pid)
{
    char name[16];
    text_format(name, sizeof name, "%" PRIu32, id);
    return add_process(tree, name, pid);
}

int cgroup_tree_add_factory(const struct cgroup_tree *tree, pid_t pid)
{
    char path[96];
    if (tree->parent.version != 2)
        return 0;
    text_format(path, sizeof path, "%s/" FACTORY_CGROUP, tree->name);
    if (mkdirat(tree->parent.fd[0], path, 0755) < 0 && errno != EEXIST)
        return -1;
    return add_process(tree, FACTORY_CGROUP, pid);
}

void cgroup_tree_thaw(const struct cgroup_tree *tree)
{
    for (size_t i = 0; i < tree->parent.count; i++)
        thaw_tree(tree->parent.fd[i], tree->name);
}

void cgroup_tree_free(struct cgroup_tree *tree)
{
    if (!tree)
        return;
    while (tree->unused_count > 0)
        cgroup_free(tree->unused[--tree->unused_count]);
    for (size_t i = 0; i < tree->parent.count; i++)
        remove_tree(tree->parent.fd[i], tree->name);
    hierarchies_close(&tree->own);
    hierarchies_close(&tree->parent);
    free(tree);
}
