/* The walk over a workspace, bounded in depth, entries, files and bytes. */
#include "base/cleanup.h"
#include "base/files.h"
#include "base/strings.h"
#include "container/workspace.h"
#include "wire/glob.h"
#include "wire/guest.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/statfs.h>

enum {
    ENTRIES_MAX = 100000,
    GLOB_STEPS_MAX = 1 << 28, /* a match may take the product of the two lengths */
};

struct walk {
    struct workspace *workspace;
    struct job *job;
    void (*visit)(struct walk *walk, int dir_fd, const char *name, struct stat *file);
    const struct strings *globs;
    bool settled, complete;
    dev_t device;
    char path[GUEST_PATH_MAX_BYTES + NAME_MAX + 2];
    size_t entries, files;
    uint64_t bytes, glob_steps;
    void *seen;
};

/* A file or folder that the guest has closed to its owner, opened up until the end of a scope. */
struct unlocked {
    int fd;
    mode_t mode;
};

#define AUTO_RELOCK __attribute__((cleanup(relock), unused))

static void change_mode(int fd, mode_t mode)
{
    char path[32];
    text_format(path, sizeof path, "/proc/self/fd/%d", fd);
    chmod(path, mode & ALLPERMS);
}

static bool is_locked(const struct stat *file)
{
    mode_t needed = S_ISDIR(file->st_mode) ? S_IRUSR | S_IXUSR : S_ISREG(file->st_mode) ? S_IRUSR : 0;
    return (file->st_mode & needed) != needed && file->st_uid == geteuid();
}

/* Root reads past a mode, but an ordinary user must change it. By descriptor, so that no link is followed. */
static struct unlocked unlock(const struct walk *walk, int owned_fd)
{
    AUTO_CLOSE int fd = owned_fd;
    struct stat file;
    if (fd < 0 || fstat(fd, &file) < 0 || file.st_dev != walk->device || !is_locked(&file))
        return (struct unlocked){ -1 };
    change_mode(fd, file.st_mode | S_IRUSR | S_IXUSR);
    return (struct unlocked){ fd_take(&fd), file.st_mode };
}

static void relock(struct unlocked *unlocked)
{
    if (unlocked->fd >= 0)
        change_mode(unlocked->fd, unlocked->mode);
    fd_close(&unlocked->fd);
}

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
        /* What is on another device was mounted here, and is not the run's. */
        if (fstatat(dirfd(dir), entry->d_name, &file, AT_SYMLINK_NOFOLLOW) < 0 || file.st_dev != walk->device)
            continue;
        int locked_fd =
            is_locked(&file) ? openat(dirfd(dir), entry->d_name, O_PATH | O_NOFOLLOW | O_CLOEXEC) : -1;
        AUTO_RELOCK struct unlocked unlocked = unlock(walk, locked_fd);
        if (guest_path_fault(walk->path))
            walk->complete = false;
        else if (S_ISDIR(file.st_mode))
            walk_folder(walk, dirfd(dir), entry->d_name);
        else
            walk->visit(walk, dirfd(dir), entry->d_name, &file);
    }
}

static void walk_all(struct walk *walk)
{
    struct stat top;
    walk->complete = fstat(walk->workspace->fd, &top) == 0;
    if (!walk->complete)
        return;
    walk->device = top.st_dev;
    int locked_fd = is_locked(&top) ? fcntl(walk->workspace->fd, F_DUPFD_CLOEXEC, 0) : -1;
    AUTO_RELOCK struct unlocked unlocked = unlock(walk, locked_fd);
    walk_folder(walk, walk->workspace->fd, ".");
}

static void list_one(struct walk *walk, int dir_fd, const char *name, struct stat *file)
{
    (void)dir_fd, (void)name;
    if (S_ISREG(file->st_mode))
        link_put_pair(walk->job->client, walk->job->id, MSG_FILE, walk->path, NULL, 0);
}

void workspace_list(struct workspace *workspace, struct job *job)
{
    walk_all(&(struct walk){ .workspace = workspace, .job = job, .visit = list_one });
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
    if (fd < 0 || (uint64_t)file->st_size > walk->job->limits.disk_bytes - walk->bytes)
        return false;
    walk->files++;
    walk->bytes += (uint64_t)file->st_size;
    if (walk->job->is_session && file->st_nlink == 1)
        workspace_stamp(walk->workspace, fd, file);
    return workspace_send(walk->job, walk->path, fd_take(&fd), (size_t)file->st_size, walk->settled) == 0;
}

static void collect_one(struct walk *walk, int dir_fd, const char *name, struct stat *file)
{
    const struct known_file *known = workspace_recall(&walk->workspace->known, walk->path);
    bool unchanged = is_unchanged(known, file);
    if (!unchanged && is_wanted(walk))
        walk->complete &= send_one(walk, dir_fd, name, file);
    if (!walk->job->is_session)
        return;
    workspace_remember(&walk->seen, walk->path, file, unchanged && known->from_host);
}

/* Our pages stay ours whatever the guest does with the names, until the space is free again. */
static void settle_host_bytes(struct workspace *workspace)
{
    struct statfs scratch;
    if (workspace->host_bytes == 0 || fstatfs(workspace->fd, &scratch) < 0)
        return;
    uint64_t used_bytes = (scratch.f_blocks - scratch.f_bfree) * (uint64_t)scratch.f_bsize;
    if (used_bytes < workspace->host_bytes)
        workspace->host_bytes = used_bytes;
}

bool workspace_collect(struct workspace *workspace, const struct strings *globs, bool settled,
                       struct job *job)
{
    struct walk walk = {
        .workspace = workspace, .job = job, .visit = collect_one, .globs = globs, .settled = settled
    };
    if (job->is_session)
        settle_host_bytes(workspace);
    if (globs->count == 1 && globs->items[0][0] == '\0')
        return true;
    walk_all(&walk);
    workspace_free(workspace);
    workspace->known = walk.seen;
    return walk.complete;
}
