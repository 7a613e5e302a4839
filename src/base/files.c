#include "base/files.h"

#include "base/cleanup.h"
#include "base/strings.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/param.h>
#include <sys/stat.h>

int file_write_all(int fd, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t written = write(fd, (const char *)data + done, size - done);
        if (written < 0 && errno != EINTR)
            return -1;
        done += written > 0 ? (size_t)written : 0;
    }
    return 0;
}

int file_read_exactly(int fd, void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = read(fd, (char *)data + done, size - done);
        if (got == 0)
            errno = EPIPE;
        if (got <= 0 && errno != EINTR)
            return -1;
        done += got > 0 ? (size_t)got : 0;
    }
    return 0;
}

int file_reread(int fd, char *text, size_t size)
{
    ssize_t got = pread(fd, text, size - 1, 0);
    text[got < 0 ? 0 : got] = '\0';
    return got < 0 ? -1 : 0;
}

int file_read_at(int dir_fd, const char *path, char *text, size_t size)
{
    AUTO_CLOSE int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC);
    text[0] = '\0';
    return fd < 0 ? -1 : file_reread(fd, text, size);
}

int file_write_at(int dir_fd, const char *path, const char *text)
{
    AUTO_CLOSE int fd = openat(dir_fd, path, O_WRONLY | O_CLOEXEC);
    return fd < 0 ? -1 : file_write_all(fd, text, strlen(text));
}

uint64_t file_field(const char *text, const char *key, uint64_t fallback)
{
    for (const char *at = text; (at = strstr(at, key)); at++)
        if (at == text || at[-1] == '\n')
            return strtoull(at + strlen(key), NULL, 10);
    return fallback;
}

int file_make_folders(const char *path, mode_t mode)
{
    if (mkdir(path, mode) == 0 || errno == EEXIST)
        return 0;
    if (errno != ENOENT || file_make_parents(path) < 0)
        return -1;
    return mkdir(path, mode) < 0 && errno != EEXIST ? -1 : 0;
}

int file_make_parents(const char *path)
{
    char folder[PATH_MAX];
    if (text_format(folder, sizeof folder, "%s", path) < 0)
        return -1;
    char *slash = strrchr(folder, '/');
    if (!slash || slash == folder)
        return 0;
    *slash = '\0';
    return file_make_folders(folder, 0755);
}

int file_open_parent(int top_fd, const char **path, bool make_folders)
{
    int fd = fcntl(top_fd, F_DUPFD_CLOEXEC, 0);
    for (size_t size; fd >= 0 && (*path)[size = strcspn(*path, "/")]; *path += size + 1) {
        AUTO_CLOSE int above_fd = fd;
        char name[NAME_MAX + 1];
        text_format(name, sizeof name, "%.*s", (int)size, *path);
        if (make_folders && mkdirat(above_fd, name, 0755) < 0 && errno != EEXIST)
            return -1;
        fd = openat(above_fd, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    }
    return fd;
}

DIR *file_list_at(int dir_fd, const char *path)
{
    AUTO_CLOSE int fd = openat(dir_fd, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *dir = fd < 0 ? NULL : fdopendir(fd);
    if (dir)
        fd_take(&fd);
    return dir;
}

const struct dirent *file_list_next(DIR *dir)
{
    const struct dirent *entry;
    do
        entry = readdir(dir);
    while (entry && (text_equal(entry->d_name, ".") || text_equal(entry->d_name, "..")));
    return entry;
}

struct file_link file_link_to(int fd)
{
    struct file_link link;
    text_format(link.path, sizeof link.path, "/proc/self/fd/%d", fd);
    return link;
}

int file_path_of(int fd, char path[PATH_MAX])
{
    ssize_t size = readlinkat(AT_FDCWD, file_link_to(fd).path, path, PATH_MAX - 1);
    path[size > 0 ? size : 0] = '\0';
    return size > 0 ? 0 : -1;
}

int file_change_mode(int fd, mode_t mode)
{
    return fchmodat(AT_FDCWD, file_link_to(fd).path, mode, 0);
}

int file_reopen(int fd, int flags)
{
    return open(file_link_to(fd).path, flags | O_CLOEXEC);
}

uint64_t file_space(const struct stat *file)
{
    const uint64_t page = 4096;
    return MIN((uint64_t)file->st_blocks * S_BLKSIZE, ((uint64_t)file->st_size + page - 1) / page * page);
}
