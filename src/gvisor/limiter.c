/* The limiter inside gVisor. Its cgroups limit processes and count CPU time; memory is sampled, in memory.c.
 */
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/process.h"
#include "confine/scratch.h"
#include "gvisor/inside.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/param.h>
#include <sys/stat.h>

#define CPU_TICK_US (10 * US_PER_MS)
#define STOP_WAIT_MAX_US US_PER_S
#define STOP_POLL_US 100
#define MEMBERS_MAX_BYTES ((size_t)1 << 20)

/* The two controllers that gVisor implements. Its memory and cpu ones accept limits and ignore them. */
enum hierarchy {
    PIDS,
    CPUACCT
};

static const char *mount_point(enum hierarchy which)
{
    return which == PIDS ? GVISOR_CELLS "/pids" : GVISOR_CELLS "/cpuacct";
}

static int mount_hierarchy(enum hierarchy which, const char *settings)
{
    if (mkdir(mount_point(which), 0755) < 0 && errno != EEXIST)
        return -1;
    return mount("cgroup", mount_point(which), "cgroup", 0, settings);
}

/*
 * gVisor checks a fork against only one of a task's cgroups, picked at random. So `pids.max` is exact only if
 * there is one hierarchy. Releases since 20231218 start with one for each controller, and then `processes`
 * rests on RLIMIT_NPROC (see enter.c) and on end_if_too_many(). Returns the number of hierarchies.
 */
static int mount_hierarchies(void)
{
    if (mount_hierarchy(PIDS, "pids,cpuacct," GVISOR_SMALL_CACHE) == 0)
        return 1;
    return errno != EBUSY || mount_hierarchy(PIDS, "pids") < 0 || mount_hierarchy(CPUACCT, "cpuacct") < 0 ? -1
                                                                                                          : 2;
}

static void group_path(const struct gvisor_limits *cell, enum hierarchy which, const char *file,
                       char path[64])
{
    const char *top = mount_point(gvisor_limiter_of(cell)->hierarchies > 1 ? which : PIDS);
    text_format(path, 64, "%s/%u/%s", top, cell->group, file);
}

static int open_in_group(const struct gvisor_limits *cell, enum hierarchy which, const char *file, int flags)
{
    char path[64];
    group_path(cell, which, file, path);
    return open(path, flags | O_CLOEXEC);
}

static int limit_tasks(const struct gvisor_limits *cell, uint64_t count)
{
    char path[64], text[24];
    group_path(cell, PIDS, "pids.max", path);
    text_format(text, sizeof text, "%u", (unsigned)count);
    return file_write_at(AT_FDCWD, path, text);
}

int gvisor_forbid_forks(const struct cell_limits *limits)
{
    return limit_tasks((const struct gvisor_limits *)limits, 0);
}

int gvisor_list_members(const struct gvisor_limits *cell, enum gvisor_gauge list, struct buffer *members,
                        const char **at)
{
    int fd = cell->gauge_fd[list];
    int result = lseek(fd, 0, SEEK_SET) < 0 ? -1 : buffer_read_all(members, fd, MEMBERS_MAX_BYTES);
    *at = buffer_text(members);
    return result;
}

pid_t gvisor_next_member(const char **at)
{
    char *end;
    long pid = strtol(*at, &end, 10);
    *at = end;
    return pid > 0 ? (pid_t)pid : 0;
}

pid_t gvisor_only_process(const struct cell_limits *limits)
{
    AUTO_BUFFER struct buffer members = { 0 };
    const char *at;
    if (gvisor_list_members((const struct gvisor_limits *)limits, GAUGE_MEMBERS, &members, &at) < 0)
        return 0;
    pid_t pid = gvisor_next_member(&at);
    return gvisor_next_member(&at) == 0 ? pid : 0;
}

int gvisor_signal(const struct cell_limits *limits, int signal_number, bool foreground)
{
    const struct gvisor_limits *cell = (const struct gvisor_limits *)limits;
    AUTO_BUFFER struct buffer members = { 0 };
    const char *at;
    int result = gvisor_list_members(cell, GAUGE_MEMBERS, &members, &at);
    for (pid_t pid; (pid = gvisor_next_member(&at));)
        if (!foreground || pid == cell->guest_pid || getpgid(pid) == cell->guest_pid)
            kill(pid, signal_number);
    return result;
}

uint64_t gvisor_read_status(pid_t pid, char status[GVISOR_STATUS_BYTES])
{
    char path[48];
    text_format(path, sizeof path, "/proc/%d/status", pid);
    file_read_at(AT_FDCWD, path, status, GVISOR_STATUS_BYTES);
    return file_field(status, "VmRSS:", 0) * 1024;
}

static int make_group(struct gvisor_limits *cell, struct fds *join)
{
    static const char *const files[GAUGE_COUNT] = { "cpuacct.usage", "pids.current", "cgroup.procs",
                                                    "tasks" };
    char path[64];
    for (enum hierarchy which = 0; which < gvisor_limiter_of(cell)->hierarchies; which++) {
        group_path(cell, which, "", path);
        if (mkdir(path, 0755) < 0)
            return -1;
        fds_add(join, open_in_group(cell, which, "cgroup.procs", O_WRONLY));
    }
    for (size_t i = 0; i < GAUGE_COUNT; i++)
        if ((cell->gauge_fd[i] =
                 open_in_group(cell, i == GAUGE_CPU_TIME ? CPUACCT : PIDS, files[i], O_RDONLY)) < 0)
            return -1;
    return fds_valid(join) < 0 ? -1 : limit_tasks(cell, cell->values.processes);
}

static void close_limits(struct cell_limits *limits)
{
    struct gvisor_limits *cell = (struct gvisor_limits *)limits;
    char path[64];
    LIST_REMOVE(cell, entry);
    for (size_t i = 0; i < GAUGE_COUNT; i++)
        fd_close(&cell->gauge_fd[i]);
    for (enum hierarchy which = 0; which < gvisor_limiter_of(cell)->hierarchies; which++) {
        group_path(cell, which, "", path);
        rmdir(path);
    }
    if (cell->measured_us)
        gvisor_memory_note_cell_ended(cell);
    free(cell);
}

static struct cell_limits *open_limits(struct limiter *base, const struct limit_values *values,
                                       struct fds *join, struct error *err)
{
    struct gvisor_limiter *limiter = (struct gvisor_limiter *)base;
    struct gvisor_limits *cell = malloc(sizeof *cell);
    if (!cell) {
        error_no_memory(err);
        return NULL;
    }
    *cell = (struct gvisor_limits){ { base }, *values, ++limiter->groups_made, -1, { -1, -1, -1, -1 } };
    if (LIST_EMPTY(&limiter->cells))
        gvisor_memory_note_idle(limiter);
    LIST_INSERT_HEAD(&limiter->cells, cell, entry);
    if (make_group(cell, join) == 0)
        return &cell->limits;
    error_errno(err, ERROR_UNAVAILABLE, "cannot make a cell's cgroups in gVisor");
    close_limits(&cell->limits);
    return NULL;
}

static int attach(struct cell_limits *limits, const struct guest_handles *guest, struct error *err)
{
    struct gvisor_limits *cell = (struct gvisor_limits *)limits;
    char status[GVISOR_STATUS_BYTES];
    if (!(cell->guest_pid = gvisor_only_process(limits)))
        return error_set(err, ERROR_SANDBOX, "a new guest is not alone in its cgroup");
    cell->scratch_fd = guest->scratch_fd;
    cell->shared_bytes = guest->is_forked ? gvisor_read_status(cell->guest_pid, status) : 0;
    gvisor_memory_note_spare(cell);
    return 0;
}

static int update(struct cell_limits *limits, uint64_t memory_bytes, uint64_t cpus_milli, struct error *err)
{
    (void)cpus_milli, (void)err;
    ((struct gvisor_limits *)limits)->values.memory_bytes = memory_bytes;
    return 0;
}

/* gVisor charges a tick to every task that could run, even while it waits for one of the host's cores. */
static void account_cpu(struct gvisor_limits *cell, uint64_t counted_us)
{
    uint64_t now_us = clock_now_us(), cores = gvisor_limiter_of(cell)->cores;
    uint64_t possible_us =
        MIN(cell->cpu_credit_us, 2 * CPU_TICK_US * cores) + (now_us - cell->measured_us) * cores;
    uint64_t used_us = MIN(counted_us - MIN(counted_us, cell->counted_cpu_us), possible_us);
    cell->cpu_us += used_us;
    cell->cpu_credit_us = possible_us - used_us;
    cell->counted_cpu_us = counted_us;
    cell->measured_us = now_us;
}

/* A guest that dies of a refused fork may be gone before any sample saw the cell full. */
static bool was_full(const struct gvisor_limits *cell, uint64_t tasks)
{
    char status[GVISOR_STATUS_BYTES];
    uint64_t most = cell->values.processes;
    return most > 1 &&
           (tasks >= most || (tasks + 1 == most && gvisor_read_status(cell->guest_pid, status) == 0));
}

/* Only a cell that shares its user can get here, on a release with several hierarchies. */
static void end_if_too_many(const struct gvisor_limits *cell, uint64_t tasks)
{
    if (tasks > cell->values.processes)
        gvisor_signal(&cell->limits, SIGKILL, false);
}

static int measure(struct cell_limits *limits, struct usage *usage)
{
    struct gvisor_limits *cell = (struct gvisor_limits *)limits;
    char cpu_ns[32], tasks[32];
    if (file_reread(cell->gauge_fd[GAUGE_CPU_TIME], cpu_ns, sizeof cpu_ns) < 0 ||
        file_reread(cell->gauge_fd[GAUGE_TASKS], tasks, sizeof tasks) < 0)
        return -1;
    gvisor_memory_sample(cell);
    account_cpu(cell, file_field(cpu_ns, "", 0) / 1000);
    *usage = (struct usage){ .cpu_us = cell->cpu_us,
                             .peak_memory_bytes = cell->peak_bytes,
                             .tasks = file_field(tasks, "", 0),
                             .memory_kills = cell->kills.count,
                             .too_many_files = cell->files > scratch_max_files(cell->values.disk_bytes) };
    cell->times_full += was_full(cell, usage->tasks);
    usage->forks_refused = cell->times_full;
    end_if_too_many(cell, usage->tasks);
    /* Nothing can make gVisor refuse another file, and each takes memory. */
    usage->out_of_memory = cell->is_over || usage->too_many_files;
    return 0;
}

static int held_memory(struct cell_limits *limits, uint64_t *bytes)
{
    const struct gvisor_limits *cell = (struct gvisor_limits *)limits;
    *bytes = MIN(cell->estimated_bytes, cell->peak_bytes);
    return 0;
}

/* A thread that was started just as the cell was paused has had no signal yet, so it is sent one. */
static bool has_stopped(const struct gvisor_limits *cell)
{
    AUTO_BUFFER struct buffer threads = { 0 };
    char status[GVISOR_STATUS_BYTES];
    const char *at;
    bool is_stopped = true;
    gvisor_list_members(cell, GAUGE_THREADS, &threads, &at);
    for (pid_t thread; (thread = gvisor_next_member(&at));) {
        gvisor_read_status(thread, status);
        if (strstr(status, "\nState:\tR") || strstr(status, "\nState:\tS")) {
            kill(thread, SIGSTOP);
            is_stopped = false;
        }
    }
    return is_stopped;
}

/* If SIGCONT comes while a thread is acting on SIGSTOP, gVisor may leave that thread stopped for good. */
static int set_paused(struct cell_limits *limits, bool paused)
{
    struct gvisor_limits *cell = (struct gvisor_limits *)limits;
    uint64_t deadline_us = clock_now_us() + STOP_WAIT_MAX_US;
    while (cell->is_paused && !paused && !has_stopped(cell) && clock_now_us() < deadline_us)
        usleep(STOP_POLL_US);
    cell->is_paused = paused;
    return gvisor_signal(limits, paused ? SIGSTOP : SIGCONT, false);
}

static void free_limiter(struct limiter *limiter)
{
    free(limiter);
}

struct limiter *gvisor_limiter_new(struct error *err)
{
    static const struct limiter_ops ops = {
        open_limits,  attach,       update,
        measure,      held_memory,  set_paused,
        close_limits, free_limiter, .templates_changed = gvisor_memory_note_templates
    };
    int hierarchies = mount_hierarchies();
    if (hierarchies < 0) {
        error_errno(err, ERROR_UNAVAILABLE, "cannot mount gVisor's pids and cpuacct cgroups");
        return NULL;
    }
    struct gvisor_limiter *made = malloc(sizeof *made);
    if (!made) {
        error_no_memory(err);
        return NULL;
    }
    *made = (struct gvisor_limiter){ { &ops, "sampled_limits", .samples = true },
                                     process_cores(),
                                     (unsigned)hierarchies };
    return &made->limiter;
}
