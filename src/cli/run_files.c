#include "cli/run_files.h"

#include "base/cleanup.h"
#include "base/files.h"
#include "untrusted/guest_frames.h"
#include "untrusted/text.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

enum {
    OTHER_FIELDS_MAX_BYTES = 4096 /* what the client adds to a request as it sends it */
};

static int add_entry(hutch_job *job, const char *path, const char *name, struct error *err);

static int add_folder(hutch_job *job, const char *path, const char *name, struct error *err)
{
    AUTO_CLOSEDIR DIR *dir = opendir(path);
    if (!dir)
        return error_errno(err, ERROR_OPTION, "--file: cannot read %s", path);
    for (const struct dirent *entry; (entry = file_list_next(dir));) {
        char inner_path[PATH_MAX], inner_name[PATH_MAX];
        struct stat file;
        if (text_format(inner_path, sizeof inner_path, "%s/%s", path, entry->d_name) < 0 ||
            text_format(inner_name, sizeof inner_name, "%s%s%s", name, *name ? "/" : "", entry->d_name) < 0 ||
            lstat(inner_path, &file) < 0)
            return error_errno(err, ERROR_OPTION, "--file: cannot read %s/%s", path, entry->d_name);
        /* An untrusted submission may hold a link to a secret of the host's. */
        if (!S_ISREG(file.st_mode) && !S_ISDIR(file.st_mode))
            return error_set(err, ERROR_OPTION,
                             "--file: %s is a link or a special file; remove it, or use --mount", inner_path);
        if (add_entry(job, inner_path, inner_name, err) < 0)
            return -1;
    }
    return 0;
}

static int add_entry(hutch_job *job, const char *path, const char *name, struct error *err)
{
    AUTO_BUFFER struct buffer content = { 0 };
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct stat file;
    if (fd >= 0 && fstat(fd, &file) == 0 && S_ISDIR(file.st_mode))
        return add_folder(job, path, name, err);
    size_t room = job->record.size < FRAME_MAX_BYTES ? FRAME_MAX_BYTES - job->record.size : 0;
    if (fd < 0 || buffer_read_all(&content, fd, room) < 0)
        return errno == EFBIG ? error_set(err, ERROR_OPTION,
                                          "--file: with %s the files are over 1 GiB; use --mount", path)
                              : error_errno(err, ERROR_OPTION, "--file: cannot read %s", path);
    hutch_job_add_file(job, name, content.data, content.size);
    return 0;
}

int run_files_add(hutch_job *job, const char *path, struct error *err)
{
    char copy[PATH_MAX];
    char *name = copy;
    if (text_format(copy, sizeof copy, "%s", path) < 0)
        return error_errno(err, ERROR_OPTION, "--file: cannot use %.80s", path);
    for (size_t size = strlen(name); size > 1 && name[size - 1] == '/'; size--)
        name[size - 1] = '\0';
    while (text_starts(name, "./"))
        name += 2;
    if (guest_path_fault(name) && strrchr(name, '/'))
        name = strrchr(name, '/') + 1;
    return add_entry(job, path, text_equal(name, ".") || text_equal(name, "..") ? "" : name, err);
}

int run_files_take_stdin(hutch_job *job, struct error *err)
{
    AUTO_BUFFER struct buffer content = { 0 };
    struct stat file;
    size_t used = job->record.size + job->program.size + OTHER_FIELDS_MAX_BYTES;
    size_t room = used < FRAME_MAX_BYTES ? FRAME_MAX_BYTES - used : 0;
    if (fstat(STDIN_FILENO, &file) < 0 || !S_ISREG(file.st_mode) ||
        file.st_size - lseek(STDIN_FILENO, 0, SEEK_CUR) > (off_t)room) {
        hutch_job_set_stdin_fd(job, STDIN_FILENO);
        return 0;
    }
    if (buffer_read_all(&content, STDIN_FILENO, room) < 0)
        return error_errno(err, ERROR_OPTION, "cannot read stdin");
    hutch_job_set_stdin(job, buffer_text(&content), content.size);
    return 0;
}

int run_files_open_out(const char *folder, struct error *err)
{
    if (file_make_folders(folder, 0777) < 0 || access(folder, W_OK) < 0)
        return error_errno(err, ERROR_OPTION, "--out: cannot write to %s", folder);
    int fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 ? error_errno(err, ERROR_OPTION, "--out: cannot open %s", folder) : fd;
}

static int save_one(int out_fd, const struct field *file)
{
    const char *name = file->name;
    errno = EINVAL;
    AUTO_CLOSE int dir_fd = guest_path_fault(name) ? -1 : file_open_parent(out_fd, &name, true);
    AUTO_CLOSE int fd = dir_fd < 0 ? -1 : openat(dir_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    return fd < 0 ? -1 : file_write_all(fd, file->data, file->size);
}

int run_files_save(const hutch_result *result, int out_fd, struct error *err)
{
    size_t failures = 0;
    for (size_t i = 0; i < result->file_count; i++) {
        AUTO_BUFFER struct buffer name = { 0 };
        if (save_one(out_fd, &result->files[i]) == 0 || failures++ > 0)
            continue;
        int cause = errno;
        text_add_printable(&name, result->files[i].name, strnlen(result->files[i].name, 200));
        error_set(err, ERROR_OPTION, "--out: did not save %s: %s", buffer_text(&name),
                  cause == EEXIST || cause == ENOTDIR ? "something of that name is there already"
                                                      : strerror(cause));
    }
    if (failures > 1)
        error_append(err, " (nor %zu more)", failures - 1);
    return failures ? error_append(err, "; give an empty folder") : 0;
}
