/*
 * Loaded into every program under gVisor. Debian 12's runsc refuses AT_NO_AUTOMOUNT, which Debian 12's ls and
 * stat always pass. gVisor has no automounts, so the flag means nothing there. This is only for
 * compatibility, not for security.
 */
#include <linux/fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

int statx(int dir_fd, const char *path, int flags, unsigned mask, void *result);

int statx(int dir_fd, const char *path, int flags, unsigned mask, void *result)
{
    return (int)syscall(SYS_statx, dir_fd, path, flags & ~AT_NO_AUTOMOUNT, mask, result);
}
