/* The walk over a workspace, bounded in depth, entries, files and bytes. */
#include "base/cleanup.h"
#include "base/files.h"
#include "base/strings.h"
#include "untrusted/glob.h"
#include "untrusted/guest_frames.h"
#include "untrusted/unlock.h"
#include "untrusted/workspace.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/param.h>
#include <sys/statfs.h>

enum {
    ENTRIES_MAX = 100000,
    FOLDER_BYTES = 4096,      /* of each folder are left to the limit on entries */
    GLOB_STEPS_MAX = 1 << 28, /* a match may take the product of the two lengths */
};

struct walk {
    struct workspace *workspace;
    void (*visit)(struct walk *walk, int dir_fd, const char *name, struct stat *file);
    const struct strings *globs;
    const char *layer; /* of each overlay: "upper" has only what the guest has written */
    bool settled, complete, checks_device;
    dev_t device;
    char path[GUEST_PATH_MAX_BYTES + NAME_MAX + 2];
    size_t entries, files;
    uint64_t bytes, glob_steps;
    void *seen;
};

static void walk_folder(struct walk *walk, int parent_fd, const char *folder)
{
    size_t size = strlen(walk->path);
    AUTO_CLOSEDIR DIR *dir = file_list_at(parent_fd, folder);
    walk->complete &= dir != NULL;
    for (const struct dirent *entry; dir && (entry = file_list_next(dir));) {
        struct stat file;
        if (++walk->entries > ENTRIES_MAX) {
            walk->complete = false;
            return;
        }
        text_format(walk->path + size, sizeof walk->path - size, "%s%s", size ? "/" : "", entry->d_name);
        /* What is on another device was mounted here, and is not the run's. A device is an overlay's mark for
         * a removed name. */
        if (fstatat(dirfd(dir), entry->d_name, &file, AT_SYMLINK_NOFOLLOW) < 0 ||
            (file.st_dev != walk->device && walk->checks_device) || S_ISCHR(file.st_mode))
            continue;
        AUTO_RELOCK struct unlocked unlocked = unlock(dirfd(dir), entry->d_name, &file);
        if (guest_path_fault(walk->path))
            walk->complete = false;
        else if (S_ISDIR(file.st_mode))
            walk_folder(walk, dirfd(dir), entry->d_name);
        else
            walk->visit(walk, dirfd(dir), entry->d_name, &file);
    }
}

static void walk_plain(struct walk *walk)
{
    struct stat top;
    walk->complete &= fstat(walk->workspace->fd, &top) == 0;
    if (!walk->complete)
        return;
    walk->device = top.st_dev;
    walk->checks_device = !walk->workspace->is_plain_folder;
    AUTO_RELOCK struct unlocked unlocked = unlock(walk->workspace->fd, NULL, &top);
    walk_folder(walk, walk->workspace->fd, ".");
}

/* Walks the folder `inside` of one of an overlay's layers, as the workspace's folder `prefix`. */
static void walk_layer(struct walk *walk, size_t index, const char *inside, const char *prefix)
{
    char path[PATH_MAX];
    const char *name = path;
    struct stat top;
    text_format(path, sizeof path, "%zu/%s%s", index, walk->layer, inside);
    AUTO_CLOSE int parent_fd = file_open_parent(walk->workspace->layers.fd, &name, false);
    if (parent_fd < 0 || fstatat(parent_fd, name, &top, AT_SYMLINK_NOFOLLOW) < 0) {
        walk->complete &= errno == ENOENT; /* the guest has written nothing there */
        return;
    }
    text_format(walk->path, sizeof walk->path, "%s", prefix);
    walk->checks_device = false; /* a layer holds no mounts */
    AUTO_RELOCK struct unlocked unlocked = unlock(parent_fd, name, &top);
    walk_folder(walk, parent_fd, name);
}

/* Overlays do not nest, so either one holds the workspace, or any number are in it. */
static void walk_all(struct walk *walk)
{
    const struct layers *layers = &walk->workspace->layers;
    walk->complete = true;
    for (size_t i = 0; i < layers_count(layers); i++) {
        if (path_within(layers->workdir, layers->targets->items[i])) {
            walk_layer(walk, i, layers->workdir + strlen(layers->targets->items[i]), "");
            return;
        }
    }
    walk_plain(walk);
    for (size_t i = 0; i < layers_count(layers); i++)
        if (path_within(layers->targets->items[i], layers->workdir))
            walk_layer(walk, i, "", layers->targets->items[i] + strlen(layers->workdir) + 1);
}

static void list_one(struct walk *walk, int dir_fd, const char *name, struct stat *file)
{
    (void)dir_fd, (void)name;
    if (S_ISREG(file->st_mode))
        link_put_pair(walk->workspace->client, walk->workspace->job, MSG_FILE, walk->path, NULL, 0);
}

void workspace_list(struct workspace *workspace)
{
    walk_all(&(struct walk){ .workspace = workspace, .visit = list_one, .layer = "merged" });
}

static bool is_wanted(struct walk *walk)
{
    for (size_t i = 0; i < walk->globs->count; i++) {
        walk->glob_steps += (strlen(walk->globs->items[i]) + 8) * (strlen(walk->path) + 8);
        if (walk->glob_steps > GLOB_STEPS_MAX)
            return walk->complete = false;
        if (glob_matches(walk->globs->items[i], walk->path))
            return true;
    }
    return walk->globs->count == 0;
}

static bool is_unchanged(const struct known_file *known, const struct stat *file)
{
    return known && known->inode == file->st_ino && known->size == file->st_size &&
           known->modified.tv_sec == file->st_mtim.tv_sec && known->modified.tv_nsec == file->st_mtim.tv_nsec;
}

/* Sparse files and hard links take no space, so it is their apparent size that `disk` caps here. */
static bool send_one(struct walk *walk, int dir_fd, const char *name, struct stat *file)
{
    if (!S_ISREG(file->st_mode) || walk->files == WORKSPACE_MAX_FILES_OUT)
        return false;
    AUTO_CLOSE int fd = workspace_open_file(dir_fd, name, file);
    if (fd < 0 || (uint64_t)file->st_size > walk->workspace->disk_bytes - walk->bytes)
        return false;
    walk->files++;
    walk->bytes += (uint64_t)file->st_size;
    if (walk->workspace->is_session && file->st_nlink == 1)
        workspace_stamp(walk->workspace, fd, file);
    return workspace_send(walk->workspace, walk->path, fd_take(&fd), (size_t)file->st_size, walk->settled) ==
           0;
}

static void collect_one(struct walk *walk, int dir_fd, const char *name, struct stat *file)
{
    const struct known_file *known = workspace_recall(&walk->workspace->known, walk->path);
    bool unchanged = is_unchanged(known, file);
    if (!unchanged && is_wanted(walk))
        walk->complete &= send_one(walk, dir_fd, name, file);
    if (!walk->workspace->is_session)
        return;
    workspace_remember(&walk->seen, walk->path, file, unchanged && known->from_host);
}

/* The pages of files that we wrote stay charged to us, whatever the guest renames, until the space is free.
 */
static void settle_host_bytes(struct workspace *workspace)
{
    struct statfs scratch;
    if (workspace->host_bytes == 0 || fstatfs(workspace->fd, &scratch) < 0)
        return;
    uint64_t used_bytes = (scratch.f_blocks - scratch.f_bfree) * (uint64_t)scratch.f_bsize;
    if (used_bytes < workspace->host_bytes)
        workspace->host_bytes = used_bytes;
}

static bool walk_written(struct walk *walk)
{
    if (walk->globs->count == 1 && walk->globs->items[0][0] == '\0')
        return true;
    walk->layer = "upper";
    walk_all(walk);
    workspace_free(walk->workspace);
    walk->workspace->known = walk->seen;
    return walk->complete;
}

bool workspace_collect(struct workspace *workspace, const struct strings *globs, bool settled)
{
    if (workspace->is_session)
        settle_host_bytes(workspace);
    return walk_written(
        &(struct walk){ .workspace = workspace, .visit = collect_one, .globs = globs, .settled = settled });
}

static void remember_one(struct walk *walk, int dir_fd, const char *name, struct stat *file)
{
    (void)dir_fd, (void)name;
    workspace_remember(&walk->seen, walk->path, file, false);
}

void workspace_remember_all(struct workspace *workspace, const struct strings *globs)
{
    walk_written(&(struct walk){ .workspace = workspace, .visit = remember_one, .globs = globs });
}

static void count_entries(int parent_fd, const char *name, unsigned depth_left, uint64_t most,
                          uint64_t *count)
{
    AUTO_CLOSEDIR DIR *dir = depth_left > 0 ? file_list_at(parent_fd, name) : NULL;
    for (const struct dirent *entry; dir && *count <= most && (entry = file_list_next(dir));) {
        ++*count;
        if (entry->d_type == DT_DIR)
            count_entries(dirfd(dir), entry->d_name, depth_left - 1, most, count);
    }
}

uint64_t workspace_count_entries(int fd, uint64_t most)
{
    uint64_t count = 0;
    count_entries(fd, ".", 2 * GUEST_PATH_MAX_DEPTH, most, &count);
    return count;
}

/* Returns false if a folder is too deep to measure. */
static bool add_sizes(int parent_fd, const char *name, unsigned depth_left, const struct folder_size *most,
                      struct folder_size *size)
{
    AUTO_CLOSEDIR DIR *dir = depth_left > 0 ? file_list_at(parent_fd, name) : NULL;
    bool is_complete = depth_left > 0;
    for (const struct dirent *entry;
         dir && size->entries <= most->entries && (entry = file_list_next(dir));) {
        struct stat file;
        if (fstatat(dirfd(dir), entry->d_name, &file, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        size->entries++;
        if (!S_ISDIR(file.st_mode)) {
            size->bytes += file_space(&file) / MAX(file.st_nlink, 1);
            continue;
        }
        size->bytes += MAX(file_space(&file), FOLDER_BYTES) - FOLDER_BYTES;
        AUTO_RELOCK struct unlocked unlocked = unlock(dirfd(dir), entry->d_name, &file);
        is_complete &= add_sizes(dirfd(dir), entry->d_name, depth_left - 1, most, size);
    }
    return is_complete;
}

bool workspace_fits(int fd, const struct folder_size *most, struct folder_size *size)
{
    *size = (struct folder_size){ 0 };
    return add_sizes(fd, ".", 8 * GUEST_PATH_MAX_DEPTH, most, size) && size->bytes <= most->bytes &&
           size->entries <= most->entries;
}
