/* The guest's own memory and CPUs, for programs that ask the C library. environment/sizes.c sets the
 * variables. */
#include <stdlib.h>
#include <sys/sysinfo.h>
#include <unistd.h>

/* Not NEXT(sysconf): allocators call this as they start, and dlsym() may allocate. */
long libc_sysconf(int name) __asm__("__sysconf");

static long at_most(long hosts, const char *variable, long unit)
{
    const char *text = getenv(variable);
    long own = text ? strtol(text, NULL, 10) / unit : 0;
    return own > 0 && own < hosts ? own : hosts;
}

long sysconf(int name)
{
    long hosts = libc_sysconf(name);
    if (name == _SC_PHYS_PAGES || name == _SC_AVPHYS_PAGES)
        return at_most(hosts, "HUTCH_MEMORY_BYTES", libc_sysconf(_SC_PAGESIZE));
    return name == _SC_NPROCESSORS_ONLN ? at_most(hosts, "HUTCH_CPU_COUNT", 1) : hosts;
}

int get_nprocs(void)
{
    return (int)sysconf(_SC_NPROCESSORS_ONLN);
}
