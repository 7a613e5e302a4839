/* gVisor keeps all of its guests' pages in one memfd, and everything else on its own heap. */
#include "base/cleanup.h"
#include "base/files.h"
#include "gvisor/gvisor.h"

#include <fcntl.h>
#include <sys/stat.h>

static int open_pages(int process_fd)
{
    AUTO_CLOSEDIR DIR *fds = file_list_at(process_fd, "fd");
    for (const struct dirent *entry; fds && (entry = file_list_next(fds));) {
        char target[64] = "";
        if (readlinkat(dirfd(fds), entry->d_name, target, sizeof target - 1) > 0 &&
            text_starts(target, "/memfd:runsc-memory"))
            return openat(dirfd(fds), entry->d_name, O_PATH | O_CLOEXEC);
    }
    return -1;
}

static int measure_process(int process_fd, uint64_t *bytes)
{
    AUTO_CLOSE int pages_fd = open_pages(process_fd);
    char status[4096];
    struct stat pages;
    if (pages_fd < 0 || fstat(pages_fd, &pages) < 0 ||
        file_read_at(process_fd, "status", status, sizeof status) < 0)
        return -1;
    *bytes = (uint64_t)pages.st_blocks * 512 +
             (file_field(status, "RssAnon:", 0) + file_field(status, "VmSwap:", 0)) * 1024;
    return 0;
}

/* The kernel's process comes before the stubs that it forks, which may hold the memfd too. */
int gvisor_measure_runsc(pid_t runsc, uint64_t *bytes)
{
    char path[48];
    struct stat own, theirs;
    text_format(path, sizeof path, "/proc/%d/root/proc", runsc);
    /* Until runsc has its root, that path is the host's /proc, with the kernels of other Sandboxes in it. */
    AUTO_CLOSEDIR DIR *processes = file_list_at(AT_FDCWD, path);
    if (!processes || fstat(dirfd(processes), &theirs) < 0 || stat("/proc", &own) < 0 ||
        own.st_dev == theirs.st_dev)
        return -1;
    for (const struct dirent *entry; (entry = file_list_next(processes));) {
        bool is_process = strtol(entry->d_name, NULL, 10) > 0;
        AUTO_CLOSE int fd =
            is_process ? openat(dirfd(processes), entry->d_name, O_PATH | O_NOFOLLOW | O_CLOEXEC) : -1;
        if (fd >= 0 && measure_process(fd, bytes) == 0)
            return 0;
    }
    return -1;
}
