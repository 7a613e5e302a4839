#include "untrusted/unlock.h"

#include "base/cleanup.h"
#include "base/files.h"

#include <fcntl.h>

/*
 * The guest may swap in a link at any time, so the file is opened first. That needs /proc. A supervisor that
 * has none has an empty root, where a link can lead only to the guest's own files. The one inside gVisor is
 * root, and needs no change.
 */
static int change_mode(int dir_fd, const char *name, mode_t mode)
{
    struct stat file;
    if (!name)
        return fchmod(dir_fd, mode & ALLPERMS);
    AUTO_CLOSE int fd = openat(dir_fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &file) < 0 || S_ISLNK(file.st_mode))
        return -1;
    if (file_change_mode(fd, mode & ALLPERMS) == 0)
        return 0;
    AUTO_CLOSE int proc_fd = open("/proc", O_PATH | O_CLOEXEC);
    return proc_fd < 0 && errno == ENOENT && geteuid() != 0 ? fchmodat(dir_fd, name, mode & ALLPERMS, 0) : -1;
}

static bool is_locked(const struct stat *file)
{
    mode_t needed = S_ISDIR(file->st_mode) ? S_IRUSR | S_IXUSR : S_ISREG(file->st_mode) ? S_IRUSR : 0;
    return (file->st_mode & needed) != needed;
}

struct unlocked unlock(int dir_fd, const char *name, const struct stat *file)
{
    bool changed = is_locked(file) && change_mode(dir_fd, name, file->st_mode | S_IRUSR | S_IXUSR) == 0;
    return (struct unlocked){ changed ? dir_fd : -1, name, file->st_mode };
}

void relock(struct unlocked *unlocked)
{
    if (unlocked->dir_fd >= 0)
        change_mode(unlocked->dir_fd, unlocked->name, unlocked->mode);
}
