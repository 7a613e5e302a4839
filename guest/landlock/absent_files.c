/*
 * Other tiers leave out most of /etc and /sys. Landlock only keeps those files from being read, and many
 * programs, such as joblib, DuckDB and git, fail on a settings file that exists but cannot be opened. So the
 * calls that look for a file report such a file as absent.
 */
#include "preload.h"

#include <fcntl.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The C library's headers declare these names differently in each version, so they are given to the linker.
 */
int absent_stat(const char *path, struct stat *file) __asm__("stat");
int absent_stat64(const char *path, struct stat *file) __asm__("stat64");
int absent_old_stat64(int version, const char *path, struct stat *file) __asm__("__xstat64");
int absent_old_stat(int version, const char *path, struct stat *file) __asm__("__xstat");
int absent_access(const char *path, int mode) __asm__("access");

static bool is_setting(const char *path)
{
    return path && (strncmp(path, "/etc/", strlen("/etc/")) == 0 ||
                    strncmp(path, "/sys/", strlen("/sys/")) == 0 || strcmp(path, "/proc/self/cgroup") == 0);
}

static int real_stat(const char *path, struct stat *file)
{
    return (int)syscall(SYS_newfstatat, AT_FDCWD, path, file, 0);
}

static bool is_absent(const char *path)
{
    struct stat file;
    int cause = errno;
    if (!is_setting(path) || real_stat(path, &file) < 0 || !S_ISREG(file.st_mode)) {
        errno = cause;
        return false;
    }
    long fd = syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    bool is_refused = fd < 0 && errno == EACCES;
    if (fd >= 0)
        syscall(SYS_close, fd);
    errno = cause;
    return is_refused;
}

int absent_stat(const char *path, struct stat *file)
{
    return real_stat(path, file) < 0 ? -1 : is_absent(path) ? fail(ENOENT) : 0;
}

int absent_stat64(const char *path, struct stat *file)
{
    return absent_stat(path, file);
}

/* What stat64() is in a program that was built with a glibc before 2.33. */
int absent_old_stat64(int version, const char *path, struct stat *file)
{
    (void)version;
    return absent_stat(path, file);
}

int absent_old_stat(int version, const char *path, struct stat *file)
{
    return absent_old_stat64(version, path, file);
}

int absent_access(const char *path, int mode)
{
    return syscall(SYS_faccessat, AT_FDCWD, path, mode) < 0 ? -1 : is_absent(path) ? fail(ENOENT) : 0;
}
