#include "confine/foreign_files.h"

#include "base/cleanup.h"
#include "base/files.h"
#include "base/strings.h"
#include "confine/identity.h"
#include "confine/scratch.h"

#include <fcntl.h>
#include <sys/sendfile.h>

struct search {
    const char *copies;
    int source_fd, copies_fd;
    struct identity own;
    struct strings folders; /* those found so far, each as "." or "./a/b" */
    uint64_t seen, bytes_left, files_left;
};

/* One folder of the source. Its counterpart among the copies is made when it is first needed. */
struct place {
    const char *path;
    int source_fd, copy_fd;
};

static void search_free(struct search *search)
{
    fd_close(&search->source_fd);
    fd_close(&search->copies_fd);
    strings_free(&search->folders);
}

static int charge(struct search *search, const struct stat *file)
{
    errno = ENOSPC;
    uint64_t bytes = S_ISREG(file->st_mode) ? (uint64_t)file->st_size : 0;
    if (bytes > search->bytes_left || search->files_left == 0)
        return -1;
    search->bytes_left -= bytes;
    search->files_left--;
    return 0;
}

static int make_folder_like(int dir_fd, const char *name, const struct stat *like)
{
    return mkdirat(dir_fd, name, (like->st_mode & ACCESSPERMS) | S_IRWXU) < 0 && errno != EEXIST ? -1 : 0;
}

/* Each folder on the way hides the host's, so it gets the same mode. */
static int open_counterpart(struct search *search, struct place *place)
{
    char path[PATH_MAX];
    struct stat folder;
    if (search->copies_fd < 0 && (mkdir(search->copies, 0755) < 0 ||
                                  (search->copies_fd = open(search->copies, O_PATH | O_CLOEXEC)) < 0))
        return -1;
    for (const char *end = place->path; *end;) {
        end += 1 + strcspn(end + 1, "/");
        text_format(path, sizeof path, "%.*s", (int)(end - place->path), place->path);
        if (fstatat(search->source_fd, path, &folder, AT_SYMLINK_NOFOLLOW) < 0 ||
            make_folder_like(search->copies_fd, path, &folder) < 0)
            return -1;
    }
    place->copy_fd = openat(search->copies_fd, place->path, O_PATH | O_CLOEXEC);
    return place->copy_fd < 0 ? -1 : 0;
}

static int copy_file(const struct place *place, const char *name, const struct stat *file)
{
    AUTO_CLOSE int from_fd = openat(place->source_fd, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (from_fd < 0) /* it has just gone */
        return 0;
    AUTO_CLOSE int to_fd = openat(place->copy_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    ssize_t sent = to_fd < 0 ? -1 : 1;
    for (off_t done = 0; sent > 0 && done < file->st_size;)
        sent = sendfile(to_fd, from_fd, &done, (size_t)(file->st_size - done));
    if (sent < 0 || fchmod(to_fd, file->st_mode & ACCESSPERMS) < 0)
        return -1;
    return futimens(to_fd, (const struct timespec[]){ file->st_atim, file->st_mtim });
}

static int copy_link(const struct place *place, const char *name)
{
    char target[PATH_MAX] = "";
    return readlinkat(place->source_fd, name, target, sizeof target - 1) < 0
               ? 0
               : symlinkat(target, place->copy_fd, name);
}

static bool needs_copy(const struct search *search, const struct place *place, const char *name,
                       const struct stat *file)
{
    if (file->st_uid == search->own.uid && file->st_gid == search->own.gid)
        return false;
    if (!S_ISREG(file->st_mode) && !S_ISDIR(file->st_mode))
        return S_ISLNK(file->st_mode);
    return faccessat(place->source_fd, name, S_ISDIR(file->st_mode) ? R_OK | X_OK : R_OK, 0) == 0;
}

static int visit(struct search *search, struct place *place, const char *name)
{
    struct stat file;
    if (fstatat(place->source_fd, name, &file, AT_SYMLINK_NOFOLLOW) < 0)
        return 0;
    if (S_ISDIR(file.st_mode) && strlen(place->path) < PATH_MAX - NAME_MAX - 4)
        strings_addf(&search->folders, "%s/%s", place->path, name);
    if (!needs_copy(search, place, name, &file))
        return 0;
    if (charge(search, &file) < 0 || (place->copy_fd < 0 && open_counterpart(search, place) < 0))
        return -1;
    if (S_ISDIR(file.st_mode))
        return make_folder_like(place->copy_fd, name, &file);
    return S_ISLNK(file.st_mode) ? copy_link(place, name) : copy_file(place, name, &file);
}

static bool goes_on(const struct search *search)
{
    return search->seen < FOREIGN_SEARCH_ENTRIES || search->copies_fd >= 0;
}

static int search_folder(struct search *search, const char *path)
{
    const char *name = path;
    AUTO_CLOSE int parent_fd = file_open_parent(search->source_fd, &name, false);
    AUTO_CLOSEDIR DIR *dir = parent_fd < 0 ? NULL : file_list_at(parent_fd, name);
    struct place place = { path, dir ? dirfd(dir) : -1, -1 };
    int result = 0;
    for (const struct dirent *entry; dir && result == 0 && goes_on(search) && (entry = file_list_next(dir));
         search->seen++)
        result = visit(search, &place, entry->d_name);
    fd_close(&place.copy_fd);
    return result;
}

int foreign_files_copy(const char *source, const char *copies, uint64_t max_bytes)
{
    __attribute__((cleanup(search_free))) struct search search = {
        copies,
        open(source, O_PATH | O_CLOEXEC),
        -1,
        { geteuid(), getegid() },
        .bytes_left = max_bytes,
        .files_left = scratch_max_files(max_bytes),
    };
    strings_add(&search.folders, ".");
    if (search.source_fd < 0)
        return -1;
    for (size_t i = 0; i < search.folders.count && goes_on(&search); i++)
        if (search_folder(&search, search.folders.items[i]) < 0)
            return -1;
    errno = ENOMEM;
    return search.folders.failed ? -1 : 0;
}
