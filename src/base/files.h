/* Small file operations. Each returns -1 with errno set on failure. */
#pragma once

#include <dirent.h>
#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/types.h>

int file_write_all(int fd, const void *data, size_t size);
/* Fails with EPIPE if the data ends early. */
int file_read_exactly(int fd, void *data, size_t size);

/* These read from the start of a small file, such as one of /proc, and end the text with a NUL. */
int file_reread(int fd, char *text, size_t size);
int file_read_at(int dir_fd, const char *path, char *text, size_t size);
/* Writes to a file that exists. */
int file_write_at(int dir_fd, const char *path, const char *text);

/* The number after `key` where a line of `text` starts with it, or `fallback`. */
uint64_t file_field(const char *text, const char *key, uint64_t fallback);

/* Makes the folders above a trusted `path`. */
int file_make_parents(const char *path);
/* Also those above it. One that is there already will do. */
int file_make_folders(const char *path, mode_t mode);
/*
 * Walks an untrusted relative path, which has no "..", and follows no link. Returns the folder that holds the
 * last name, and moves `*path` on to that name.
 */
int file_open_parent(int top_fd, const char **path, bool make_folders);
/* These need /proc, and `fd` may be open with O_PATH. */
struct file_link {
    char path[32];
};
struct file_link file_link_to(int fd);
int file_path_of(int fd, char path[PATH_MAX]);
int file_change_mode(int fd, mode_t mode);
int file_reopen(int fd, int flags);
/* The space that a file takes, without what its file system has set aside for it to grow. */
uint64_t file_space(const struct stat *file);
/* Lists a folder; the last component of `path` is not followed if it is a link. */
DIR *file_list_at(int dir_fd, const char *path);
/* The next entry that is not "." or "..". */
const struct dirent *file_list_next(DIR *dir);
