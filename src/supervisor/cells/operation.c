#include "base/clock.h"
#include "base/watch.h"
#include "supervisor/cells/run.h"
#include "untrusted/guest_frames.h"

#include <event2/event.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/param.h>

enum {
    OPERATIONS_MAX = 256,
    FILES_MAX = 100000,
    UNREAD_SLACK_BYTES = 64 * 1024, /* for headers, and CANCEL messages */
};

static bool is_exec(const struct operation *operation)
{
    return operation->job && operation_is(&operation->job->operation, "exec");
}

static void operation_free(struct operation *operation)
{
    struct run *run = operation->run;
    TAILQ_REMOVE(&run->service.operations, operation, in_service);
    run->service.operation_count--;
    run->service.request_bytes -= operation->request_bytes;
    run->used_us = clock_now_us();
    event_free(operation->timer);
    free(operation);
}

static void add_usage(struct operation *operation)
{
    const struct usage *now = &operation->run->usage, *before = &operation->before;
    struct outcome *outcome = &operation->outcome;
    if (!operation->is_sent)
        return;
    outcome->wall_us = clock_now_us() - operation->started_us;
    outcome->cpu_us = now->cpu_us - MIN(now->cpu_us, before->cpu_us);
    outcome->peak_memory_bytes = now->peak_memory_bytes;
    outcome->held_memory_bytes = operation->run->job->holding.memory_bytes;
    outcome->held_processes = operation->run->job->holding.processes;
    outcome->limits_hit |= now->forks_refused > before->forks_refused ? 1U << LIMIT_PROCESSES : 0;
    outcome->limits_hit |= now->memory_kills > before->memory_kills ? 1U << LIMIT_MEMORY : 0;
    outcome->limits_hit |= operation->run->disk.is_full ? 1U << LIMIT_DISK : 0;
}

/* Frees it. Only a command has a result for a limit; for the others that is an error. */
static void answer(struct operation *operation, int error_number)
{
    struct job *job = operation->job;
    uint8_t status = operation->outcome.status;
    struct error err;
    if (!is_exec(operation) && !operation->outcome.session_ended && status != STATUS_OK &&
        status != STATUS_CANCELLED)
        error_number = status == STATUS_TIMEOUT ? ETIMEDOUT : status == STATUS_OUTPUT_LIMIT ? EOVERFLOW : EIO;
    add_usage(operation);
    if (job && error_number) {
        operation_error(&job->operation, job->request.record, error_number, &err);
        job_fail(job, &err);
    } else if (job) {
        job_result(job, &operation->outcome);
    }
    operation_free(operation);
}

void operations_end(struct run *run, const struct outcome *outcome, const struct error *err)
{
    for (struct operation *each = TAILQ_FIRST(&run->service.operations), *next; each; each = next) {
        next = TAILQ_NEXT(each, in_service);
        if (err && each->job) {
            job_fail(each->job, err);
            each->job = NULL;
        }
        each->outcome.status = each->is_stopping ? each->outcome.status : outcome->status;
        each->outcome.limits_hit |= outcome->limits_hit;
        each->outcome.session_ended = outcome->session_ended;
        each->outcome.signal = each->is_sent ? SIGKILL : OUTCOME_NONE;
        answer(each, 0);
    }
}

/* For one that has been sent. Its answer follows the service's. */
static void stop(struct operation *operation, enum status status, enum limit limit)
{
    struct run *run = operation->run;
    if (operation->is_stopping)
        return;
    operation->is_stopping = true;
    operation->outcome.status = (uint8_t)status;
    operation->outcome.limits_hit |= limit == LIMIT_COUNT ? 0 : 1U << limit;
    link_put(run->service.link, operation->id, MSG_CANCEL, NULL, 0);
    link_flush(run->service.link);
    deadline_arm(operation->timer, OPERATION_GRACE_US);
}

static void stop_or_drop(struct operation *operation, enum status status, enum limit limit)
{
    struct run *run = operation->run;
    if (operation->is_sent) {
        stop(operation, status, limit);
        return;
    }
    operation->outcome.status = (uint8_t)status;
    answer(operation, 0);
    session_settle(run);
}

void operation_cancel(struct operation *operation)
{
    stop_or_drop(operation, STATUS_CANCELLED, LIMIT_COUNT);
}

void operation_abandon(struct operation *operation)
{
    operation->job = NULL;
    operation_cancel(operation);
}

static void on_deadline(evutil_socket_t fd, short what, void *context)
{
    struct operation *operation = context;
    (void)fd, (void)what;
    if (operation->is_stopping)
        run_kill(operation->run, STATUS_TIMEOUT, LIMIT_COUNT);
    else if (!operation->is_sent && !operation->run->between_steps && !operation->run->service.link)
        deadline_arm(operation->timer, OPERATION_WAIT_MAX_US); /* a snippet keeps the service from starting */
    else
        stop_or_drop(operation, STATUS_TIMEOUT, LIMIT_TIMEOUT);
}

void operations_check_cpu(struct run *run)
{
    struct operation *each;
    TAILQ_FOREACH (each, &run->service.operations, in_service)
        if (each->is_sent && each->job && each->job->limits.cpu_time_us &&
            run->usage.cpu_us > each->before.cpu_us + each->job->limits.cpu_time_us)
            stop(each, STATUS_CPU_LIMIT, LIMIT_CPU_TIME);
}

/* The service gets the client's record, and as plain numbers what that may give with a unit. */
void operation_send(struct operation *operation)
{
    struct run *run = operation->run;
    const struct job *job = operation->job;
    AUTO_BUFFER struct buffer record = { 0 };
    buffer_add(&record, job->request.record.data, job->request.record.size);
    record_add_number(&record, "wait_us", job->operation.wait_us);
    record_add_number(&record, "output_bytes", job->limits.output_bytes);
    record_add_number(&record, "file_bytes", job->limits.disk_bytes);
    if (record.failed || (is_exec(operation) && cell_measure(run->cell, &run->usage) < 0)) {
        run_abort(run, "pass a request on to the guest");
        return;
    }
    operation->is_sent = true;
    operation->request_bytes = record.size;
    run->service.request_bytes += record.size;
    operation->before = run->usage;
    operation->started_us = clock_now_us();
    deadline_arm(operation->timer, job->limits.timeout_us);
    link_put(run->service.link, operation->id, MSG_OPERATION, record.data, record.size);
    link_flush(run->service.link);
}

static struct operation *operation_new(struct run *run, struct job *job)
{
    struct operation *operation = calloc(1, sizeof *operation);
    struct event *timer = operation ? evtimer_new(run->pool->events, on_deadline, operation) : NULL;
    bool is_start = operation_starts_process(&job->operation);
    if (!timer) {
        free(operation);
        return NULL;
    }
    *operation = (struct operation){
        .run = run,
        .job = job,
        .id = ++run->service.operations_made,
        .timer = timer,
        .outcome = { .exit_code = OUTCOME_NONE, .signal = OUTCOME_NONE },
        .output_left = operation_output_bytes(&job->operation, &job->limits),
        .file_bytes_left = job->limits.disk_bytes,
        .files_left = operation_is(&job->operation, "list_files")
                          ? FILES_MAX
                          : operation_is(&job->operation, "read_file"),
        .is_start = is_start,
    };
    TAILQ_INSERT_TAIL(&run->service.operations, operation, in_service);
    run->service.operation_count++;
    deadline_arm(timer, OPERATION_WAIT_MAX_US); /* for the service to start */
    return operation;
}

static int check_possible(struct run *run, struct error *err)
{
    if (run->state == RUN_ENDED)
        return session_say_ended(run, err);
    if (service_obstacle(run))
        return error_set(err, ERROR_OPTION, "%s", service_obstacle(run));
    if (run->service.operation_count == OPERATIONS_MAX)
        return error_set(err, ERROR_OPTION, "the session has %d requests under way", OPERATIONS_MAX);
    return run->state == RUN_IDLE ? run_apply_limits(run, &run->job->limits, err) : 0;
}

void operation_start(struct run *run, struct job *job)
{
    struct error err;
    if (run->state == RUN_WAITING) {
        error_set(&err, ERROR_OPTION, "the session has not started yet, or is being rolled back");
        job_fail(job, &err);
        return;
    }
    run->history.is_current = false;
    run->history.is_disturbed = true;
    run->used_us = clock_now_us();
    if (operation_answer_directly(run, job))
        return;
    if (check_possible(run, &err) < 0 || (!(job->state = operation_new(run, job)) && error_no_memory(&err))) {
        job_fail(job, &err);
        return;
    }
    /* The request goes first, so that the service finds it as soon as it is resumed. */
    service_advance(run);
    session_settle(run);
}

static bool spend(struct operation *operation, uint64_t *left, uint64_t amount)
{
    if (amount <= *left) {
        *left -= amount;
        return true;
    }
    *left = 0;
    operation->outcome.truncated = true;
    stop(operation, STATUS_OUTPUT_LIMIT, LIMIT_OUTPUT);
    return false;
}

enum admission operation_admit(struct operation *operation, const struct frame_header *header)
{
    uint32_t name_bytes = MIN(header->size, GUEST_PATH_MAX_BYTES + 1);
    bool fits = true;
    if (header->type == MSG_VALUE)
        fits = !operation->has_value && !is_exec(operation) &&
               spend(operation, &operation->output_left, header->size);
    else if (header->type == MSG_FILE)
        fits = spend(operation, &operation->files_left, 1) &&
               spend(operation, &operation->file_bytes_left, header->size - name_bytes);
    operation->has_value |= header->type == MSG_VALUE;
    return fits ? ADMIT_KEEP : ADMIT_SKIP;
}

static void decide_status(struct operation *operation, const struct service_done *done)
{
    struct outcome *outcome = &operation->outcome;
    outcome->exit_code = done->signal ? OUTCOME_NONE : done->exit_code;
    outcome->signal = done->signal ? done->signal : OUTCOME_NONE;
    if (!operation->is_stopping)
        outcome->status = done->signal ? STATUS_CRASHED : done->exit_code ? STATUS_ERROR : STATUS_OK;
}

/* Returns false if the session is ending, which then answers every operation. */
static bool finish_command(struct operation *operation, const struct service_done *done)
{
    struct run *run = operation->run;
    if (session_check(run) < 0)
        return false;
    decide_status(operation, done);
    /* While a snippet runs, the files go with its result. */
    if (run->between_steps && !session_collect(run, operation->job))
        operation->outcome.truncated = true;
    return true;
}

static void finish(struct operation *operation, const struct frame *frame)
{
    struct run *run = operation->run;
    struct service_done done;
    memcpy(&done, frame->data, sizeof done);
    /* If it answers what it has not read, requests would pile up in our memory, which no limit covers. */
    if (link_queued_bytes(run->service.link) + operation->request_bytes >
        run->service.request_bytes + UNREAD_SLACK_BYTES)
        run_end(run);
    if (run->state == RUN_ENDING ||
        (is_exec(operation) && !done.error_number && !finish_command(operation, &done)))
        return;
    run->service.background_count += operation->is_start && !done.error_number;
    answer(operation, operation->is_stopping ? 0 : done.error_number);
    session_settle(run);
}

void operation_take(struct operation *operation, const struct frame *frame)
{
    uint32_t type = frame->header.type;
    size_t size = frame->header.size;
    if (type == MSG_SERVICE_DONE) {
        finish(operation, frame);
        return;
    }
    if (type == MSG_STDOUT || type == MSG_STDERR) {
        size = MIN(size, operation->output_left);
        spend(operation, &operation->output_left, frame->header.size);
    }
    if (operation->job && size > 0)
        job_send(operation->job, type, frame->data, size);
}
