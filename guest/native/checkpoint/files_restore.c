/* Makes the saved files in a new cell. Each is open to its owner until files_restore_modes(). */
#include "native/checkpoint/checkpoint.h"

#include <sys/xattr.h>

/* Removes all that is in a folder, but what was mounted there. */
static int clear(int dir_fd, const char *path)
{
    fchmodat(dir_fd, path, S_IRWXU, 0);
    AUTO_CLOSE int fd = openat(dir_fd, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct listing listing = { fd };
    for (const char *name; fd >= 0 && (name = listing_next(&listing));)
        if (unlinkat(fd, name, 0) < 0 && errno == EISDIR && clear(fd, name) == 0)
            unlinkat(fd, name, AT_REMOVEDIR);
    return fd < 0 ? -1 : 0;
}

static int remove_any(const char *path)
{
    if (unlink(path) == 0 || errno == ENOENT)
        return 0;
    return errno == EISDIR && clear(AT_FDCWD, path) == 0 ? rmdir(path) : -1;
}

/* Reads through a mapping, which saves a copy. */
static const char *map_blob(const struct restoring *restoring, const struct blob *blob, struct span *span)
{
    uint64_t skipped = blob->offset % (uint64_t)getpagesize();
    char *mapped = mmap(NULL, skipped + blob->size, PROT_READ, MAP_PRIVATE | MAP_POPULATE,
                        restoring->part_fd[blob->part], (off_t)(blob->offset - skipped));
    *span = (struct span){ (uintptr_t)mapped, (uintptr_t)mapped + skipped + blob->size };
    return mapped == MAP_FAILED ? NULL : mapped + skipped;
}

static void unmap(const struct span *span)
{
    int cause = errno;
    munmap(object_pointer(span->start), span->end - span->start);
    errno = cause;
}

int files_restore_content(const struct restoring *restoring, int fd, const struct entry *entry)
{
    struct span span = { 0 };
    struct content_run run = { 0 };
    const char *bytes = entry->blob.size ? map_blob(restoring, &entry->blob, &span) : "";
    int result = bytes ? 0 : -1;
    for (uint64_t at = 0; result == 0 && at < entry->blob.size; at += sizeof run + run.size) {
        memcpy(&run, bytes + at, sizeof run);
        errno = ENOSPC;
        result =
            pwrite(fd, bytes + at + sizeof run, run.size, (off_t)run.offset) == (ssize_t)run.size ? 0 : -1;
    }
    if (bytes && entry->blob.size)
        unmap(&span);
    return result < 0 || run.offset + run.size == entry->number ? result
                                                                : ftruncate(fd, (off_t)entry->number);
}

/* An overlay's file is rewritten in place, so that changes() still knows it for a copy of the host's. */
static int make_file(const struct restoring *restoring, const struct entry *entry)
{
    const int flags = O_WRONLY | O_CREAT | O_CLOEXEC;
    struct stat old;
    AUTO_CLOSE int fd = open(entry->text, flags | O_EXCL, S_IRUSR | S_IWUSR);
    if (fd < 0 && errno == EEXIST && file_status(AT_FDCWD, entry->text, &old, AT_SYMLINK_NOFOLLOW) == 0 &&
        (S_ISREG(old.st_mode) && (old.st_mode & S_IWUSR) ? 0 : remove_any(entry->text)) == 0)
        fd = open(entry->text, flags | O_TRUNC, S_IRUSR | S_IWUSR);
    return fd < 0 ? -1 : files_restore_content(restoring, fd, entry);
}

static int make_folder(const struct entry *entry)
{
    struct stat old;
    if (mkdir(entry->text, S_IRWXU) == 0)
        return 0;
    if (errno != EEXIST || file_status(AT_FDCWD, entry->text, &old, AT_SYMLINK_NOFOLLOW) < 0)
        return -1;
    if (S_ISDIR(old.st_mode))
        return (old.st_mode & S_IRWXU) == S_IRWXU ? 0 : chmod(entry->text, S_IRWXU);
    return unlink(entry->text) < 0 ? -1 : mkdir(entry->text, S_IRWXU);
}

static int set_attribute(const struct restoring *restoring, const struct entry *entry)
{
    struct span span = { 0 };
    const char *value = entry->blob.size ? map_blob(restoring, &entry->blob, &span) : "";
    int result = value ? lsetxattr(entry->text, entry_second_text(entry), value, entry->blob.size, 0) : -1;
    if (value && entry->blob.size)
        unmap(&span);
    return result;
}

static int make(const struct restoring *restoring, const struct entry *entry)
{
    const char *path = entry->text;
    switch (entry->kind) {
    case ENTRY_CLEAR:
        return clear(AT_FDCWD, path);
    case ENTRY_FOLDER:
        return make_folder(entry);
    case ENTRY_FILE:
        return make_file(restoring, entry);
    case ENTRY_SYMLINK:
        return remove_any(path) < 0 ? -1 : symlink(entry_second_text(entry), path);
    case ENTRY_HARD_LINK:
        return remove_any(path) < 0 ? -1 : link(entry_second_text(entry), path);
    case ENTRY_NODE:
        return remove_any(path) < 0 ? -1 : (int)syscall(SYS_mknodat, AT_FDCWD, path, entry->mode, 0);
    case ENTRY_ATTRIBUTE:
        return set_attribute(restoring, entry);
    default:
        return remove_any(path);
    }
}

static int fail(struct restoring *restoring, const struct entry *entry)
{
    bool is_full = errno == ENOSPC;
    error_errno(&restoring->err, ERROR_OPTION, "cannot make %.300s", entry->text);
    return error_append(&restoring->err, "%s", is_full ? "; raise disk" : "");
}

int files_restore(struct restoring *restoring)
{
    umask(0);
    FOR_EACH_ENTRY (entry, &restoring->files)
        if (make(restoring, entry) < 0)
            return fail(restoring, entry);
    return 0;
}

static int set_status(const struct entry *entry)
{
    bool is_link = entry->kind == ENTRY_SYMLINK;
    if (!is_link && chmod(entry->text, entry->mode & ALLPERMS) < 0)
        return -1;
    return utimensat(AT_FDCWD, entry->text, entry->times, is_link ? AT_SYMLINK_NOFOLLOW : 0);
}

static int finish(struct entry *entry, struct known_files *known)
{
    struct stat file;
    bool has_content = entry->kind == ENTRY_FILE || entry->kind == ENTRY_NAMELESS;
    if (!has_content && entry->kind != ENTRY_SYMLINK && entry->kind != ENTRY_NODE)
        return 0;
    if (set_status(entry) < 0)
        return -1;
    if (has_content && known && file_status(AT_FDCWD, entry->text, &file, 0) == 0)
        known_add(known, AT_FDCWD, entry->text, &file, entry);
    return 0;
}

static bool is_searchable(const struct entry *entry)
{
    return entry->mode & S_IXUSR;
}

/* A folder that its owner cannot search comes after all that is beneath it. */
static int finish_closed_folders(struct restoring *restoring, const struct entries *rest)
{
    FOR_EACH_ENTRY (entry, rest) {
        if (entry->kind != ENTRY_FOLDER || is_searchable(entry))
            continue;
        char *next = (char *)entry + entry->size;
        if (finish_closed_folders(restoring,
                                  &(struct entries){ next, (size_t)(rest->data + rest->size - next) }) < 0)
            return -1;
        return set_status(entry) < 0 ? fail(restoring, entry) : 0;
    }
    return 0;
}

int files_restore_modes(struct restoring *restoring, struct known_files *known)
{
    FOR_EACH_ENTRY (entry, &restoring->descriptors)
        if (finish(entry, known) < 0)
            return fail(restoring, entry);
    FOR_EACH_ENTRY (entry, &restoring->files)
        if ((entry->kind == ENTRY_FOLDER && is_searchable(entry) ? set_status(entry) : finish(entry, known)) <
            0)
            return fail(restoring, entry);
    return finish_closed_folders(restoring, &restoring->files);
}
