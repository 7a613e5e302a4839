/* gVisor keeps all of its guests' pages in one memfd, and everything else on its own heap. */
#include "base/cleanup.h"
#include "base/files.h"
#include "tiers/gvisor.h"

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

/* The kernel comes before the stubs that it forks, which may hold the memfd too. */
static void find_kernel(struct gvisor_memory *memory, pid_t runsc)
{
    char path[48];
    struct stat own, theirs;
    text_format(path, sizeof path, "/proc/%d/root/proc", runsc);
    /* Until runsc has its root, that path is the host's /proc, with the kernels of other Sandboxes in it. */
    AUTO_CLOSEDIR DIR *processes = file_list_at(AT_FDCWD, path);
    if (!processes || fstat(dirfd(processes), &theirs) < 0 || stat("/proc", &own) < 0 ||
        own.st_dev == theirs.st_dev)
        return;
    for (const struct dirent *entry; memory->pages_fd < 0 && (entry = file_list_next(processes));) {
        bool is_process = strtol(entry->d_name, NULL, 10) > 0;
        AUTO_CLOSE int fd = is_process ? openat(dirfd(processes), entry->d_name, O_PATH | O_CLOEXEC) : -1;
        if (fd >= 0 && (memory->pages_fd = open_pages(fd)) >= 0)
            memory->status_fd = openat(fd, "status", O_RDONLY | O_CLOEXEC);
    }
}

uint64_t gvisor_memory_measure(struct gvisor_memory *memory, pid_t runsc)
{
    char status[4096] = "";
    struct stat pages;
    if (memory->pages_fd < 0)
        find_kernel(memory, runsc);
    if (memory->pages_fd < 0 || fstat(memory->pages_fd, &pages) < 0)
        return 0;
    file_reread(memory->status_fd, status, sizeof status);
    return (uint64_t)pages.st_blocks * 512 +
           (file_field(status, "RssAnon:", 0) + file_field(status, "VmSwap:", 0)) * 1024;
}
