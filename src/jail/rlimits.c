#include "jail/rlimits.h"

#include "base/cleanup.h"

#include <sys/resource.h>

/* Never above what we were given: a stricter host stays stricter. */
static int lower(int resource, rlim_t value)
{
    struct rlimit limit;
    if (getrlimit((__rlimit_resource_t)resource, &limit) < 0)
        return -1;
    limit.rlim_cur = limit.rlim_max = value < limit.rlim_max ? value : limit.rlim_max;
    return setrlimit((__rlimit_resource_t)resource, &limit);
}

int rlimits_forbid_cores(void)
{
    return lower(RLIMIT_CORE, 1);
}

int rlimits_apply(const struct cell_terms *terms)
{
    const struct {
        int resource;
        rlim_t value;
    } limits[] = {
        /* With no cgroup, nothing else bounds the kernel memory behind descriptors. */
        { RLIMIT_NOFILE, terms->sampled ? 256 : 1024 },
        /* Counted for each user namespace, and so for each cell; its init is the extra one. */
        { RLIMIT_NPROC, terms->sampled ? terms->processes + 1 : RLIM_INFINITY },
        /* These come out of quotas that all of a user's cells share. */
        { RLIMIT_SIGPENDING, 256 },
        { RLIMIT_MEMLOCK, (rlim_t)64 * 1024 },
        { RLIMIT_MSGQUEUE, 0 },
        { RLIMIT_NICE, 0 },
        { RLIMIT_RTPRIO, 0 },
    };
    for (size_t i = 0; i < COUNT_OF(limits); i++)
        if (lower(limits[i].resource, limits[i].value) < 0)
            return -1;
    return rlimits_forbid_cores();
}
