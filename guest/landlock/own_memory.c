/*
 * Only a guest's first process may read its own files in /proc. Where psutil is installed, joblib's workers
 * read their `statm`, and die if they cannot. So a process that is refused its own gets its peak size
 * instead.
 */
#include "preload.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The one that CPython calls. */
int own_memory_open(const char *path, int flags, ...) __asm__("open64");

static bool is_own_statm(const char *path)
{
    char own[32];
    return snprintf(own, sizeof own, "/proc/%d/statm", getpid()) > 0 &&
           (strcmp(path, own) == 0 || strcmp(path, "/proc/self/statm") == 0);
}

static int open_stand_in(int flags)
{
    struct rusage usage;
    int ends[2];
    if (getrusage(RUSAGE_SELF, &usage) < 0 || pipe2(ends, flags & O_CLOEXEC) < 0)
        return -1;
    long pages = usage.ru_maxrss / (getpagesize() / 1024);
    dprintf(ends[1], "%ld %ld 0 0 0 %ld 0\n", pages, pages, pages);
    close(ends[1]);
    return ends[0];
}

int own_memory_open(const char *path, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    mode_t mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    int fd = (int)syscall(SYS_openat, AT_FDCWD, path, flags, mode);
    if (fd >= 0 || errno != EACCES || (flags & O_ACCMODE) != O_RDONLY)
        return fd;
    return is_own_statm(path) ? open_stand_in(flags) : fail(EACCES);
}
