/*
 * Loaded into every program under gVisor, whose /proc/self/cgroup leads no library to a memory limit. Such
 * libraries then ask sysconf(), which would give the whole kernel's memory. This answers from /proc/meminfo,
 * which is the cell's own. It is only for compatibility, not for security.
 */
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

long libc_sysconf(int name) __asm__("__sysconf");

static long meminfo_pages(const char *key)
{
    char text[256];
    int fd = open("/proc/meminfo", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return -1;
    ssize_t size = read(fd, text, sizeof text - 1);
    close(fd);
    text[size < 0 ? 0 : size] = '\0';
    const char *digit = strstr(text, key);
    long kilobytes = 0;
    if (!digit)
        return -1;
    /* strtol() would tie this library to the newest versions of glibc. */
    for (digit += strcspn(digit, "0123456789"); *digit >= '0' && *digit <= '9'; digit++)
        kilobytes = kilobytes * 10 + (*digit - '0');
    return kilobytes / (libc_sysconf(_SC_PAGESIZE) / 1024);
}

long sysconf(int name)
{
    long pages = name == _SC_PHYS_PAGES     ? meminfo_pages("MemTotal:")
                 : name == _SC_AVPHYS_PAGES ? meminfo_pages("MemFree:")
                                            : -1;
    return pages >= 0 ? pages : libc_sysconf(name);
}
