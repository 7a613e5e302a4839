/* A Sandbox's own folder in each hierarchy. It is locked while its supervisor lives. */
#include "jail/cgroup_tree.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/strings.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>
#include <sys/stat.h>

#define TREE_PREFIX "hutch-sandbox-"

static void remove_tree(int parent_fd, const char *name)
{
    AUTO_CLOSEDIR DIR *dir = file_list_at(parent_fd, name);
    for (const struct dirent *entry; dir && (entry = file_list_next(dir));) {
        char state[sizeof entry->d_name + 16];
        if (entry->d_type != DT_DIR)
            continue;
        text_format(state, sizeof state, "%s/freezer.state", entry->d_name);
        file_write_at(dirfd(dir), state, "THAWED");
        unlinkat(dirfd(dir), entry->d_name, AT_REMOVEDIR);
    }
    unlinkat(parent_fd, name, AT_REMOVEDIR);
}

static void sweep_folder(int parent_fd)
{
    AUTO_CLOSEDIR DIR *dir = file_list_at(parent_fd, ".");
    for (const struct dirent *entry; dir && (entry = file_list_next(dir));) {
        if (!text_starts(entry->d_name, TREE_PREFIX))
            continue;
        AUTO_CLOSE int fd = openat(parent_fd, entry->d_name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0)
            remove_tree(parent_fd, entry->d_name);
    }
}

void cgroup_sweep(const char *parent)
{
    struct hierarchies found;
    struct error ignored;
    if ((parent && text_equal(parent, "none")) || hierarchies_open(&found, parent, &ignored) < 0)
        return;
    for (size_t i = 0; i < found.count; i++)
        sweep_folder(found.fd[i]);
    hierarchies_close(&found);
}

/* Another supervisor's sweep may take the folder between its making and its locking. */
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

int cgroup_tree_make(struct cgroup_tree *tree, struct error *err)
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
    const char *cap = tree->own.version == 2 ? "cpu.max" : "cpu.cfs_quota_us";
    tree->caps_cpu = faccessat(tree->own.fd[tree->own.of[CPU]], cap, F_OK, 0) == 0;
    if (!tree->caps_cpu && cgroup_error_kind() != ERROR_UNAVAILABLE)
        return error_errno(err, ERROR_SANDBOX, "cannot look for the cpu controller");
    return 0;
}

static int open_parent(struct hierarchies *found, const char *parent, struct error *err)
{
    if (hierarchies_open(found, parent, err) < 0)
        return -1;
    return found->version == 2 ? v2_take_charge(found, parent != NULL, err) : 0;
}

struct cgroup_tree *cgroup_tree_locate(const char *parent, struct error *err)
{
    struct cgroup_tree *tree = calloc(1, sizeof *tree);
    if (!tree) {
        error_no_memory(err);
        return NULL;
    }
    /* The pid alone would not be unique among PID namespaces. */
    text_format(tree->name, sizeof tree->name, TREE_PREFIX "%d-%" PRIx64, getpid(), clock_now_us());
    if (open_parent(&tree->parent, parent, err) == 0)
        return tree;
    cgroup_tree_free(tree);
    return NULL;
}

struct cgroup_tree *cgroup_tree_new(const char *parent, struct error *err)
{
    struct cgroup_tree *tree = cgroup_tree_locate(parent, err);
    if (tree && cgroup_tree_make(tree, err) == 0)
        return tree;
    cgroup_tree_free(tree);
    return NULL;
}

int cgroup_tree_version(const struct cgroup_tree *tree)
{
    return tree->own.version;
}

bool cgroup_tree_caps_cpu(const struct cgroup_tree *tree)
{
    return tree->caps_cpu;
}

void cgroup_tree_free(struct cgroup_tree *tree)
{
    if (!tree)
        return;
    while (tree->unused_count > 0)
        cgroup_free(tree->unused[--tree->unused_count]);
    for (size_t i = 0; i < tree->own.count; i++)
        remove_tree(tree->parent.fd[i], tree->name);
    hierarchies_close(&tree->own);
    hierarchies_close(&tree->parent);
    free(tree);
}
