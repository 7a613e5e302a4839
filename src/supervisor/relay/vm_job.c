/* One job in one kernel: what is passed in, the outer deadline, and who is to blame if the kernel fails. */
#include "base/clock.h"
#include "base/watch.h"
#include "supervisor/relay/private.h"
#include "untrusted/changes.h"
#include "untrusted/record.h"
#include "untrusted/tunnel.h"

#include <event2/event.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/param.h>

enum {
    /* All jobs share the stream, so a large transfer delays them all. Deadlines allow for this rate, and no
     * slower. */
    BYTES_PER_US = 2,
    EXTRA_GRACES_MAX = 20,
    /* An ended job may yet be answered twice: a session's expiry can cross with its next request. */
    LATE_ANSWERS_PER_JOB = 2,
};

static uint64_t grace_us(const struct vm_job *vm_job)
{
    return vm_job->kernel->relay->traits.grace_ms * US_PER_MS;
}

static uint64_t deadline_us(const struct vm_job *vm_job)
{
    return vm_job->asked_us + vm_job->span_us + vm_job->extra_us + grace_us(vm_job);
}

static void arm(struct vm_job *vm_job)
{
    uint64_t now_us = clock_now_us();
    if (vm_job->kernel->state == KERNEL_READY)
        deadline_arm(vm_job->timer, MAX(deadline_us(vm_job), now_us) - now_us);
}

void vm_job_start_clock(struct vm_job *vm_job, uint64_t span_us)
{
    vm_job->asked_us = clock_now_us();
    vm_job->span_us = span_us;
    vm_job->extra_us = 0;
    arm(vm_job);
}

void vm_job_start_idle_clock(struct vm_job *vm_job)
{
    const struct limits *limits = &vm_job->job->limits;
    uint64_t life_left_us = limits->lifetime_us - MIN(clock_now_us() - vm_job->born_us, limits->lifetime_us);
    vm_job_start_clock(vm_job, vm_job->has_started_process ? life_left_us
                                                           : MIN(limits->idle_timeout_us, life_left_us));
}

struct vm_job *vm_job_session(const struct vm_job *vm_job)
{
    struct vm_job *other;
    LIST_FOREACH (other, &vm_job->kernel->vm_jobs, in_kernel)
        if (other->id == vm_job->session_id && other->job)
            break;
    return other;
}

static bool has_operations(const struct vm_job *session)
{
    const struct vm_job *other;
    LIST_FOREACH (other, &session->kernel->vm_jobs, in_kernel)
        if (other->session_id == session->id)
            return true;
    return false;
}

void vm_jobs_start_clocks(struct kernel *kernel)
{
    struct vm_job *vm_job;
    LIST_FOREACH (vm_job, &kernel->vm_jobs, in_kernel) {
        vm_job->asked_us = vm_job->born_us = clock_now_us();
        arm(vm_job);
    }
}

void vm_jobs_allow_for_transfer(struct kernel *kernel, size_t bytes)
{
    struct vm_job *vm_job;
    LIST_FOREACH (vm_job, &kernel->vm_jobs, in_kernel)
        vm_job->extra_us = MIN(vm_job->extra_us + bytes / BYTES_PER_US, EXTRA_GRACES_MAX * grace_us(vm_job));
}

void vm_job_tell(struct vm_job *vm_job, enum message type, const void *data, size_t size)
{
    link_put(vm_job->kernel->link, vm_job->id, type, data, size);
    vm_jobs_allow_for_transfer(vm_job->kernel, link_queued_bytes(vm_job->kernel->link));
    link_flush(vm_job->kernel->link);
}

/* Returns its job, or NULL. */
static struct job *vm_job_free(struct vm_job *vm_job)
{
    struct kernel *kernel = vm_job->kernel;
    struct job *job = vm_job->job;
    kernel->taken.memory_bytes -= vm_job->capacity.memory_bytes;
    kernel->taken.processes -= vm_job->capacity.processes;
    kernel->late_answers_allowed += LATE_ANSWERS_PER_JOB;
    kernel->used_us = clock_now_us();
    LIST_REMOVE(vm_job, in_kernel);
    event_free(vm_job->timer);
    strings_free(&vm_job->tools);
    tunnel_free(vm_job->tunnel);
    free(vm_job);
    return job;
}

struct job *vm_job_close(struct vm_job *vm_job)
{
    struct kernel *kernel = vm_job->kernel;
    struct vm_job *session = vm_job->is_operation ? vm_job_session(vm_job) : NULL;
    bool ends_kernel = kernel->relay->exclusive && !vm_job->is_operation;
    struct job *job = vm_job_free(vm_job);
    if (session && !session->allowance.asked)
        vm_job_start_idle_clock(session);
    if (ends_kernel)
        kernel_end(kernel, STATUS_OK, "has done its job");
    return job;
}

struct outcome vm_job_outcome(const struct vm_job *vm_job, enum status status)
{
    static const uint32_t limits[STATUS_COUNT] = { [STATUS_TIMEOUT] = 1U << LIMIT_TIMEOUT,
                                                   [STATUS_MEMORY_LIMIT] = 1U << LIMIT_MEMORY,
                                                   [STATUS_OUTPUT_LIMIT] = 1U << LIMIT_OUTPUT };
    bool began = vm_job->kernel->boot_us > 0;
    return (struct outcome){
        .status = (uint8_t)status,
        .truncated = began, /* its files are lost with the kernel */
        .session_ended = vm_job->is_session || vm_job->is_operation,
        .exit_code = OUTCOME_NONE,
        .signal = began ? SIGKILL : OUTCOME_NONE,
        .limits_hit = limits[status],
        .wall_us = began ? clock_now_us() - vm_job->asked_us : 0,
        .peak_memory_bytes = status == STATUS_MEMORY_LIMIT ? vm_job->capacity.memory_bytes : 0,
    };
}

/*
 * A shared kernel may have been broken by any earlier run, so its jobs get an error and no status. Running
 * out of memory is the exception, since only a live job can hold memory.
 */
static bool is_to_blame(const struct vm_job *vm_job, enum status verdict)
{
    const struct kernel *kernel = vm_job->kernel;
    enum message asked = vm_job->allowance.asked;
    bool alone = LIST_FIRST(&kernel->vm_jobs) == vm_job && !LIST_NEXT(vm_job, in_kernel);
    if (verdict == STATUS_OK || kernel->boot_us == 0 || (asked != MSG_RUN && asked != MSG_SNIPPET))
        return false;
    return kernel->relay->exclusive || (alone && verdict == STATUS_MEMORY_LIMIT);
}

void vm_jobs_settle(struct kernel *kernel, enum status verdict, const struct error *err)
{
    struct vm_job *vm_job = LIST_FIRST(&kernel->vm_jobs);
    bool blamed = vm_job && is_to_blame(vm_job, verdict);
    for (struct vm_job *next; vm_job; vm_job = next) {
        next = LIST_NEXT(vm_job, in_kernel);
        bool has_verdict = blamed || vm_job->cancelled;
        struct outcome outcome = vm_job_outcome(vm_job, vm_job->cancelled ? STATUS_CANCELLED : verdict);
        struct job *job = vm_job_free(vm_job);
        if (job && has_verdict)
            job_result(job, &outcome);
        else if (job)
            job_fail(job, err);
    }
}

static void cancel(struct vm_job *vm_job)
{
    if (vm_job->cancelled)
        return;
    vm_job->cancelled = true;
    vm_job->span_us = clock_now_us() - vm_job->asked_us + (vm_job->is_operation ? OPERATION_GRACE_US : 0);
    vm_job_tell(vm_job, MSG_CANCEL, NULL, 0);
    arm(vm_job);
}

void vm_job_abandon(struct vm_job *vm_job)
{
    vm_job->job = NULL;
    cancel(vm_job);
    if (!vm_job->allowance.asked || (vm_job->kernel->relay->exclusive && !vm_job->is_operation))
        vm_job_close(vm_job);
}

/* An operation may be waiting for its session's snippet, and keeps the session in use. Each has a deadline.
 */
static bool is_held_up(const struct vm_job *vm_job)
{
    const struct vm_job *session = vm_job->is_operation ? vm_job_session(vm_job) : NULL;
    if (vm_job->cancelled)
        return false;
    return session ? session->allowance.asked != 0 : !vm_job->allowance.asked && has_operations(vm_job);
}

static void on_deadline(evutil_socket_t fd, short what, void *context)
{
    struct vm_job *vm_job = context;
    struct job *job = vm_job->job;
    struct error err;
    (void)fd, (void)what;
    if (clock_now_us() < deadline_us(vm_job)) {
        arm(vm_job);
    } else if (is_held_up(vm_job)) {
        vm_job_start_clock(vm_job, MAX(vm_job->span_us, US_PER_S));
    } else if (vm_job->allowance.asked) {
        kernel_end(vm_job->kernel, STATUS_TIMEOUT, "stopped answering");
    } else {
        error_set(&err, ERROR_SESSION_ENDED, "the session has ended: it passed its idle_timeout or lifetime");
        vm_job_abandon(vm_job);
        job_fail(job, &err);
    }
}

static void ask(struct vm_job *vm_job, enum message type, const void *data, size_t size)
{
    const struct relay *relay = vm_job->kernel->relay;
    const struct job *job = vm_job->job;
    bool runs = type == MSG_RUN || type == MSG_SNIPPET;
    struct limits limits = runs ? job->request.limits : job->limits;
    uint64_t span_us = runs ? limits.timeout_us : 0;
    /* The agent may have to start an interpreter, and its own clock does not count that. */
    if ((type == MSG_RUN || type == MSG_SESSION) && (job->request.needs_fresh || relay->exclusive) &&
        relay_has_preloads(relay))
        span_us += relay->traits.boot_timeout_ms * US_PER_MS;
    /* Likewise, it may have to start the session's service, and then wait for that to end a command. */
    if (type == MSG_OPERATION) {
        span_us = limits.timeout_us + 2 * OPERATION_WAIT_MAX_US;
        limits.output_bytes = operation_output_bytes(&job->operation, &limits);
    }
    limits.disk_bytes = job->limits.disk_bytes;
    if (type == MSG_OPERATION && operation_is(&job->operation, "changes"))
        limits.disk_bytes = changes_max_bytes(limits.disk_bytes);
    vm_job->allowance = allowance_for(type, &limits);
    vm_job_start_clock(vm_job, span_us);
    vm_job_tell(vm_job, type, data, size);
}

int vm_job_open(struct kernel *kernel, struct job *job, const struct capacity *capacity, struct error *err)
{
    struct vm_job *vm_job = calloc(1, sizeof *vm_job);
    struct event *timer = vm_job ? evtimer_new(kernel->relay->events, on_deadline, vm_job) : NULL;
    if (!timer) {
        free(vm_job);
        return error_no_memory(err);
    }
    *vm_job = (struct vm_job){ .kernel = kernel,
                               .job = job,
                               .id = ++kernel->vm_jobs_made,
                               .is_session = job->is_session,
                               .is_operation = job->session != NULL,
                               .capacity = *capacity,
                               .timer = timer,
                               .born_us = clock_now_us() };
    record_texts(job->request.record, "tool", &vm_job->tools);
    kernel->taken.memory_bytes += capacity->memory_bytes;
    kernel->taken.processes += capacity->processes;
    LIST_INSERT_HEAD(&kernel->vm_jobs, vm_job, in_kernel);
    job->state = vm_job;
    ask(vm_job, job->request.type, job->request.record.data, job->request.record.size);
    return 0;
}

int vm_job_open_operation(struct job *job, struct error *err)
{
    struct vm_job *session = job->session->state;
    if (vm_job_open(session->kernel, job, &(struct capacity){ 0 }, err) < 0)
        return -1;
    ((struct vm_job *)job->state)->session_id = session->id;
    session->has_started_process |= operation_starts_process(&job->operation);
    return 0;
}

/* A kernel that is still booting has run nothing, so there is no output to wait for. */
static void cancel_unstarted(struct vm_job *vm_job)
{
    struct job *job = vm_job->job;
    struct outcome outcome = vm_job_outcome(vm_job, STATUS_CANCELLED);
    vm_job_abandon(vm_job);
    job_result(job, &outcome);
}

void vm_job_deliver(struct vm_job *vm_job, const struct frame *frame)
{
    enum message type = frame->header.type;
    if (type == MSG_SNIPPET) {
        ask(vm_job, type, frame->data, frame->header.size);
    } else if (type == MSG_CANCEL) {
        (vm_job->kernel->state == KERNEL_BOOTING ? cancel_unstarted : cancel)(vm_job);
    } else {
        vm_job->allowance.may_take_input |= type == MSG_STDIN;
        if (type == MSG_TOOL_REPLY && !vm_job->cancelled) {
            vm_job->allowance.in_tool = false;
            vm_job->asked_us += clock_now_us() - vm_job->paused_us;
            arm(vm_job);
        }
        vm_job_tell(vm_job, type, frame->data, frame->header.size);
    }
}
