/* One kernel: starting it, watching it from outside, and ending it. */
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/process.h"
#include "base/watch.h"
#include "container/nursery.h"
#include "tiers/relay_parts.h"
#include "wire/warm_sets.h"

#include <event2/event.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/wait.h>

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

static void close_request(struct kernel *kernel)
{
    fd_close(&kernel->request.stream_fd);
    fd_close(&kernel->request.log_fd);
    fds_close(&kernel->request.cgroups);
}

static bool read_log(struct kernel *kernel)
{
    struct buffer *kept = &kernel->last_log;
    char chunk[16 * 1024];
    ssize_t got = read(event_get_fd(kernel->log), chunk, sizeof chunk);
    if (got == 0)
        event_del(kernel->log);
    if (got > 0) {
        close_request(kernel);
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
    if (kernel->process.pid > 0)
        kill(kernel->process.pid, SIGKILL);
    if (kernel->cgroup)
        cgroup_release(kernel->cgroup);
    event_del(kernel->timer);
    link_free(kernel->link);
    kernel->link = NULL;
    sandbox_failed(kernel->relay->sandbox, err);
    tickets_settle(kernel, verdict, err);
}

void kernel_end(struct kernel *kernel, enum status verdict, const char *why)
{
    struct error err;
    error_set(&err, ERROR_SANDBOX, "the %s kernel %s", kernel->relay->options->isolation, why);
    for (int i = 0; i < 8 && read_log(kernel); i++)
        continue;
    nursery_quote(&err, &kernel->last_log);
    end_with(kernel, verdict, &err);
}

bool kernel_check_memory(struct kernel *kernel)
{
    const struct relay *relay = kernel->relay;
    struct usage usage = { 0 };
    if (kernel->cgroup)
        cgroup_measure(kernel->cgroup, &usage);
    else if (relay->launcher->measure)
        usage.out_of_memory =
            relay->launcher->measure(relay->launcher_state, &kernel->process) > kernel->memory_cap_bytes;
    if (usage.out_of_memory)
        kernel_end(kernel, STATUS_MEMORY_LIMIT, "ran out of memory");
    return !usage.out_of_memory;
}

/* One that never ran a job is not replaced unasked, or a fault could start kernels for ever. */
static void replace(struct kernel *kernel)
{
    if (kernel->boot_us == 0 || kernel->tickets_made == 0 || kernel->replaced)
        return;
    kernel->replaced = true;
    relay_refill(kernel->relay);
}

static void arm(struct kernel *kernel, uint64_t span_us)
{
    struct timeval span = clock_timeval(span_us);
    event_add(kernel->timer, &span);
}

static void on_exit_of_process(evutil_socket_t fd, short what, void *context);

static int start_process(struct kernel *kernel, struct error *err)
{
    const struct relay *relay = kernel->relay;
    struct kernel_process process = { 0 };
    if (relay->launcher->start(relay->launcher_state, &kernel->request, &process, err) < 0)
        return -1;
    kernel->process = process;
    kernel->exit = watch_new(relay->events, process_open(process.pid), on_exit_of_process, kernel);
    return kernel->exit ? 0 : error_errno(err, ERROR_SANDBOX, "cannot watch a kernel");
}

static void stop_process(struct kernel *kernel)
{
    const struct relay *relay = kernel->relay;
    if (kernel->process.pid > 0) {
        kill(kernel->process.pid, SIGKILL);
        TEMP_FAILURE_RETRY(waitpid(kernel->process.pid, NULL, 0));
        if (relay->launcher->release)
            relay->launcher->release(relay->launcher_state, &kernel->process);
    }
    watch_free(kernel->exit);
    kernel->process = (struct kernel_process){ 0 };
    kernel->exit = NULL;
}

static bool has_stalled(struct kernel *kernel, uint64_t now_us)
{
    return kernel->request.stream_fd >= 0 &&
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
        close_request(kernel);
        arm(kernel, TICK_US);
        return;
    }
    kernel_free(kernel);
}

static void on_tick(evutil_socket_t fd, short what, void *context)
{
    struct kernel *kernel = context;
    uint64_t now_us = clock_now_us();
    (void)fd, (void)what;
    if (!LIST_EMPTY(&kernel->tickets))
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
        arm(kernel, TICK_US);
}

static enum admission admit(void *context, const struct frame_header *header)
{
    struct kernel *kernel = context;
    /* A job that is cancelled early is answered before the greeting. */
    if (kernel->state == KERNEL_READY || header->job != 0)
        return answer_admit(kernel, header);
    if (header->type == MSG_READY ? header->size <= AGENT_READY_MAX_BYTES
                                  : allowance_charge(&(struct allowance){ 0 }, header) == CHARGE_FITS)
        return ADMIT_KEEP;
    kernel_end(kernel, STATUS_OK, "spoke before it was ready");
    return ADMIT_REFUSE;
}

static void take_greeting(struct kernel *kernel, const struct frame *frame)
{
    struct error err;
    if (frame->header.type == MSG_FAILED) {
        agent_read_error(frame, &err);
        end_with(kernel, STATUS_OK, &err);
    } else if (!agent_ready_valid(frame)) {
        kernel_end(kernel, STATUS_OK, "sent a damaged greeting");
    } else {
        kernel->state = KERNEL_READY;
        close_request(kernel);
        kernel->boot_us = clock_now_us() - kernel->started_us;
        buffer_free(&kernel->last_log);
        relay_kernel_ready(kernel->relay, (struct record){ frame->data, frame->header.size });
        tickets_start_clocks(kernel);
    }
}

static void on_frame(void *context, const struct frame *frame)
{
    struct kernel *kernel = context;
    if (frame->header.job != 0)
        answer_take(kernel, frame);
    else
        take_greeting(kernel, frame);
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
    tickets_settle(kernel, STATUS_OK, &(struct error){ ERROR_SANDBOX, "the Sandbox has closed" });
    stop_process(kernel);
    close_request(kernel);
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
    uint32_t sets = view_warm_sets(&kernel->relay->view);
    uint64_t template_bytes =
        (relay_has_preloads(kernel->relay) ? PRELOADED_TEMPLATE_BYTES : LEAN_TEMPLATE_BYTES) +
        (sets & ~WARM_STANDARD_LIBRARY ? WARM_PACKAGES_BYTES : 0) + (sets ? WARM_LIBRARY_BYTES : 0);
    return MIN(kernel->room.memory_bytes + template_bytes, host_bytes);
}

static int cap(struct kernel *kernel, struct error *err)
{
    struct kernel_request *request = &kernel->request;
    struct relay *relay = kernel->relay;
    const struct kernel_traits *traits = &relay->traits;
    uint64_t tasks =
        traits->overhead_tasks + request->cpus + traits->tasks_per_process * kernel->room.processes;
    /* A kernel's own tables grow with its memory, and its own work needs a CPU beside the guests'. */
    const struct cgroup_limits limits = {
        .memory_bytes = request->memory_bytes + request->memory_bytes / 16 + traits->overhead_bytes,
        .processes = MIN(tasks, HOST_TASKS_MAX),
        .cpus_milli = kernel->room.cpus_milli + MILLI_PER_CPU,
    };
    kernel->memory_cap_bytes = limits.memory_bytes;
    if (relay->cgroups)
        kernel->cgroup = cgroup_new(relay->cgroups, ++relay->kernels_made, &limits, &request->cgroups, err);
    return kernel->cgroup || !relay->cgroups ? 0 : -1;
}

/* Gives the far ends to its request. */
static int open_streams(struct kernel *kernel)
{
    static const struct link_handlers handlers = { admit, on_frame, on_closed };
    int stream[2], log[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, stream) < 0)
        return -1;
    kernel->request.stream_fd = stream[1];
    kernel->link = link_new(kernel->relay->events, stream[0], stream[0], &handlers, kernel);
    if (!kernel->link || pipe2(log, O_CLOEXEC) < 0)
        return -1;
    kernel->request.log_fd = log[1];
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
        close_request(kernel);
    arm(kernel, TICK_US);
    return agent_open(kernel, err);
}

struct kernel *kernel_start(struct relay *relay, const struct room *room, struct error *err)
{
    struct kernel *kernel = calloc(1, sizeof *kernel);
    if (!kernel) {
        error_no_memory(err);
        return NULL;
    }
    uint64_t now_us = clock_now_us();
    *kernel = (struct kernel){ .relay = relay, .room = *room, .started_us = now_us, .used_us = now_us };
    TAILQ_INSERT_TAIL(&relay->kernels, kernel, in_relay);
    kernel->request = (struct kernel_request){
        memory_for(kernel), (unsigned)(room->cpus_milli / MILLI_PER_CPU), -1, -1, { { 0 }, 0 }
    };
    if (launch(kernel, err) == 0)
        return kernel;
    kernel_free(kernel);
    return NULL;
}
