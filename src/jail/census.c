#include "jail/census.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/process.h"
#include "base/strings.h"
#include "jail/footprint.h"
#include "jail/layout.h"

#include <fcntl.h>
#include <sys/statfs.h>

enum {
    US_PER_TICK = 10000,
    SOCKET_BYTES = 256 * 1024, /* a socket's buffers when full */
    INODE_BYTES = 1024,
    STATUS_BYTES = 4096,
    DOUBT_US = 250000,
    GROWTH_BYTES = 1024 * 1024,
    REST_PER_STUDY = 4, /* so that a guest that stays near its limit cannot keep the supervisor busy */
};

struct process {
    long pid, group;
    bool runnable;
    uint64_t cpu_us, threads;
};

struct totals {
    uint64_t cpu_us, memory_bytes, descriptors, tasks, processes, newcomers_running;
    long newest_pid;
};

/* The name in parentheses is the guest's to choose, so fields are counted from the last ")". */
static int read_process(int process_fd, struct process *process)
{
    enum {
        GROUP = 5,
        USER_TIME = 14,
        CHILDREN_SYSTEM_TIME = 17,
        THREADS = 20
    };
    char text[1024];
    char *at = file_read_at(process_fd, "stat", text, sizeof text) < 0 ? NULL : strrchr(text, ')');
    if (!at || strlen(at) < 4)
        return -1;
    process->runnable = at[2] == 'R';
    at += 3;
    for (int field = 4; field <= THREADS; field++) {
        long long value = strtoll(at, &at, 10);
        if (field == GROUP)
            process->group = (long)value;
        if (field >= USER_TIME && field <= CHILDREN_SYSTEM_TIME)
            process->cpu_us += (uint64_t)value * US_PER_TICK;
        if (field == THREADS)
            process->threads = (uint64_t)value;
    }
    return 0;
}

/* Returns the next process's folder, or -1 at the end. */
static int next_process(DIR *dir, struct process *process)
{
    for (const struct dirent *entry; (entry = file_list_next(dir));) {
        *process = (struct process){ .pid = strtol(entry->d_name, NULL, 10) };
        AUTO_CLOSE int fd = process->pid > 0 ? openat(dirfd(dir), entry->d_name, O_RDONLY | O_CLOEXEC) : -1;
        if (fd >= 0 && read_process(fd, process) == 0)
            return fd_take(&fd);
    }
    return -1;
}

static int add_up(const struct census *census, struct totals *totals)
{
    AUTO_CLOSEDIR DIR *dir = file_list_at(census->proc_fd, ".");
    struct process process;
    *totals = (struct totals){ 0 };
    for (int fd; dir && (fd = next_process(dir, &process)) >= 0; close(fd)) {
        totals->cpu_us += process.cpu_us;
        if (process.pid == 1)
            continue;
        struct footprint footprint = footprint_glance(fd);
        totals->memory_bytes += footprint.bytes;
        totals->descriptors += footprint.descriptors;
        totals->tasks += process.threads;
        totals->processes++;
        totals->newcomers_running += process.runnable && process.pid > census->newest_pid;
        totals->newest_pid = process.pid;
    }
    return dir ? 0 : -1;
}

static uint64_t kernel_memory(const struct census *census)
{
    char text[512];
    struct statfs scratch = { 0 };
    fstatfs(census->scratch_fd, &scratch);
    file_read_at(census->proc_fd, "1/net/sockstat", text, sizeof text);
    return (scratch.f_blocks - scratch.f_bfree) * (uint64_t)scratch.f_bsize +
           (scratch.f_files - scratch.f_ffree) * INODE_BYTES +
           file_field(text, "sockets: used", 0) * SOCKET_BYTES;
}

static uint64_t larger(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static uint64_t less(uint64_t a, uint64_t b)
{
    return a > b ? a - b : 0;
}

/*
 * A child that nobody waits for takes its time off the record. One that we saw leaves a dip in the total,
 * which is made good if it lasts: a child caught on its way to its parent's account also makes one. Those
 * too brief to be seen twice are estimated, from how often a sample finds a new one running.
 */
static void account_cpu(struct census *census, const struct totals *totals)
{
    char text[96];
    uint64_t now_us = clock_now_us();
    uint64_t seen_us = totals->cpu_us + census->vanished_cpu_us;
    uint64_t dip_us = less(census->cpu_us, seen_us);
    bool lasted = dip_us > US_PER_TICK && census->dip_us > US_PER_TICK;
    census->vanished_cpu_us += lasted ? dip_us : 0;
    census->dip_us = lasted ? 0 : dip_us;
    census->fleeting_cpu_us += totals->newcomers_running ? now_us - census->taken_us : 0;
    census->taken_us = now_us;
    census->newest_pid = totals->newest_pid;
    /* Ticks are too coarse for a short run. */
    file_read_at(census->proc_fd, GUEST_PID_TEXT "/schedstat", text, sizeof text);
    census->cpu_us = larger(census->cpu_us, larger(seen_us, file_field(text, "", 0) / 1000));
}

void census_start(struct census *census, int proc_fd, int scratch_fd, bool forked)
{
    char text[STATUS_BYTES] = "";
    if (forked)
        file_read_at(proc_fd, GUEST_PID_TEXT "/status", text, sizeof text);
    *census = (struct census){ .proc_fd = proc_fd,
                               .scratch_fd = scratch_fd,
                               .shared_bytes = file_field(text, "RssAnon:", 0) * 1024,
                               .taken_us = clock_now_us(),
                               .newest_pid = GUEST_PID };
}

/* What the processes hold, with each page and each pipe counted once. */
static uint64_t study(const struct census *census, bool has_kin)
{
    AUTO_CLOSEDIR DIR *dir = file_list_at(census->proc_fd, ".");
    AUTO_BUFFER struct buffer pipes = { 0 };
    uint64_t bytes = 0, lent_bytes = 0, most_bytes = 0, unseen = 0;
    struct process process;
    for (int fd; dir && (fd = next_process(dir, &process)) >= 0; close(fd)) {
        if (process.pid == 1)
            continue;
        struct footprint footprint = footprint_study(fd, has_kin, &pipes);
        bytes += footprint.bytes;
        lent_bytes += footprint.bytes * footprint.borrowers;
        most_bytes = larger(most_bytes, footprint.bytes);
        unseen += footprint.descriptors;
    }
    return larger(less(bytes, lent_bytes), most_bytes) +
           (footprint_count_pipes(&pipes) + unseen) * PIPE_BYTES;
}

static uint64_t own_cpu_us(void)
{
    struct timespec used = { 0 };
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return (uint64_t)used.tv_sec * US_PER_S + (uint64_t)used.tv_nsec / 1000;
}

/* A glance can only clear a guest. It is never found to be over `room_bytes` but by a new study. */
static uint64_t held_by_processes(struct census *census, const struct totals *totals, uint64_t room_bytes)
{
    if (totals->memory_bytes + totals->descriptors * PIPE_BYTES <= room_bytes)
        return totals->memory_bytes;
    uint64_t guess_bytes = less(census->studied_bytes + totals->memory_bytes, census->glanced_bytes);
    if (clock_now_us() < census->next_study_us && guess_bytes <= room_bytes)
        return guess_bytes;
    uint64_t began_us = own_cpu_us();
    census->glanced_bytes = totals->memory_bytes;
    census->studied_bytes = study(census, totals->processes > 1);
    census->next_study_us = clock_now_us() + (own_cpu_us() - began_us) * REST_PER_STUDY;
    return census->studied_bytes;
}

/*
 * Pages can be counted twice while processes come and go, and on a busy host that may last some ticks. So a
 * family is given the benefit of the doubt for a while, unless it keeps growing.
 */
static bool is_out_of_memory(struct census *census, uint64_t bytes, uint64_t limit_bytes, bool is_family)
{
    if (bytes <= limit_bytes) {
        census->over_since_us = census->first_over_bytes = 0;
        return false;
    }
    if (!census->over_since_us) {
        census->over_since_us = census->taken_us;
        census->first_over_bytes = bytes;
    }
    return !is_family || bytes > census->first_over_bytes + GROWTH_BYTES ||
           census->taken_us - census->over_since_us > DOUBT_US;
}

int census_take(struct census *census, uint64_t memory_bytes, uint64_t processes, struct usage *usage)
{
    struct totals totals;
    if (add_up(census, &totals) < 0)
        return -1;
    uint64_t bytes = kernel_memory(census);
    uint64_t room_bytes = less(memory_bytes, bytes) + census->shared_bytes;
    bytes += less(held_by_processes(census, &totals, room_bytes), census->shared_bytes);
    account_cpu(census, &totals);
    census->peak_bytes = larger(census->peak_bytes, bytes);
    census->times_full += totals.tasks >= processes && processes > 1;
    *usage = (struct usage){
        .cpu_us = larger(census->cpu_us, census->fleeting_cpu_us),
        .peak_memory_bytes = census->peak_bytes,
        .tasks = totals.tasks,
        .forks_refused = census->times_full,
        .out_of_memory = is_out_of_memory(census, bytes, memory_bytes, totals.processes > 1),
    };
    return 0;
}

void census_note_exit(struct census *census, uint64_t cpu_us)
{
    census->cpu_us = larger(census->cpu_us, cpu_us);
}

void census_signal(int proc_fd, int signal_number, bool foreground)
{
    AUTO_CLOSEDIR DIR *dir = file_list_at(proc_fd, ".");
    struct process process;
    for (int fd; dir && (fd = next_process(dir, &process)) >= 0; close(fd))
        if (process.pid != 1 && (!foreground || process.group == GUEST_PID || process.pid == GUEST_PID))
            process_signal(fd, signal_number);
}
