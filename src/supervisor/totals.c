#include "supervisor/totals.h"

#include "base/files.h"
#include "limits/cgroup.h"

#include <fcntl.h>
#include <sys/param.h>
#include <unistd.h>

static uint64_t read_setting(const char *path)
{
    char text[32];
    return file_read_at(AT_FDCWD, path, text, sizeof text) < 0 ? UINT64_MAX : file_field(text, "", 0);
}

static struct holding from_host_size(void)
{
    uint64_t memory_bytes, tasks;
    cgroup_own_limits(&memory_bytes, &tasks);
    memory_bytes = MIN(memory_bytes, (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE));
    tasks = MIN(tasks, read_setting("/proc/sys/kernel/pid_max"));
    tasks = MIN(tasks, read_setting("/proc/sys/kernel/threads-max"));
    /* Each cell also has an init, which is not counted, so this is half of the tasks at most. */
    return (struct holding){ memory_bytes / 5 * 4 >> 20 << 20, tasks / 4 };
}

void totals_init(struct totals *totals, const struct options *options, bool has_defaults)
{
    *totals = (struct totals){
        .chosen = { options->total_memory_bytes, options->total_processes },
        .defaults = has_defaults ? from_host_size() : (struct holding){ UINT64_MAX, UINT64_MAX },
        .checkpoint_max_bytes =
            options->checkpoint_memory_bytes ? options->checkpoint_memory_bytes : UINT64_MAX,
    };
}

/* A default never keeps a job that is alone from its own limit. */
struct holding totals_caps(const struct totals *totals, const struct limits *limits)
{
    const struct holding *chosen = &totals->chosen, *defaults = &totals->defaults;
    return (struct holding){
        chosen->memory_bytes ? chosen->memory_bytes : MAX(defaults->memory_bytes, limits->memory_bytes),
        chosen->processes ? chosen->processes : MAX(defaults->processes, limits->processes),
    };
}

enum limit totals_update(struct totals *totals, struct holding *holding, struct holding now,
                         const struct limits *limits)
{
    const struct holding caps = totals_caps(totals, limits), before = *holding;
    *holding = now;
    totals->held.memory_bytes += now.memory_bytes - before.memory_bytes;
    totals->held.processes += now.processes - before.processes;
    if (now.memory_bytes > before.memory_bytes && totals->held.memory_bytes > caps.memory_bytes)
        return LIMIT_TOTAL_MEMORY;
    return now.processes > before.processes && totals->held.processes > caps.processes ? LIMIT_TOTAL_PROCESSES
                                                                                       : LIMIT_COUNT;
}

int totals_refuse_session(enum limit passed, struct error *err)
{
    return error_set(err, ERROR_SANDBOX,
                     "this Sandbox's runs and sessions have used up its %s; close a session, or raise it",
                     limit_name(passed));
}

int totals_admit_session(struct totals *totals, struct holding *holding, const struct limits *limits,
                         struct error *err)
{
    enum limit passed = totals_update(totals, holding, (struct holding){ CELL_LEAST_BYTES, 1 }, limits);
    return passed == LIMIT_COUNT ? 0 : totals_refuse_session(passed, err);
}
