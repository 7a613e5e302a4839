/*
 * Preloaded into a supervisor, this makes its calls on chosen files fail. The file FILE_FAULTS lists them,
 * one name a line; "NAME once" fails only once. It is mapped at the start, since a confined supervisor can
 * open no such file.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    LIST_BYTES = 4096,
    FDS = 1024,
    NAME_BYTES = 48
};

static char *list;
static char names[FDS][NAME_BYTES]; /* of the files that openat() gave */

__attribute__((constructor)) static void map_list(void)
{
    const char *path = getenv("FILE_FAULTS");
    int fd = path ? (int)syscall(SYS_openat, AT_FDCWD, path, O_RDWR) : -1;
    list = mmap(NULL, LIST_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (list == MAP_FAILED)
        _exit(2);
    close(fd);
}

static bool has_fault(const char *name)
{
    char always[NAME_BYTES + 8], once[NAME_BYTES + 8];
    (void)snprintf(always, sizeof always, "\n%s\n", name);
    (void)snprintf(once, sizeof once, "\n%s once\n", name);
    char *found = strstr(list, once);
    if (found)
        found[1] = '#';
    return found || (*name && strstr(list, always));
}

static bool fd_has_fault(int fd)
{
    return fd >= 0 && fd < FDS && has_fault(names[fd]);
}

static int fail_with(int error)
{
    errno = error;
    return -1;
}

int openat64(int fd, const char *file, int oflag, ...)
{
    va_list more;
    va_start(more, oflag);
    int opened = (int)syscall(SYS_openat, fd, file, oflag, oflag & O_CREAT ? va_arg(more, mode_t) : 0);
    va_end(more);
    if (opened >= 0 && opened < FDS)
        (void)snprintf(names[opened], NAME_BYTES, "%s", basename(file));
    return opened;
}

/* A fortified build calls this where it gives no mode. */
int __openat64_2(int fd, const char *file, int oflag) /* NOLINT(bugprone-reserved-identifier,cert-dcl*) */
{
    return openat64(fd, file, oflag, 0);
}

int close(int fd)
{
    if (fd >= 0 && fd < FDS)
        names[fd][0] = '\0';
    return (int)syscall(SYS_close, fd);
}

ssize_t pread64(int fd, void *buf, size_t nbytes, off64_t offset)
{
    return fd_has_fault(fd) ? fail_with(EIO) : syscall(SYS_pread64, fd, buf, nbytes, offset);
}

/* A write to "NAME ignored" succeeds and does nothing. */
ssize_t write(int fd, const void *buf, size_t n)
{
    char ignored[NAME_BYTES + 16];
    (void)snprintf(ignored, sizeof ignored, "\n%s ignored\n", fd >= 0 && fd < FDS ? names[fd] : "");
    if (strstr(list, ignored))
        return (ssize_t)n;
    return fd_has_fault(fd) ? fail_with(EIO) : syscall(SYS_write, fd, buf, n);
}

int faccessat(int fd, const char *file, int type, int flag)
{
    return has_fault(basename(file)) ? fail_with(ENOENT) : (int)syscall(SYS_faccessat2, fd, file, type, flag);
}
