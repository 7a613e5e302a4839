#include "confine/rlimits.h"

#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>

enum {
    OPEN_FILES_SOFT = 1024, /* these two are Linux's own defaults */
    OPEN_FILES_HARD = 4096,
    OPEN_FILES_SAMPLED = 256,
};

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

void rlimits_for_guest(const struct cell_config *config, struct guest_rlimit limits[GUEST_RLIMIT_COUNT])
{
    bool has_namespaces = config->kind != CELL_KIND_LANDLOCK;
    const struct guest_rlimit all[GUEST_RLIMIT_COUNT] = {
        /* With no cgroup, nothing else bounds the kernel memory behind descriptors. */
        { RLIMIT_NOFILE, "Max open files", config->sampled ? OPEN_FILES_SAMPLED : OPEN_FILES_HARD },
        /* Counted for each user namespace, and so for each cell; its init is the extra one. */
        { RLIMIT_NPROC, "Max processes",
          config->sampled && has_namespaces ? config->processes + 1 : RLIM_INFINITY },
        /* With no tmpfs of its own, nothing else stops one large write. */
        { RLIMIT_FSIZE, "Max file size", has_namespaces ? RLIM_INFINITY : config->disk_bytes },
        /* These come out of quotas that all of a user's cells share. */
        { RLIMIT_SIGPENDING, "Max pending signals", 256 },
        { RLIMIT_MEMLOCK, "Max locked memory", (rlim_t)64 * 1024 },
        { RLIMIT_MSGQUEUE, "Max msgqueue size", 0 },
        { RLIMIT_NICE, "Max nice priority", 0 },
        { RLIMIT_RTPRIO, "Max realtime priority", 0 },
        { RLIMIT_CORE, "Max core file size", 1 },
    };
    memcpy(limits, all, sizeof all);
}

/*
 * A user may have no more descriptors in flight than the sender may have open. So a guest gets at most half
 * of the host's limit, and cannot keep the supervisor from sending any.
 */
static int limit_open_files(rlim_t most)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) < 0)
        return -1;
    limit.rlim_max = MIN(MIN(most, limit.rlim_max), MAX(limit.rlim_max / 2, OPEN_FILES_SOFT));
    limit.rlim_cur = MIN(limit.rlim_max, OPEN_FILES_SOFT);
    return setrlimit(RLIMIT_NOFILE, &limit);
}

int rlimits_apply(const struct cell_config *config)
{
    struct guest_rlimit limits[GUEST_RLIMIT_COUNT];
    rlimits_for_guest(config, limits);
    for (const struct guest_rlimit *each = limits; each < limits + GUEST_RLIMIT_COUNT; each++) {
        if (each->value == RLIM_INFINITY)
            continue;
        if ((each->resource == RLIMIT_NOFILE ? limit_open_files(each->value)
                                             : lower(each->resource, each->value)) < 0)
            return -1;
    }
    return 0;
}
