#include "untrusted/folder_listing.h"

#include "base/cleanup.h"
#include "base/files.h"
#include "base/strings.h"
#include "untrusted/text.h"

#include <fcntl.h>
#include <inttypes.h>

enum {
    ENTRIES_MAX = 100000
};

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static int read_names(DIR *dir, struct strings *names)
{
    for (const struct dirent *entry;
         names->count <= ENTRIES_MAX && !names->failed && (entry = file_list_next(dir));)
        strings_add(names, entry->d_name);
    errno = names->failed ? ENOMEM : EOVERFLOW;
    if (names->failed || names->count > ENTRIES_MAX)
        return -1;
    if (names->count > 0)
        qsort((void *)names->items, names->count, sizeof *names->items, compare_names);
    return 0;
}

static void describe(int dir_fd, const char *name, const struct stat *file, struct buffer *json)
{
    char target[PATH_MAX];
    ssize_t size = S_ISLNK(file->st_mode) ? readlinkat(dir_fd, name, target, sizeof target) : -1;
    const char *kind = S_ISREG(file->st_mode)   ? "file"
                       : S_ISDIR(file->st_mode) ? "folder"
                       : size >= 0              ? "link"
                                                : "other";
    buffer_add_text(json, "{\"name\":");
    text_add_json(json, name, strlen(name));
    buffer_printf(
        json, ",\"kind\":\"%s\",\"size\":%" PRId64 ",\"mode\":%u,\"modified\":%" PRId64 ",\"target\":", kind,
        (int64_t)file->st_size, file->st_mode & 07777U, (int64_t)file->st_mtim.tv_sec);
    if (size >= 0)
        text_add_json(json, target, (size_t)size);
    buffer_add_text(json, size >= 0 ? "}" : "null}");
}

int folder_listing_write(int top_fd, const char *path, size_t max_bytes, struct buffer *json)
{
    AUTO_STRINGS struct strings names = { 0 };
    AUTO_CLOSE int parent_fd = file_open_parent(top_fd, &path, false);
    AUTO_CLOSEDIR DIR *dir = parent_fd < 0 ? NULL : file_list_at(parent_fd, path);
    if (!dir || read_names(dir, &names) < 0)
        return -1;
    buffer_add_text(json, "[");
    for (size_t i = 0, listed = 0; i < names.count && json->size <= max_bytes; i++) {
        struct stat file;
        if (fstatat(dirfd(dir), names.items[i], &file, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        buffer_add_text(json, listed++ ? "," : "");
        describe(dirfd(dir), names.items[i], &file, json);
    }
    buffer_add_text(json, "]");
    errno = json->failed ? ENOMEM : EOVERFLOW;
    return json->failed || json->size > max_bytes ? -1 : 0;
}
