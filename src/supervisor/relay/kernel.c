/* One kernel: starting it, watching it from outside, and ending it. */
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/watch.h"
#include "protocol/warm_sets.h"
#include "supervisor/relay/private.h"
#include "untrusted/text.h"

#include <event2/event.h>
#include <fcntl.h>
#include <sys/param.h>
#include <sys/socket.h>

#define LEAN_TEMPLATE_BYTES (UINT64_C(128) << 20)
#define PRELOADED_TEMPLATE_BYTES (UINT64_C(1) << 30)
#define WARM_LIBRARY_BYTES (UINT64_C(96) << 20)
#define WARM_PACKAGES_BYTES (UINT64_C(1) << 30)
#define TICK_US (100 * US_PER_MS)
#define EXTRA_KERNEL_IDLE_US (60 * US_PER_S)
enum {
    LOG_KEPT_BYTES = 1024,
    HOST_TASKS_MAX = 4 * 1024 * 1024
};

static bool read_log(struct kernel *kernel)
{
    struct buffer *kept = &kernel->last_log;
    char chunk[16 * 1024];
    ssize_t got = read(event_get_fd(kernel->log), chunk, sizeof chunk);
    if (got == 0)
        event_del(kernel->log);
    if (got > 0) {
        fds_close(&kernel->far_ends);
        buffer_add(kept, chunk, (size_t)got);
        buffer_drop_front(kept, kept->size - MIN(kept->size, LOG_KEPT_BYTES));
    }
    return got > 0;
}

static void end_with(struct kernel *kernel, enum status verdict, const struct error *err)
{
    if (kernel->state == KERNEL_ENDED)
        return;
    kernel->state = KERNEL_ENDED;
    spawner_kill(kernel->relay->spawner, kernel->pid);
    if (kernel->cgroup)
        cgroup_let_die(kernel->cgroup);
    event_del(kernel->timer);
    link_free(kernel->link);
    kernel->link = NULL;
    sandbox_failed(kernel->relay->sandbox, err);
    vm_jobs_settle(kernel, verdict, err);
}

void kernel_end(struct kernel *kernel, enum status verdict, const char *why)
{
    struct error err;
    error_set(&err, ERROR_SANDBOX, "the %s kernel %s", kernel->relay->options->isolation, why);
    for (int i = 0; i < 8 && read_log(kernel); i++)
        continue;
    text_quote_log(&err, &kernel->last_log);
    end_with(kernel, verdict, &err);
}

static int measure(const struct kernel *kernel, bool *is_over)
{
    struct usage usage = { 0 };
    uint64_t bytes = 0;
    int result = 0;
    if (kernel->cgroup)
        result = cgroup_measure(kernel->cgroup, &usage);
    else if (kernel->relay->traits.can_outgrow)
        result = spawner_measure(kernel->relay->spawner, kernel->pid, &bytes);
    *is_over = usage.out_of_memory || bytes > kernel->memory_cap_bytes;
    /* Until it has booted, the process that holds its memory may not exist. */
    return kernel->cgroup || kernel->state == KERNEL_READY ? result : 0;
}

bool kernel_check_memory(struct kernel *kernel)
{
    bool is_over;
    if (measure(kernel, &is_over) < 0)
        kernel_end(kernel, STATUS_OK, "died, or could not be measured and was stopped");
    else if (is_over)
        kernel_end(kernel, STATUS_MEMORY_LIMIT, "ran out of memory");
    return kernel->state != KERNEL_ENDED;
}

/* A kernel that never ran a job is not replaced ahead of demand, or a fault could start kernels for ever. */
static void replace(struct kernel *kernel)
{
    if (kernel->boot_us == 0 || kernel->vm_jobs_made == 0 || kernel->replaced)
        return;
    kernel->replaced = true;
    relay_refill(kernel->relay);
}

static void on_exit_of_process(evutil_socket_t fd, short what, void *context);

static int start_process(struct kernel *kernel, struct error *err)
{
    const struct relay *relay = kernel->relay;
    int pidfd;
    if ((kernel->pid = spawner_spawn(relay->spawner, &kernel->request, &kernel->far_ends, &pidfd, err)) < 0)
        return -1;
    kernel->exit = watch_new(relay->events, pidfd, on_exit_of_process, kernel);
    return kernel->exit ? 0 : error_errno(err, ERROR_SANDBOX, "cannot watch a kernel");
}

static void stop_process(struct kernel *kernel)
{
    spawner_reap(kernel->relay->spawner, kernel->pid);
    watch_free(kernel->exit);
    kernel->pid = 0;
    kernel->exit = NULL;
}

static bool has_stalled(struct kernel *kernel, uint64_t now_us)
{
    return kernel->far_ends.count > 0 &&
           now_us - kernel->started_us > kernel->relay->traits.stall_ms * US_PER_MS && !read_log(kernel);
}

/* Its jobs still wait, unread, in the stream. */
static void start_again(struct kernel *kernel)
{
    struct error err;
    stop_process(kernel);
    if (read_log(kernel)) {
        kernel_end(kernel, STATUS_OK, "did not start in time");
    } else if (start_process(kernel, &err) < 0) {
        end_with(kernel, STATUS_OK, &err);
    } else {
        fds_close(&kernel->far_ends);
        deadline_arm(kernel->timer, TICK_US);
        return;
    }
    kernel_free(kernel);
}

static void on_tick(evutil_socket_t fd, short what, void *context)
{
    struct kernel *kernel = context;
    uint64_t now_us = clock_now_us();
    (void)fd, (void)what;
    if (!LIST_EMPTY(&kernel->vm_jobs))
        kernel->used_us = now_us;
    if (!kernel_check_memory(kernel))
        return;
    if (kernel->relay->exclusive)
        replace(kernel);
    if (kernel->state == KERNEL_BOOTING &&
        now_us - kernel->started_us > kernel->relay->traits.boot_timeout_ms * US_PER_MS)
        kernel_end(kernel, STATUS_OK, "did not start in time");
    else if (has_stalled(kernel, now_us))
        start_again(kernel);
    else if (now_us - kernel->used_us > EXTRA_KERNEL_IDLE_US && relay_can_spare(kernel->relay, kernel))
        kernel_end(kernel, STATUS_OK, "was no longer needed");
    else
        deadline_arm(kernel->timer, TICK_US);
}

static enum admission admit(void *context, const struct frame_header *header)
{
    struct kernel *kernel = context;
    /* A job that is cancelled early is answered before the READY message. */
    if (kernel->state == KERNEL_READY || header->job != 0)
        return answer_admit(kernel, header);
    if (header->type == MSG_READY ? header->size <= AGENT_READY_MAX_BYTES
                                  : allowance_charge(&(struct allowance){ 0 }, header) == CHARGE_FITS)
        return ADMIT_KEEP;
    kernel_end(kernel, STATUS_OK, "spoke before it was ready");
    return ADMIT_REFUSE;
}

static void take_ready(struct kernel *kernel, const struct frame *frame)
{
    struct error err;
    if (frame->header.type == MSG_FAILED) {
        agent_read_error(frame, &err);
        end_with(kernel, STATUS_OK, &err);
    } else if (!agent_ready_valid(frame)) {
        kernel_end(kernel, STATUS_OK, "sent a damaged READY message");
    } else {
        kernel->state = KERNEL_READY;
        fds_close(&kernel->far_ends);
        kernel->boot_us = clock_now_us() - kernel->started_us;
        buffer_free(&kernel->last_log);
        relay_kernel_ready(kernel->relay, (struct record){ frame->data, frame->header.size });
        vm_jobs_start_clocks(kernel);
    }
}

static void on_frame(void *context, const struct frame *frame)
{
    struct kernel *kernel = context;
    if (frame->header.job != 0)
        answer_take(kernel, frame);
    else
        take_ready(kernel, frame);
}

static void on_closed(void *context)
{
    struct kernel *kernel = context;
    if (kernel->state != KERNEL_ENDED && kernel_check_memory(kernel))
        kernel_end(kernel, STATUS_OK, kernel->state == KERNEL_BOOTING ? "could not start" : "died");
}

static void on_log(evutil_socket_t fd, short what, void *kernel)
{
    (void)fd, (void)what;
    read_log(kernel);
}

static void on_exit_of_process(evutil_socket_t fd, short what, void *context)
{
    struct kernel *kernel = context;
    (void)fd, (void)what;
    if (kernel->link)
        link_drain(kernel->link);
    on_closed(kernel);
    replace(kernel);
    kernel_free(kernel);
}

void kernel_free(struct kernel *kernel)
{
    struct relay *relay = kernel->relay;
    vm_jobs_settle(kernel, STATUS_OK, &(struct error){ ERROR_SANDBOX, "the Sandbox has closed" });
    stop_process(kernel);
    fds_close(&kernel->far_ends);
    link_free(kernel->link);
    watch_free(kernel->timer);
    watch_free(kernel->log);
    cgroup_free(kernel->cgroup);
    buffer_free(&kernel->last_log);
    TAILQ_REMOVE(&relay->kernels, kernel, in_relay);
    free(kernel);
}

static uint64_t memory_for(const struct kernel *kernel)
{
    uint64_t host_bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    uint32_t sets = environment_warm_sets(&kernel->relay->environment);
    uint64_t template_bytes =
        (relay_has_preloads(kernel->relay) ? PRELOADED_TEMPLATE_BYTES : LEAN_TEMPLATE_BYTES) +
        (sets & ~WARM_STANDARD_LIBRARY ? WARM_PACKAGES_BYTES : 0) + (sets ? WARM_LIBRARY_BYTES : 0);
    return MIN(kernel->capacity.memory_bytes + template_bytes, host_bytes);
}

static int cap(struct kernel *kernel, struct error *err)
{
    struct spawn_request *request = &kernel->request;
    struct relay *relay = kernel->relay;
    const struct kernel_traits *traits = &relay->traits;
    uint64_t tasks =
        traits->overhead_tasks + request->cpus + traits->tasks_per_process * kernel->capacity.processes;
    /* A kernel's own tables grow with its memory, and its own work needs a CPU beside the guests'. */
    const struct limit_values limits = {
        .memory_bytes = request->memory_bytes + request->memory_bytes / 16 + traits->overhead_bytes,
        .processes = MIN(tasks, HOST_TASKS_MAX),
        .cpus_milli = kernel->capacity.cpus_milli + MILLI_PER_CPU,
        .pausable = true,
    };
    kernel->memory_cap_bytes = limits.memory_bytes;
    AUTO_FDS struct fds unused = { 0 }; /* the spawner puts the kernel in */
    if (relay->cgroups && !(kernel->cgroup = cgroup_new(relay->cgroups, &limits, &unused, err)))
        return -1;
    request->cgroup_id = kernel->cgroup ? cgroup_id(kernel->cgroup) : 0;
    return 0;
}

static int open_streams(struct kernel *kernel)
{
    static const struct link_handlers handlers = { admit, on_frame, on_closed };
    int stream[2], log[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, stream) < 0)
        return -1;
    fds_add(&kernel->far_ends, stream[1]);
    kernel->link = link_new(kernel->relay->events, stream[0], stream[0], &handlers, kernel);
    if (!kernel->link || pipe2(log, O_CLOEXEC) < 0)
        return -1;
    fds_add(&kernel->far_ends, log[1]);
    kernel->log = watch_new(kernel->relay->events, log[0], on_log, kernel);
    kernel->timer = evtimer_new(kernel->relay->events, on_tick, kernel);
    return kernel->log && kernel->timer ? 0 : -1;
}

static int launch(struct kernel *kernel, struct error *err)
{
    if (open_streams(kernel) < 0)
        return error_errno(err, ERROR_SANDBOX, "cannot prepare a kernel");
    if (cap(kernel, err) < 0 || start_process(kernel, err) < 0)
        return -1;
    if (kernel->relay->traits.stall_ms == 0)
        fds_close(&kernel->far_ends);
    deadline_arm(kernel->timer, TICK_US);
    return agent_open(kernel, err);
}

struct kernel *kernel_start(struct relay *relay, const struct capacity *capacity, struct error *err)
{
    struct kernel *kernel = calloc(1, sizeof *kernel);
    if (!kernel) {
        error_no_memory(err);
        return NULL;
    }
    uint64_t now_us = clock_now_us();
    *kernel =
        (struct kernel){ .relay = relay, .capacity = *capacity, .started_us = now_us, .used_us = now_us };
    TAILQ_INSERT_TAIL(&relay->kernels, kernel, in_relay);
    kernel->request =
        (struct spawn_request){ SPAWN_BOUNDARY, .cpus = (uint32_t)(capacity->cpus_milli / MILLI_PER_CPU),
                                .memory_bytes = memory_for(kernel) };
    if (launch(kernel, err) == 0)
        return kernel;
    kernel_free(kernel);
    return NULL;
}
