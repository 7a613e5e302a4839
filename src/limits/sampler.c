/*
 * The limiter for a host with no cgroup. It reads a cell's /proc at each tick, and pauses a cell with
 * signals. A process too many is refused at once, by an rlimit or by the cell's driver. For memory, the
 * supervisor stops a cell that is over.
 */
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/files.h"
#include "limits/children.h"
#include "limits/limiter.h"
#include "protocol/packet.h"
#include "untrusted/process_memory.h"
#include "untrusted/processes.h"

#include <signal.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/statfs.h>

enum {
    INODE_BYTES = 1024,
    STATUS_BYTES = 4096,
    FAMILY_GRACE_US = 250000,
    GROWTH_BYTES = 1024 * 1024,
    REST_PER_MEASUREMENT = 4, /* so that a guest that stays near its limit cannot keep the supervisor busy */
    ANSWER_TIMEOUT_S = 10,
};

struct sampler {
    struct limiter limiter;
    int socket_fd; /* to the process that measures memory exactly: factory/sampler.c */
};

struct totals {
    uint64_t cpu_us, memory_bytes, descriptors, tasks, processes, newcomers_running;
    long newest_pid;
};

struct sampled_cell {
    struct cell_limits limits;
    struct limit_values values;
    struct guest_handles guest;
    uint64_t shared_bytes; /* the guest's memory that is still the template's */
    uint64_t sampled_us;
    uint64_t cpu_us, vanished_cpu_us, dip_us, fleeting_cpu_us;
    struct totals totals; /* of the latest sample */
    uint64_t kernel_bytes, held_bytes, peak_bytes, times_full;
    uint64_t estimated_bytes, exact_bytes, exact_processes,
        next_exact_us;                        /* as of the last exact measurement */
    uint64_t over_since_us, first_over_bytes; /* zero while it is within its limit */
    long newest_pid;
    struct child_kills kills;
};

static uint64_t less(uint64_t a, uint64_t b)
{
    return a > b ? a - b : 0;
}

static int add_up(const struct sampled_cell *cell, struct totals *totals)
{
    AUTO_PROCESS_WALK struct process_walk walk = processes_walk(cell->guest.processes);
    struct process process;
    *totals = (struct totals){ 0 };
    for (int fd; (fd = processes_next(&walk, &process)) >= 0; close(fd)) {
        totals->cpu_us += process.cpu_us;
        if (process.pid == 1)
            continue;
        struct process_memory memory = process_memory_estimate(fd);
        totals->memory_bytes += memory.bytes;
        totals->descriptors += memory.descriptors;
        totals->tasks += process.threads;
        totals->processes++;
        totals->newcomers_running += process.runnable && process.pid > cell->newest_pid;
        totals->newest_pid = process.pid;
    }
    return walk.failed ? -1 : 0;
}

/* Scratch files and sockets. The count of sockets goes when the init dies, and so do the sockets. */
static int measure_kernel_memory(const struct sampled_cell *cell, uint64_t *bytes)
{
    char text[512];
    struct statfs scratch;
    *bytes = 0;
    if (cell->guest.scratch_fd < 0)
        return 0;
    if (fstatfs(cell->guest.scratch_fd, &scratch) < 0 ||
        (file_read_at(cell->guest.processes->proc_fd, "1/net/sockstat", text, sizeof text) < 0 &&
         errno != ENOENT && errno != ESRCH && errno != ENXIO))
        return -1;
    *bytes = (scratch.f_blocks - scratch.f_bfree) * (uint64_t)scratch.f_bsize +
             (scratch.f_files - scratch.f_ffree) * INODE_BYTES +
             file_field(text, "sockets: used", 0) * SOCKET_BYTES;
    return 0;
}

/*
 * The CPU time of a child that nobody waits for disappears from /proc. If a sample saw that child, the total
 * dips, and a dip that lasts for two samples is added back. (A shorter one is a child on its way to its
 * parent's account.) Children too brief for that are estimated from how often a sample finds a new one
 * running.
 */
static void account_cpu(struct sampled_cell *cell, const struct totals *totals)
{
    char text[96];
    uint64_t now_us = clock_now_us();
    uint64_t seen_us = totals->cpu_us + cell->vanished_cpu_us;
    uint64_t dip_us = less(cell->cpu_us, seen_us);
    bool lasted = dip_us > PROCESS_TICK_US && cell->dip_us > PROCESS_TICK_US;
    cell->vanished_cpu_us += lasted ? dip_us : 0;
    cell->dip_us = lasted ? 0 : dip_us;
    cell->fleeting_cpu_us += totals->newcomers_running ? now_us - cell->sampled_us : 0;
    cell->sampled_us = now_us;
    cell->newest_pid = totals->newest_pid;
    /* Ticks are too coarse for a short run. */
    file_read_at(cell->guest.process_fd, "schedstat", text, sizeof text);
    cell->cpu_us = MAX(cell->cpu_us, MAX(seen_us, file_field(text, "", 0) / 1000));
}

/* Landlock keeps the supervisor from reading a guest's page tables and descriptors, so it asks the sampler
 * process. */
static int measure_exactly(struct sampled_cell *cell, const struct totals *totals)
{
    struct sampler *sampler = (struct sampler *)cell->limits.limiter;
    const struct process_set *set = cell->guest.processes;
    const struct fds proc = { { set->proc_fd }, 1 };
    const struct sampler_question question = { set->tag, set->guest, set->is_alone, totals->processes > 1 };
    struct sampler_answer answer;
    if (fds_send(sampler->socket_fd, &question, sizeof question, &proc) < 0 ||
        TEMP_FAILURE_RETRY(recv(sampler->socket_fd, &answer, sizeof answer, 0)) != sizeof answer) {
        fd_close(&sampler->socket_fd); /* a late answer would be taken for the next one */
        return -1;
    }
    cell->estimated_bytes = totals->memory_bytes;
    cell->exact_processes = totals->processes;
    cell->exact_bytes = answer.memory_bytes;
    cell->next_exact_us = clock_now_us() + answer.cpu_us * REST_PER_MEASUREMENT;
    errno = answer.failure;
    return answer.failure ? -1 : 0;
}

/* The quick estimate overcounts, so measure exactly before reporting more than `room_bytes`. */
static int measure_processes(struct sampled_cell *cell, const struct totals *totals, uint64_t room_bytes,
                             uint64_t *bytes)
{
    *bytes = totals->memory_bytes;
    if (totals->memory_bytes + totals->descriptors * process_memory_per_descriptor(cell->guest.processes) <=
        room_bytes)
        return 0;
    *bytes = less(cell->exact_bytes + totals->memory_bytes, cell->estimated_bytes);
    if (clock_now_us() < cell->next_exact_us && *bytes <= room_bytes)
        return 0;
    if (measure_exactly(cell, totals) < 0)
        return -1;
    *bytes = cell->exact_bytes;
    return 0;
}

/*
 * Pages can be counted twice while processes come and go, and on a busy host that may last some ticks. So a
 * cell with several processes is over its limit only if it stays over for a while, or keeps growing.
 */
static bool is_out_of_memory(struct sampled_cell *cell, bool is_family)
{
    if (cell->held_bytes <= cell->values.memory_bytes) {
        cell->over_since_us = cell->first_over_bytes = 0;
        cell->kills.rounds = 0;
        return false;
    }
    if (!cell->over_since_us) {
        cell->over_since_us = cell->sampled_us;
        cell->first_over_bytes = cell->held_bytes;
    }
    return !is_family || cell->held_bytes > cell->first_over_bytes + GROWTH_BYTES ||
           cell->sampled_us - cell->over_since_us > FAMILY_GRACE_US;
}

static bool must_stop(struct sampled_cell *cell, bool is_family)
{
    const struct excess excess = { less(cell->held_bytes, cell->values.memory_bytes),
                                   cell->values.memory_bytes };
    if (!is_out_of_memory(cell, is_family))
        return false;
    return !cell->limits.is_session || !is_family ||
           !children_make_room_in(&cell->kills, cell->guest.processes, excess);
}

static int measure(struct cell_limits *limits, struct usage *usage)
{
    struct sampled_cell *cell = (struct sampled_cell *)limits;
    struct totals totals;
    uint64_t kernel_bytes, process_bytes;
    if (add_up(cell, &totals) < 0 || measure_kernel_memory(cell, &kernel_bytes) < 0 ||
        measure_processes(cell, &totals, less(cell->values.memory_bytes, kernel_bytes) + cell->shared_bytes,
                          &process_bytes) < 0)
        return -1;
    account_cpu(cell, &totals);
    cell->totals = totals;
    cell->kernel_bytes = kernel_bytes;
    cell->held_bytes = kernel_bytes + less(process_bytes, cell->shared_bytes);
    cell->peak_bytes = MAX(cell->peak_bytes, cell->held_bytes);
    cell->times_full += totals.tasks >= cell->values.processes && cell->values.processes > 1;
    bool out_of_memory = must_stop(cell, totals.processes > 1);
    *usage = (struct usage){
        .cpu_us = MAX(cell->cpu_us, cell->fleeting_cpu_us),
        .peak_memory_bytes = cell->peak_bytes,
        .tasks = totals.tasks,
        .forks_refused = cell->times_full,
        .memory_kills = cell->kills.count,
        .out_of_memory = out_of_memory,
    };
    return 0;
}

/* The estimate counts shared pages once for each process, so several processes are measured exactly now and
 * then. */
static int held_memory(struct cell_limits *limits, uint64_t *bytes)
{
    struct sampled_cell *cell = (struct sampled_cell *)limits;
    const struct totals *totals = &cell->totals;
    *bytes = cell->held_bytes;
    if (totals->processes <= 1)
        return 0;
    if (clock_now_us() >= cell->next_exact_us && measure_exactly(cell, totals) < 0)
        return -1;
    /* After a fork the estimate has grown by pages that are shared, so wait for the next exact measurement.
     */
    uint64_t estimate_bytes =
        totals->processes > cell->exact_processes ? cell->estimated_bytes : totals->memory_bytes;
    *bytes = cell->kernel_bytes +
             less(cell->exact_bytes + estimate_bytes, cell->estimated_bytes + cell->shared_bytes);
    return 0;
}

static struct cell_limits *open_limits(struct limiter *limiter, const struct limit_values *values,
                                       struct fds *join, struct error *err)
{
    struct sampled_cell *cell = malloc(sizeof *cell);
    (void)join;
    if (!cell) {
        error_no_memory(err);
        return NULL;
    }
    *cell = (struct sampled_cell){ { limiter }, *values, { NULL, -1, -1 } };
    return &cell->limits;
}

static int attach(struct cell_limits *limits, const struct guest_handles *guest, struct error *err)
{
    struct sampled_cell *cell = (struct sampled_cell *)limits;
    char status[STATUS_BYTES];
    if (file_read_at(guest->process_fd, "status", status, sizeof status) < 0)
        return error_errno(err, ERROR_SANDBOX, "cannot measure a new guest");
    cell->guest = *guest;
    cell->newest_pid = guest->processes->guest;
    cell->shared_bytes = guest->is_forked ? file_field(status, "RssAnon:", 0) * 1024 : 0;
    cell->sampled_us = clock_now_us();
    return 0;
}

static int update(struct cell_limits *limits, uint64_t memory_bytes, uint64_t cpus_milli, struct error *err)
{
    (void)cpus_milli, (void)err;
    ((struct sampled_cell *)limits)->values.memory_bytes = memory_bytes;
    return 0;
}

static int set_paused(struct cell_limits *limits, bool paused)
{
    return processes_signal(((struct sampled_cell *)limits)->guest.processes, paused ? SIGSTOP : SIGCONT,
                            false);
}

static void guest_exited(struct cell_limits *limits, uint64_t cpu_us)
{
    struct sampled_cell *cell = (struct sampled_cell *)limits;
    cell->cpu_us = MAX(cell->cpu_us, cpu_us);
}

static void close_limits(struct cell_limits *limits)
{
    free(limits);
}

static int connect_factory(struct limiter *limiter, struct fds *fds)
{
    struct sampler *sampler = (struct sampler *)limiter;
    const struct timeval patience = { .tv_sec = ANSWER_TIMEOUT_S };
    int ends[2];
    fd_close(&sampler->socket_fd);
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return -1;
    sampler->socket_fd = ends[0];
    fds_add(fds, ends[1]);
    return setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
}

static void free_limiter(struct limiter *limiter)
{
    fd_close(&((struct sampler *)limiter)->socket_fd);
    free(limiter);
}

struct limiter *sampler_new(void)
{
    static const struct limiter_ops ops = { open_limits,
                                            attach,
                                            update,
                                            measure,
                                            held_memory,
                                            set_paused,
                                            close_limits,
                                            free_limiter,
                                            .guest_exited = guest_exited,
                                            .connect_factory = connect_factory };
    struct sampler *sampler = malloc(sizeof *sampler);
    if (!sampler)
        return NULL;
    *sampler = (struct sampler){ { &ops, "sampled_limits", .samples = true }, -1 };
    return &sampler->limiter;
}
