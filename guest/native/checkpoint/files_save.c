/* Saves the writable folders, and what the guest has changed in its overlays. */
#include "confine/folders.h"
#include "native/checkpoint/checkpoint.h"

#include <sys/xattr.h>

enum {
    DEPTH_MAX = 256,
    RUN_BYTES = 64 * 1024,
};

struct walk {
    struct work *work;
    dev_t device;
    char path[PATH_MAX];
};

/* Takes a file's content piece by piece. It stores each, or with `old` only compares it. */
struct sink {
    struct work *work;
    const struct blob *old;
    uint64_t size;
};

static bool take(struct sink *sink, const void *data, size_t size)
{
    struct work *work = sink->work;
    const struct blob *old = sink->old;
    uint64_t at = sink->size;
    sink->size += size;
    if (!old) {
        store_add(work, data, size);
        return true;
    }
    return sink->size <= old->size &&
           pread(work->part_fd[old->part], work->scratch[1], size, (off_t)(old->offset + at)) ==
               (ssize_t)size &&
           memcmp(work->scratch[1], data, size) == 0;
}

static bool pour(int fd, off_t size, struct sink *sink)
{
    char *bytes = sink->work->scratch[0];
    for (off_t at = 0; at < size && (at = lseek(fd, at, SEEK_DATA)) >= 0;) {
        for (off_t end = MIN(lseek(fd, at, SEEK_HOLE), size); at < end;) {
            ssize_t got = pread(fd, bytes, (size_t)MIN(end - at, RUN_BYTES), at);
            const struct content_run run = { (uint64_t)at, (uint64_t)got };
            if (got <= 0)
                return got == 0; /* another process has just cut it */
            if (!take(sink, &run, sizeof run) || !take(sink, bytes, (size_t)got))
                return false;
            at += got;
        }
    }
    return true;
}

/* Opens a file or folder even if the guest has closed it to its owner. */
static int open_own(int dir_fd, const char *path, const struct stat *file)
{
    const int flags = O_RDONLY | O_NOATIME | O_NONBLOCK | O_CLOEXEC;
    if (file->st_mode & S_IRUSR)
        return openat(dir_fd, path, flags);
    int fd = fchmodat(dir_fd, path, file->st_mode | S_IRUSR, 0) < 0 ? -1 : openat(dir_fd, path, flags);
    fchmodat(dir_fd, path, file->st_mode & ALLPERMS, 0);
    return fd;
}

static int read_content(struct work *work, int fd, const struct stat *file, const struct known_file *old,
                        struct blob *blob)
{
    struct sink compared = { work, old ? &old->blob : NULL }, stored = { work };
    if (old && pour(fd, file->st_size, &compared) && compared.size == old->blob.size) {
        *blob = old->blob;
        return 0;
    }
    *blob = store_begin(work, 1);
    bool is_whole = pour(fd, file->st_size, &stored);
    store_end(work, blob);
    return is_whole ? 0 : -1;
}

static void take_status(struct entry *entry, const struct stat *file)
{
    entry->mode = file->st_mode;
    entry->times[0] = file->st_atim;
    entry->times[1] = file->st_mtim;
}

int files_save_content(struct work *work, int dir_fd, const char *path, struct stat *file,
                       struct entry *entry)
{
    const struct known_file *old = known_find(work->known, file->st_dev, file->st_ino);
    take_status(entry, file);
    if (old && known_is_unchanged(old, file)) {
        entry->blob = old->blob;
    } else {
        AUTO_CLOSE int fd = open_own(dir_fd, path, file);
        if (fd < 0 || read_content(work, fd, file, old, &entry->blob) < 0)
            return -1;
    }
    errno = ENFILE;
    return known_add(work->found, dir_fd, path, file, entry) ? 0 : -1;
}

static int save_attributes(struct walk *walk)
{
    struct work *work = walk->work;
    ssize_t size = llistxattr(walk->path, work->scratch[0], XATTR_LIST_MAX);
    for (const char *name = work->scratch[0]; name < work->scratch[0] + size; name += strlen(name) + 1) {
        ssize_t got = lgetxattr(walk->path, name, work->scratch[1], XATTR_SIZE_MAX);
        if (got < 0 || text_starts(name, "security."))
            continue;
        const struct entry entry = { .kind = ENTRY_ATTRIBUTE,
                                     .blob = store_blob(work, work->scratch[1], (size_t)got) };
        if (!entries_add(work, &work->files, entry, walk->path, name))
            return -1;
    }
    return 0;
}

static struct entry *add(struct walk *walk, enum entry_kind kind, const struct stat *file, const char *detail)
{
    struct entry entry = { .kind = kind, .number = (uint64_t)file->st_size };
    take_status(&entry, file);
    return entries_add(walk->work, &walk->work->files, entry, walk->path, detail);
}

static int save_regular(struct walk *walk, int dir_fd, const char *name, struct stat *file)
{
    const struct known_file *first = known_find(walk->work->found, file->st_dev, file->st_ino);
    if (first && file->st_nlink > 1)
        return add(walk, ENTRY_HARD_LINK, file, first->entry->text) ? 0 : -1;
    struct entry *entry = add(walk, ENTRY_FILE, file, "");
    return !entry || files_save_content(walk->work, dir_fd, name, file, entry) < 0 ? -1
                                                                                   : save_attributes(walk);
}

/* Not what is in a folder. */
static int save_one(struct walk *walk, int dir_fd, const char *name, struct stat *file)
{
    char *target = walk->work->scratch[0];
    if (S_ISREG(file->st_mode))
        return save_regular(walk, dir_fd, name, file);
    if (S_ISDIR(file->st_mode))
        return add(walk, ENTRY_FOLDER, file, "") ? save_attributes(walk) : -1;
    if (!S_ISLNK(file->st_mode))
        return add(walk, ENTRY_NODE, file, "") ? 0 : -1;
    ssize_t size = readlinkat(dir_fd, name, target, PATH_MAX);
    target[MAX(size, 0)] = '\0';
    return size > 0 && add(walk, ENTRY_SYMLINK, file, target) ? 0 : -1;
}

static int save_tree(struct walk *walk, int dir_fd, const char *name, unsigned depth);

static int save_children(struct walk *walk, int fd, unsigned depth)
{
    const size_t size = strlen(walk->path);
    struct listing listing = { fd };
    for (const char *name; (name = listing_next(&listing)); walk->path[size] = '\0')
        if (text_format(walk->path + size, sizeof walk->path - size, "/%s", name) < 0 ||
            save_tree(walk, fd, name, depth + 1) < 0)
            return -1;
    return errno ? -1 : 0;
}

/* What is on another device was mounted here. A file can vanish only in a lenient save. */
static int save_tree(struct walk *walk, int dir_fd, const char *name, unsigned depth)
{
    struct stat file;
    if (file_status(dir_fd, name, &file, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT ? 0 : -1;
    errno = ENAMETOOLONG;
    if (file.st_dev != walk->device)
        return 0;
    if (depth > DEPTH_MAX || save_one(walk, dir_fd, name, &file) < 0)
        return -1;
    if (!S_ISDIR(file.st_mode))
        return 0;
    AUTO_CLOSE int fd = open_own(dir_fd, name, &file);
    bool is_closed = !(file.st_mode & S_IXUSR);
    if (fd < 0 || (is_closed && fchmod(fd, file.st_mode | S_IXUSR) < 0))
        return -1;
    int result = save_children(walk, fd, depth);
    return is_closed && fchmod(fd, file.st_mode & ALLPERMS) < 0 ? -1 : result;
}

static bool is_cleared(const struct entries *files, const char *path)
{
    FOR_EACH_ENTRY (entry, files)
        if (path_within(path, entry->text))
            return true;
    return false;
}

static bool is_in_another(const struct folders *folders, const char *path)
{
    for (const char *other = folders->list; other; other = folders_next(other))
        if (!text_equal(path, other) && path_within(path, other))
            return true;
    return false;
}

/* Adds an ENTRY_CLEAR for each of the outermost folders that are in the cell's own file system. */
static int list_tops(struct walk *walk)
{
    static const char *const usual[] = GUEST_SCRATCH_FOLDERS;
    struct folders *folders = (struct folders *)walk->work->scratch[0];
    struct entries *files = &walk->work->files;
    struct stat top;
    /* No option can cover /dev/shm. */
    if (folders_read(folders) < 0 || file_status(AT_FDCWD, "/dev/shm", &top, 0) < 0)
        return -1;
    walk->device = top.st_dev;
    const char *added = folders->list;
    for (size_t i = 0; i < COUNT_OF(usual) || added;
         added = i++ < COUNT_OF(usual) ? added : folders_next(added)) {
        const char *path = i < COUNT_OF(usual) ? usual[i] : added;
        bool is_top = i < COUNT_OF(usual) || (!is_cleared(files, path) && !is_in_another(folders, path));
        if (is_top && file_status(AT_FDCWD, path, &top, 0) == 0 && top.st_dev == walk->device &&
            !entries_add(walk->work, files, (struct entry){ .kind = ENTRY_CLEAR }, path, ""))
            return -1;
    }
    return 0;
}

static int save_writable_folders(struct walk *walk)
{
    if (list_tops(walk) < 0)
        return -1;
    const struct entries tops = walk->work->files;
    FOR_EACH_ENTRY (top, &tops)
        if (text_format(walk->path, sizeof walk->path, "%s", top->text) < 0 ||
            save_tree(walk, AT_FDCWD, top->text, 0) < 0)
            return -1;
    return 0;
}

static int save_overlay_path(struct walk *walk, const char *path)
{
    struct stat file = { 0 };
    text_format(walk->path, sizeof walk->path, "%s", path);
    if (file_status(AT_FDCWD, path, &file, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT && add(walk, ENTRY_REMOVED, &file, "") ? 0 : -1;
    bool is_mounted_here = !S_ISLNK(file.st_mode) && access(path, W_OK) < 0 && errno == EROFS;
    return is_mounted_here ? 0 : save_one(walk, AT_FDCWD, path, &file);
}

void files_save(struct work *work, const char *overlay_paths, size_t size)
{
    struct walk walk = { work };
    int result = save_writable_folders(&walk);
    for (const char *path = overlay_paths; result == 0 && path < overlay_paths + size;
         path += strlen(path) + 1)
        result = save_overlay_path(&walk, path);
    if (result < 0)
        work_refuse(work, "the file %.300s (%s)", walk.path, strerror(errno));
}
