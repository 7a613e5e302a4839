/* One cell's cgroup. */
#include "base/cleanup.h"
#include "base/files.h"
#include "base/strings.h"
#include "limits/cgroup_tree.h"

#include <ctype.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/param.h>
#include <sys/stat.h>

#define CPU_PERIOD_US 100000 /* the kernel's default */
#define MEMBERSHIPS_MAX_BYTES ((size_t)1 << 16)
#define FEW_BYTES (UINT64_C(2) << 20) /* of page cache: not worth reading memory.stat for */
#define NOT_SET UINT64_MAX            /* differs from every limit, so the next one is written */

enum gauge {
    CPU_TIME,
    PEAK_MEMORY,
    OOM_KILLS,
    TASKS,
    FORKS_REFUSED,
    SOCKET_MEMORY, /* under v2 all memory. It shows when socket buffers may have passed the limit */
    GAUGE_COUNT
};

/* For each gauge, under v1 and v2: its file, and the key of its line there. */
static const struct {
    enum controller controller;
    const char *file[2], *key[2];
} gauges[GAUGE_COUNT] = {
    [CPU_TIME] = { CPUACCT, { "cpuacct.usage", "cpu.stat" }, { "", "usage_usec" } },
    [PEAK_MEMORY] = { MEMORY, { "memory.max_usage_in_bytes", "memory.peak" }, { "", "" } },
    [OOM_KILLS] = { MEMORY, { "memory.oom_control", "memory.events" }, { "oom_kill ", "oom_kill " } },
    [TASKS] = { PIDS, { "pids.current", "pids.current" }, { "", "" } },
    [FORKS_REFUSED] = { PIDS, { "pids.events", "pids.events" }, { "max", "max" } },
    [SOCKET_MEMORY] = { MEMORY, { "memory.kmem.tcp.usage_in_bytes", "memory.current" }, { "", "" } },
};

struct cgroup {
    const struct hierarchies *tree;
    const char *tree_name;
    uint32_t id;
    char name[16];
    bool made[CONTROLLER_COUNT]; /* by hierarchy */
    int gauge_fd[GAUGE_COUNT];
    uint64_t memory_bytes, processes, cpus_milli, peak_bytes, excess_bytes;
    uint64_t kernel_peak_bytes, times_full; /* as last read; unlike `peak_bytes`, they count page cache */
    uint64_t earlier_cpu_us;                /* used by the cells that had these folders before */
    bool caps_cpu, paused, passed_limit;
};

static bool is_v2(const struct cgroup *cgroup)
{
    return cgroup->tree->version == 2;
}

static int open_in(const struct cgroup *cgroup, size_t hierarchy, const char *file, int flags)
{
    char path[64];
    text_format(path, sizeof path, "%s/%s", cgroup->name, file);
    return openat(cgroup->tree->fd[hierarchy], path, flags | O_CLOEXEC);
}

static int put(const struct cgroup *cgroup, enum controller controller, const char *file, const char *text)
{
    AUTO_CLOSE int fd = open_in(cgroup, cgroup->tree->of[controller], file, O_WRONLY);
    return fd < 0 ? -1 : file_write_all(fd, text, strlen(text));
}

/* Writes a limit and reads it back. The kernel may round it down to whole pages, but never up. */
static int put_limit(const struct cgroup *cgroup, enum controller controller, const char *file,
                     uint64_t limit)
{
    char text[48];
    AUTO_CLOSE int fd = open_in(cgroup, cgroup->tree->of[controller], file, O_RDWR);
    text_format(text, sizeof text, "%" PRIu64, limit);
    if (fd < 0 || file_write_all(fd, text, strlen(text)) < 0 || file_reread(fd, text, sizeof text) < 0)
        return -1;
    errno = ERANGE;
    return isdigit((unsigned char)text[0]) && file_field(text, "", 0) <= limit ? 0 : -1;
}

static int set_memory(struct cgroup *cgroup, uint64_t bytes)
{
    if (is_v2(cgroup))
        return put_limit(cgroup, MEMORY, "memory.max", bytes);
    /* v1 counts TCP and UDP buffers apart from all else, and only once they have a limit. */
    if (put_limit(cgroup, MEMORY, "memory.kmem.tcp.limit_in_bytes", bytes) < 0)
        return -1;
    /* v1 wants the limit on memory and swap never to be below the one on memory alone. */
    bool raising = cgroup->memory_bytes && bytes > cgroup->memory_bytes;
    if (!raising && put_limit(cgroup, MEMORY, "memory.limit_in_bytes", bytes) < 0)
        return -1;
    if (put_limit(cgroup, MEMORY, "memory.memsw.limit_in_bytes", bytes) < 0 &&
        (errno != ENOENT || put(cgroup, MEMORY, "memory.swappiness", "0") < 0))
        return -1;
    return raising ? put_limit(cgroup, MEMORY, "memory.limit_in_bytes", bytes) : 0;
}

static uint64_t share_us(uint64_t cpus_milli)
{
    return cpus_milli * CPU_PERIOD_US / 1000;
}

static int set_cpus(struct cgroup *cgroup, uint64_t cpus_milli)
{
    const char *file = is_v2(cgroup) ? "cpu.max" : "cpu.cfs_quota_us";
    const char *no_cap = is_v2(cgroup) ? "max" : "-1";
    if (cpus_milli > 0 && put_limit(cgroup, CPU, file, share_us(cpus_milli)) == 0)
        return 0;
    /* v1 refuses a share above its parent's, which then binds instead. */
    return cpus_milli == 0 || (errno == EINVAL && !is_v2(cgroup)) ? put(cgroup, CPU, file, no_cap) : -1;
}

int cgroup_update(struct cgroup *cgroup, uint64_t memory_bytes, uint64_t cpus_milli, struct error *err)
{
    if (memory_bytes != cgroup->memory_bytes && set_memory(cgroup, memory_bytes) < 0)
        return error_errno(err, errno == EBUSY ? ERROR_OPTION : ERROR_UNAVAILABLE,
                           "cannot limit memory to %" PRIu64 " bytes", memory_bytes);
    cgroup->memory_bytes = memory_bytes;
    if (!cgroup->caps_cpu)
        return 0;
    if (cpus_milli != cgroup->cpus_milli && set_cpus(cgroup, cpus_milli) < 0)
        return error_errno(err, ERROR_UNAVAILABLE, "cannot limit the CPU share");
    cgroup->cpus_milli = cpus_milli;
    return 0;
}

static int make_folders(struct cgroup *cgroup, bool pausable, struct fds *join)
{
    for (size_t controller = 0; controller < CONTROLLER_COUNT; controller++) {
        size_t hierarchy = cgroup->tree->of[controller];
        if (cgroup->made[hierarchy] || (controller == FREEZER && !pausable))
            continue;
        if (mkdirat(cgroup->tree->fd[hierarchy], cgroup->name, 0755) < 0)
            return -1;
        cgroup->made[hierarchy] = true;
    }
    /* Moving one thread, which v1 allows, needs none of the locking that moving a process does. */
    for (size_t i = 0; i < cgroup->tree->count; i++)
        if (cgroup->made[i])
            fds_add(join, open_in(cgroup, i, is_v2(cgroup) ? "cgroup.procs" : "tasks", O_WRONLY));
    return fds_valid(join);
}

static int open_gauges(struct cgroup *cgroup)
{
    for (size_t i = 0; i < GAUGE_COUNT; i++) {
        size_t hierarchy = cgroup->tree->of[gauges[i].controller];
        if (cgroup->gauge_fd[i] >= 0)
            continue;
        cgroup->gauge_fd[i] = open_in(cgroup, hierarchy, gauges[i].file[is_v2(cgroup)], O_RDONLY);
        if (cgroup->gauge_fd[i] < 0 && i == PEAK_MEMORY) /* memory.peak came with Linux 5.19 */
            cgroup->gauge_fd[i] = open_in(cgroup, hierarchy, "memory.current", O_RDONLY);
        if (cgroup->gauge_fd[i] < 0)
            return -1;
    }
    return 0;
}

static int set_up(struct cgroup *cgroup, const struct limit_values *limits, struct fds *join,
                  struct error *err)
{
    if (make_folders(cgroup, limits->pausable, join) < 0 || open_gauges(cgroup) < 0)
        return error_errno(err, ERROR_SANDBOX, "cannot make a cell's cgroup");
    if ((limits->processes != cgroup->processes &&
         put_limit(cgroup, PIDS, "pids.max", limits->processes) < 0) ||
        (is_v2(cgroup) && put(cgroup, MEMORY, "memory.swap.max", "0") < 0 && errno != ENOENT))
        return error_errno(err, ERROR_UNAVAILABLE, "cannot limit processes and swap");
    cgroup->processes = limits->processes;
    return cgroup_update(cgroup, limits->memory_bytes, limits->cpus_milli, err);
}

struct cgroup *cgroup_new(struct cgroup_tree *tree, const struct limit_values *limits, struct fds *join,
                          struct error *err)
{
    struct cgroup *cgroup = calloc(1, sizeof *cgroup);
    if (!cgroup) {
        error_no_memory(err);
        return NULL;
    }
    cgroup->tree = &tree->own;
    cgroup->caps_cpu = tree->caps_cpu;
    cgroup->processes = NOT_SET;
    cgroup->tree_name = tree->name;
    cgroup->id = tree->cgroups_made++;
    text_format(cgroup->name, sizeof cgroup->name, "%" PRIu32, cgroup->id);
    memset(cgroup->gauge_fd, -1, sizeof cgroup->gauge_fd);
    if (set_up(cgroup, limits, join, err) == 0)
        return cgroup;
    cgroup_free(cgroup);
    return NULL;
}

uint32_t cgroup_id(const struct cgroup *cgroup)
{
    return cgroup->id;
}

static int get(const struct cgroup *cgroup, const char *file, char *text, size_t size)
{
    AUTO_CLOSE int fd = open_in(cgroup, cgroup->tree->of[MEMORY], file, O_RDONLY);
    return fd < 0 ? -1 : file_reread(fd, text, size);
}

static int read_gauge(const struct cgroup *cgroup, enum gauge gauge, uint64_t *value)
{
    char text[512];
    if (file_reread(cgroup->gauge_fd[gauge], text, sizeof text) < 0)
        return -1;
    *value = file_field(text, gauges[gauge].key[is_v2(cgroup)], UINT64_MAX);
    if (*value == UINT64_MAX)
        return -1;
    if (gauge == CPU_TIME && !is_v2(cgroup))
        *value = *value / 1000 - cgroup->earlier_cpu_us;
    return 0;
}

int cgroup_check_member(const struct cgroup *cgroup, int process_fd, struct error *err)
{
    AUTO_BUFFER struct buffer memberships = { 0 };
    AUTO_CLOSE int fd = openat(process_fd, "cgroup", O_RDONLY | O_CLOEXEC);
    char ending[96];
    size_t missing = 0;
    if (fd < 0 || buffer_read_all(&memberships, fd, MEMBERSHIPS_MAX_BYTES) < 0)
        return error_errno(err, ERROR_SANDBOX, "cannot read a new guest's cgroups");
    for (size_t i = 0; i < cgroup->tree->count; i++)
        missing += cgroup->made[i];
    /* The file has one line for each hierarchy. */
    text_format(ending, sizeof ending, "/%s/%s\n", cgroup->tree_name, cgroup->name);
    for (const char *at = buffer_text(&memberships); (at = strstr(at, ending)); at++)
        missing--;
    return missing == 0 ? 0 : error_set(err, ERROR_UNAVAILABLE, "a new guest is not in its cgroup");
}

/* `cache_bytes` is the page cache that the kernel could drop, which `held_bytes` leaves out. */
static int read_memory(const struct cgroup *cgroup, uint64_t *held_bytes, uint64_t *cache_bytes)
{
    char other[32] = "", stat[4096];
    if (read_gauge(cgroup, SOCKET_MEMORY, held_bytes) < 0 ||
        (!is_v2(cgroup) && get(cgroup, "memory.usage_in_bytes", other, sizeof other) < 0) ||
        get(cgroup, "memory.stat", stat, sizeof stat) < 0)
        return -1;
    /* Scratch files count as cache too, but cannot be dropped. */
    *cache_bytes = file_field(stat, is_v2(cgroup) ? "file " : "cache ", 0);
    *cache_bytes -= MIN(*cache_bytes, file_field(stat, "shmem ", 0));
    *held_bytes += file_field(other, "", 0);
    *held_bytes -= MIN(*held_bytes, *cache_bytes);
    return 0;
}

int cgroup_held_memory(const struct cgroup *cgroup, uint64_t *bytes)
{
    return read_memory(cgroup, bytes, &(uint64_t){ 0 });
}

/* How often the cgroup has met its limit, and had to drop cache. A file that is absent counts nothing. */
static uint64_t count_times_full(const struct cgroup *cgroup)
{
    char text[512] = "", with_swap[32] = "";
    get(cgroup, is_v2(cgroup) ? "memory.events" : "memory.failcnt", text, sizeof text);
    if (!is_v2(cgroup))
        get(cgroup, "memory.memsw.failcnt", with_swap, sizeof with_swap);
    return file_field(text, is_v2(cgroup) ? "max " : "", 0) + file_field(with_swap, "", 0);
}

/*
 * The kernel's peak misses nothing, but counts the page cache of the files that the guest has read. If the
 * cgroup was at that peak since the last measurement, it then had no more cache than it has now, so the rest
 * was the guest's own memory.
 */
static int note_peak(struct cgroup *cgroup, uint64_t kernel_peak_bytes)
{
    uint64_t held_bytes = 0, cache_bytes = 0;
    bool was_at_peak = kernel_peak_bytes > cgroup->kernel_peak_bytes;
    cgroup->kernel_peak_bytes = kernel_peak_bytes;
    if (!was_at_peak && kernel_peak_bytes <= cgroup->peak_bytes + FEW_BYTES)
        return 0;
    if (kernel_peak_bytes + FEW_BYTES >= cgroup->memory_bytes) {
        uint64_t times_full = count_times_full(cgroup);
        was_at_peak |= times_full > cgroup->times_full;
        cgroup->times_full = times_full;
    }
    if (kernel_peak_bytes > FEW_BYTES && read_memory(cgroup, &held_bytes, &cache_bytes) < 0)
        return -1;
    /* The limit may have been lowered since an older peak. */
    uint64_t top_bytes = was_at_peak ? MIN(kernel_peak_bytes, cgroup->memory_bytes) : 0;
    cgroup->peak_bytes = MAX(cgroup->peak_bytes, MAX(held_bytes, top_bytes - MIN(top_bytes, cache_bytes)));
    return 0;
}

/* The kernel kills nobody for socket buffers, and lets each socket have a little whatever the limit. */
static int check_sockets(struct cgroup *cgroup, uint64_t gauge_bytes)
{
    uint64_t bytes;
    cgroup->excess_bytes = 0;
    if (gauge_bytes <= (is_v2(cgroup) ? cgroup->memory_bytes : 0))
        return 0;
    if (cgroup_held_memory(cgroup, &bytes) < 0)
        return -1;
    cgroup->excess_bytes = bytes - MIN(bytes, cgroup->memory_bytes);
    cgroup->passed_limit |= cgroup->excess_bytes > 0;
    cgroup->peak_bytes = MAX(cgroup->peak_bytes, bytes);
    return 0;
}

int cgroup_measure(struct cgroup *cgroup, struct usage *usage)
{
    uint64_t values[GAUGE_COUNT];
    for (enum gauge gauge = 0; gauge < GAUGE_COUNT; gauge++)
        if (read_gauge(cgroup, gauge, &values[gauge]) < 0)
            return -1;
    if (note_peak(cgroup, values[PEAK_MEMORY]) < 0 || check_sockets(cgroup, values[SOCKET_MEMORY]) < 0)
        return -1;
    *usage = (struct usage){
        .cpu_us = values[CPU_TIME],
        .peak_memory_bytes = cgroup->peak_bytes,
        .tasks = values[TASKS],
        .forks_refused = values[FORKS_REFUSED],
        .memory_kills = values[OOM_KILLS],
        .out_of_memory = values[OOM_KILLS] > 0 || cgroup->passed_limit,
    };
    return 0;
}

uint64_t cgroup_memory_limit(const struct cgroup *cgroup)
{
    return cgroup->memory_bytes;
}

uint64_t cgroup_excess(const struct cgroup *cgroup)
{
    return cgroup->excess_bytes;
}

int cgroup_pause(struct cgroup *cgroup, bool paused)
{
    int result = is_v2(cgroup) ? put(cgroup, FREEZER, "cgroup.freeze", paused ? "1" : "0")
                               : put(cgroup, FREEZER, "freezer.state", paused ? "FROZEN" : "THAWED");
    cgroup->paused = paused || result < 0; /* if in doubt, it is thawed before it is killed */
    return result;
}

void cgroup_let_die(struct cgroup *cgroup)
{
    if (cgroup->paused)
        cgroup_pause(cgroup, false);
    /* A throttled process would die only in the next period. One that has used little CPU is not throttled.
     */
    uint64_t used_us = UINT64_MAX;
    if (cgroup->cpus_milli > 0 &&
        (read_gauge(cgroup, CPU_TIME, &used_us) < 0 || used_us > share_us(cgroup->cpus_milli) / 4) &&
        set_cpus(cgroup, 0) == 0)
        cgroup->cpus_milli = 0;
}

/* Memory stays charged after its guest has gone, so no folder that is reused may have that controller. */
static bool can_reuse_folders(const struct hierarchies *tree)
{
    static const enum controller reused[] = { PIDS, CPU, CPUACCT };
    for (size_t i = 0; i < COUNT_OF(reused); i++)
        if (tree->of[reused[i]] == tree->of[MEMORY] || tree->of[reused[i]] == tree->of[FREEZER])
            return false;
    return true;
}

static int remove_folder(struct cgroup *cgroup, size_t hierarchy)
{
    for (size_t i = 0; i < GAUGE_COUNT; i++)
        if (cgroup->tree->of[gauges[i].controller] == hierarchy)
            fd_close(&cgroup->gauge_fd[i]);
    if (cgroup->made[hierarchy] && unlinkat(cgroup->tree->fd[hierarchy], cgroup->name, AT_REMOVEDIR) < 0)
        return -1;
    cgroup->made[hierarchy] = false;
    return 0;
}

/* Keeps only the pids, cpu and cpuacct folders. Fails if a later cell would not find them as good as new. */
static int reset(struct cgroup *cgroup)
{
    uint64_t tasks, forks_refused, cpu_us;
    if (read_gauge(cgroup, TASKS, &tasks) < 0 || read_gauge(cgroup, FORKS_REFUSED, &forks_refused) < 0 ||
        read_gauge(cgroup, CPU_TIME, &cpu_us) < 0)
        return -1;
    /* The count of refused forks cannot be cleared. */
    if (tasks > 0 || forks_refused > 0 || remove_folder(cgroup, cgroup->tree->of[MEMORY]) < 0 ||
        remove_folder(cgroup, cgroup->tree->of[FREEZER]) < 0)
        return -1;
    cgroup->earlier_cpu_us += cpu_us;
    cgroup->memory_bytes = cgroup->peak_bytes = cgroup->kernel_peak_bytes = cgroup->times_full = 0;
    cgroup->paused = cgroup->passed_limit = false;
    /* The next cell must write its CPU quota even if it is the same, since that refills the current period.
     */
    if (cgroup->cpus_milli > 0)
        cgroup->cpus_milli = NOT_SET;
    return 0;
}

void cgroup_give_back(struct cgroup_tree *tree, struct cgroup *cgroup)
{
    if (cgroup && tree->unused_count < COUNT_OF(tree->unused) && can_reuse_folders(&tree->own) &&
        reset(cgroup) == 0)
        tree->unused[tree->unused_count++] = cgroup;
    else
        cgroup_free(cgroup);
}

struct cgroup *cgroup_take(struct cgroup_tree *tree, const struct limit_values *limits, struct fds *join,
                           struct error *err)
{
    if (tree->unused_count == 0)
        return cgroup_new(tree, limits, join, err);
    struct cgroup *cgroup = tree->unused[--tree->unused_count];
    if (set_up(cgroup, limits, join, err) == 0)
        return cgroup;
    cgroup_free(cgroup);
    return NULL;
}

void cgroup_free(struct cgroup *cgroup)
{
    if (!cgroup)
        return;
    for (size_t i = 0; i < cgroup->tree->count; i++)
        remove_folder(cgroup, i);
    free(cgroup);
}
