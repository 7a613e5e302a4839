#include "untrusted/workspace.h"

#include "base/cleanup.h"
#include "base/files.h"
#include "untrusted/guest_frames.h"

#include <fcntl.h>
#include <limits.h>
#include <search.h>
#include <stdio.h>

#define PARTIAL_NAME ".hutch-partial"
#define UNBUFFERED_MIN_BYTES ((size_t)1 << 20)
#define FILE_MAX_BYTES (FRAME_MAX_BYTES - GUEST_PATH_MAX_BYTES - 1)

/* The tree's keys point at the paths inside its entries. */
static int compare_paths(const void *a, const void *b)
{
    return strcmp(a, b);
}

static struct known_file *entry_of(const void *key)
{
    return (struct known_file *)((char *)key - offsetof(struct known_file, path));
}

static void free_entry(void *key)
{
    free(entry_of(key));
}

const struct known_file *workspace_recall(void *const *tree, const char *path)
{
    void **found = tfind(path, tree, compare_paths);
    return found ? entry_of(*found) : NULL;
}

void workspace_remember(void **tree, const char *path, const struct stat *file, bool from_host)
{
    struct known_file *entry = malloc(sizeof *entry + strlen(path) + 1);
    if (!entry)
        return; /* then it is sent again, which is harmless */
    *entry = (struct known_file){ file->st_ino, file->st_size, file->st_mtim, from_host };
    memcpy(entry->path, path, strlen(path) + 1);
    void **slot = tsearch(entry->path, tree, compare_paths);
    if (!slot) {
        free(entry);
    } else if (*slot != entry->path) {
        free_entry(*slot);
        *slot = entry->path;
    }
}

void workspace_free(struct workspace *workspace)
{
    tdestroy(workspace->known, free_entry);
    workspace->known = NULL;
}

/* File times move in ticks of some milliseconds, so a quick rewrite could leave one as it was. */
void workspace_stamp(struct workspace *workspace, int fd, struct stat *file)
{
    struct timespec times[] = { { .tv_nsec = UTIME_OMIT }, file->st_mtim };
    times[1].tv_nsec ^= ++workspace->stamps % 511 + 1; /* stays in range: 10^9 is a multiple of 512 */
    if (futimens(fd, times) == 0)
        file->st_mtim = times[1];
}

static mode_t mode_for(int dir_fd, const char *name, bool replace)
{
    struct stat old;
    bool has_old = replace && fstatat(dir_fd, name, &old, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(old.st_mode);
    return has_old ? old.st_mode & ACCESSPERMS : 0644;
}

/* A replacement is renamed into place, so that a full disk does not cost the old file. */
static int write_file(struct workspace *workspace, const char *path, const struct field *content,
                      bool replace, struct stat *file)
{
    AUTO_CLOSE int dir_fd = file_open_parent(workspace->fd, &path, true);
    const char *name = replace ? PARTIAL_NAME : path;
    AUTO_CLOSE int fd = dir_fd < 0 ? -1 : openat(dir_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    if (fd < 0)
        return -1;
    mode_t mode = mode_for(dir_fd, path, replace && layers_count(&workspace->layers) > 0);
    if (file_write_all(fd, content->data, content->size) == 0 && (mode == 0644 || fchmod(fd, mode) == 0) &&
        fstat(fd, file) == 0 && (!replace || renameat(dir_fd, name, dir_fd, path) == 0)) {
        workspace_stamp(workspace, fd, file);
        return 0;
    }
    int cause = errno;
    unlinkat(dir_fd, name, 0);
    errno = cause;
    return -1;
}

int workspace_refuse_too_large(const char *path, struct error *err)
{
    return error_set(err, ERROR_OPTION, "files: \"%.200s\" does not fit; raise disk", path);
}

int workspace_write(struct workspace *workspace, const char *path, const struct field *content, bool replace,
                    struct error *err)
{
    struct stat file;
    replace |= layers_count(&workspace->layers) > 0 && !workspace_recall(&workspace->known, path);
    int written = write_file(workspace, path, content, replace, &file);
    if (written < 0 && errno == ENOSPC)
        return workspace_refuse_too_large(path, err);
    if (written < 0)
        return error_errno(err, ERROR_OPTION, "files: cannot write \"%.200s\"", path);
    const struct known_file *old = workspace_recall(&workspace->known, path);
    uint64_t freed_bytes = old && old->from_host ? (uint64_t)old->size : 0;
    workspace->host_bytes -= freed_bytes < workspace->host_bytes ? freed_bytes : workspace->host_bytes;
    workspace->host_bytes += workspace->is_plain_folder ? 0 : content->size;
    workspace_remember(&workspace->known, path, &file, true);
    return 0;
}

int workspace_open_file(int dir_fd, const char *name, struct stat *file)
{
    /* The guest may have left a FIFO here; a blocking open would hang the supervisor. */
    AUTO_CLOSE int fd = openat(dir_fd, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, file) < 0)
        return -1;
    errno = S_ISDIR(file->st_mode) ? EISDIR : EINVAL;
    return S_ISREG(file->st_mode) ? fd_take(&fd) : -1;
}

int workspace_send(const struct workspace *workspace, const char *path, int fd, size_t size, bool settled)
{
    AUTO_CLOSE int owned_fd = fd;
    AUTO_BUFFER struct buffer bytes = { 0 };
    errno = EFBIG;
    if (size > FILE_MAX_BYTES)
        return -1;
    if (settled && size >= UNBUFFERED_MIN_BYTES) {
        link_put_file(workspace->client, workspace->job, MSG_FILE, path, fd_take(&owned_fd), size);
        return 0;
    }
    if (!buffer_reserve(&bytes, size) || file_read_exactly(fd, bytes.data, size) < 0)
        return -1;
    link_put_pair(workspace->client, workspace->job, MSG_FILE, path, bytes.data, size);
    return 0;
}

int workspace_read(const struct workspace *workspace, const char *path, struct error *err)
{
    const char *name = path;
    struct stat top, file;
    AUTO_CLOSE int dir_fd = file_open_parent(workspace->fd, &name, false);
    AUTO_CLOSE int fd = dir_fd < 0 ? -1 : workspace_open_file(dir_fd, name, &file);
    if (fd < 0 && errno == ENOENT)
        return error_set(err, ERROR_NO_SUCH_FILE, "there is no file \"%.200s\" in the workspace", path);
    /* A mounted folder is not part of the workspace, but an overlay's files are on several devices. */
    if (fd < 0 || fstat(workspace->fd, &top) < 0 ||
        (file.st_dev != top.st_dev && !workspace->is_plain_folder && layers_count(&workspace->layers) == 0))
        return error_set(err, ERROR_OPTION, "\"%.200s\" is not a regular, readable file of the workspace",
                         path);
    if ((uint64_t)file.st_size > workspace->disk_bytes)
        return error_set(err, ERROR_OPTION, "\"%.200s\" is sparse, and larger than disk", path);
    if (workspace_send(workspace, path, fd_take(&fd), (size_t)file.st_size, false) < 0)
        return error_errno(err, ERROR_OPTION, "cannot read \"%.200s\"", path);
    return 0;
}
