#include "supervisor/cells/run.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/process.h"
#include "environment/proxy_port.h"
#include "supervisor/cells/input_file.h"

#include <event2/event.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/wait.h>

#define MIB (UINT64_C(1) << 20)
#define UNREAD_MAX_BYTES (2 * MIB) /* more than a SESSION message, which waits for the first snippet */
enum {
    CELLS_TRIED_MAX = 3,
    YIELD_US = 200,
};

static void leave_cell(struct run *run)
{
    service_close(&run->service);
    streams_close(&run->streams);
    proxy_port_free(run->proxy_port);
    run->proxy_port = NULL;
    if (run->cell)
        cell_discard(run->cell);
    run->cell = NULL;
    workspace_free(&run->workspace);
}

void run_free(struct run *run)
{
    operations_end(run, &(struct outcome){ .status = STATUS_CANCELLED, .session_ended = true }, NULL);
    leave_cell(run);
    transfer_end(run, &(struct error){ 0 });
    saved_state_release(&run->history.base);
    if (run->timer)
        event_free(run->timer);
    strings_free(&run->globs);
    strings_free(&run->tools);
    free(run);
}

void run_fail(struct run *run, const struct error *err)
{
    struct job *job = run->job;
    const struct error kept = *err; /* it may be the run's own */
    operations_end(run, &(struct outcome){ 0 }, &kept);
    run_free(run);
    job_fail(job, &kept);
}

int run_apply_limits(struct run *run, const struct limits *limits, struct error *err)
{
    uint64_t memory_bytes = run->job->limits.memory_bytes;
    uint64_t host_bytes = run->workspace.host_bytes / MIB * MIB;
    uint64_t own_bytes = run->history.own_max_bytes ? run->history.own_max_bytes : memory_bytes;
    if (host_bytes + 4 * MIB > MIN(own_bytes, memory_bytes))
        return error_set(err, ERROR_OPTION, "files count as memory, and these leave none; raise memory");
    if (cell_show_limits(run->cell, memory_bytes, limits->cpus_milli, err) < 0)
        return -1;
    return cell_limit(run->cell, own_bytes - host_bytes, limits->cpus_milli, err);
}

void run_abort(struct run *run, const char *what)
{
    if (run->fault.kind == ERROR_NONE)
        error_errno(&run->fault, ERROR_SANDBOX, "cannot %s, so it was stopped", what);
    run_end(run);
}

int run_suspend(struct run *run)
{
    run->is_awake = false;
    if (cell_pause(run->cell, true) < 0 || (run->pool->limiter->samples && run_measure(run) < 0)) {
        run_abort(run, "pause the guest");
        return -1;
    }
    run->paused_cpu_us = run->usage.cpu_us;
    run_arm_timer(run);
    return 0;
}

int run_pause(struct run *run, enum run_state state)
{
    run->state = state;
    run->step.paused_us = run->used_us = clock_now_us();
    run->share = (struct share){ run->used_us, run->usage.cpu_us };
    if (!service_is_busy(&run->service))
        return run_suspend(run);
    run->is_awake = false;
    service_advance(run);
    session_settle(run);
    return run->state == state ? 0 : -1;
}

void run_begin_step(struct run *run)
{
    struct error err;
    struct step *step = &run->step;
    *step = (struct step){ .outcome = { .exit_code = OUTCOME_NONE, .signal = OUTCOME_NONE } };
    run->state = RUN_ACTIVE;
    run->between_steps = run->is_awake = false;
    if (cell_measure(run->cell, &run->usage) < 0) {
        error_errno(&err, ERROR_SANDBOX, "cannot measure the guest, so it was stopped");
        run_fail(run, &err);
        return;
    }
    step->before = run->usage;
    step->started_us = clock_now_us();
    if (run->transfer.kind != TRANSFER_NONE) {
        step->deadline_us = step->started_us + transfer_timeout_us(run);
        run_arm_timer(run);
        run->history.is_disturbed = service_is_busy(&run->service);
        transfer_advance(run);
        return;
    }
    step->deadline_us = step->started_us + run->job->request.limits.timeout_us;
    if (run_send_request(run, &err) < 0) {
        run_fail(run, &err);
        return;
    }
    streams_start(&run->streams);
    run_arm_timer(run);
}

void run_end(struct run *run)
{
    if (run->state >= RUN_ENDING)
        return;
    bool measured = run_measure_last(run) == 0;
    run->step.ended_us = run->state == RUN_IN_TOOL ? run->step.paused_us : clock_now_us();
    run->state = RUN_ENDING;
    event_del(run->timer);
    /*
     * Waiting for the kernel to tear a process down would take longer than most runs. A guest that is alone
     * and has said that it is done is killed just after its result has gone.
     */
    bool alone = measured && run->usage.tasks <= (run->cell->guest_pid ? 1U : 0U);
    if (run->cell->state == CELL_DEAD || (alone && run->exit_known && run->disk.bytes < MIB))
        event_active(run->timer, 0, 0);
    else
        cell_kill(run->cell);
}

static void decide_status(struct run *run)
{
    struct step *step = &run->step;
    struct outcome *outcome = &step->outcome;
    bool must_return = run->job->is_session || run->job->request.is_call;
    if (run->state == RUN_ENDING && !run->exit_known)
        outcome->signal = SIGKILL;
    if (step->has_verdict)
        return;
    if (outcome->signal != OUTCOME_NONE)
        outcome->status = STATUS_CRASHED;
    else
        outcome->status = (must_return ? step->returned : outcome->exit_code == 0) ? STATUS_OK : STATUS_ERROR;
    if (must_return && outcome->status == STATUS_ERROR && !step->raised &&
        run->transfer.kind == TRANSFER_NONE) {
        AUTO_BUFFER struct buffer record = { 0 };
        record_add_text(&record, "type", "SystemExit");
        record_add_text(&record, "message", "the guest exited without returning");
        job_send(run->job, MSG_EXCEPTION, record.data, record.size);
    }
}

/* Returns false if a rollback has taken over, which may have freed the run. */
static bool complete_outcome(struct run *run)
{
    struct step *step = &run->step;
    struct outcome *outcome = &step->outcome;
    uint64_t host_bytes = run->pool->limiter->samples ? 0 : run->workspace.host_bytes;
    if (run->transfer.kind == TRANSFER_NONE)
        streams_finish(&run->streams);
    decide_status(run);
    outcome->wall_us = step->ended_us - step->started_us;
    outcome->cpu_us = run->usage.cpu_us > step->before.cpu_us ? run->usage.cpu_us - step->before.cpu_us : 0;
    outcome->cpu_us += run->history.cpu_us;
    outcome->peak_memory_bytes = run->usage.peak_memory_bytes + host_bytes;
    if (run->job->is_session && rollback_takes_over(run))
        return false;
    if (!workspace_collect(&run->workspace, &run->globs, run->cell->state == CELL_DEAD))
        outcome->truncated = true;
    return true;
}

/* The kernel tends to wake the client on our core, where it would wait until we have cleared up the cell. */
static void yield_to_client(const struct pool *pool)
{
    if (sandbox_is_idle(pool->sandbox) && !pool_is_behind(pool) && pool->driver->has_cheap_cells)
        usleep(YIELD_US);
}

static void report_end(struct run *run)
{
    struct pool *pool = run->pool;
    if (run->cell->control && (run->cell->state == CELL_DEAD || !run->cell->guest_pid))
        link_drain(run->cell->control);
    if (!complete_outcome(run))
        return;
    run->step.outcome.session_ended = run->job->is_session;
    bool stays = run->job->is_session && session_end(run);
    run->step.outcome.keeps_files = stays;
    job_result(run->job, &run->step.outcome);
    yield_to_client(pool);
    if (stays)
        run_arm_timer(run);
    else
        run_free(run);
    pool_refill(pool);
}

void run_answer(struct run *run, const struct outcome *outcome, const struct error *err)
{
    if (err)
        job_refuse(run->job, err);
    else
        job_result(run->job, outcome);
    run->history.can_undo = false;
    run->history.cpu_us = 0;
    run->history.undone = (struct outcome){ 0 };
    run->used_us = clock_now_us();
    if (run->state == RUN_IDLE) /* the guest was not needed */
        return;
    run->between_steps = true;
    run->step = (struct step){ .outcome = { .exit_code = OUTCOME_NONE, .signal = OUTCOME_NONE } };
    run_pause(run, RUN_IDLE);
}

static void report_snippet(struct run *run)
{
    run->step.ended_us = clock_now_us();
    if (!service_is_busy(&run->service) && cell_pause(run->cell, true) < 0)
        run_abort(run, "pause the guest");
    if (session_check(run) < 0 || !complete_outcome(run))
        return;
    run_answer(run, &run->step.outcome, NULL);
    templates_start_wanted(run->pool);
}

/* A snippet that waits in the queue is refused when its turn comes. */
static void end_between_steps(struct run *run)
{
    if (!session_end(run))
        session_expire(run, "its interpreter died");
}

static void take_cell(struct run *run);

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    struct run *run = context;
    (void)fd, (void)what;
    if (run->state == RUN_WAITING)
        take_cell(run);
    else if (run->state == RUN_ENDING && run->fault.kind != ERROR_NONE)
        run_fail(run, &run->fault);
    else if (run->state == RUN_ENDING && run->between_steps)
        end_between_steps(run);
    else if (run->state == RUN_ENDING)
        report_end(run);
    else if (run->state == RUN_RETURNED && run->transfer.kind != TRANSFER_NONE)
        rollback_after_transfer(run);
    else if (run->state == RUN_RETURNED)
        report_snippet(run);
    else
        run_tick(run);
}

static void on_overflow(void *context)
{
    struct run *run = context;
    run->step.outcome.truncated = true;
    run_stop(run, STATUS_OUTPUT_LIMIT, LIMIT_OUTPUT);
}

/* A plain folder refuses nothing. The figure only grows as files are replaced, so it is checked before a
 * refusal. */
static bool reserve_space(struct run *run, size_t size)
{
    uint64_t disk_bytes = run->job->limits.disk_bytes;
    if (run->disk.bytes + size > disk_bytes) {
        struct disk_use measured = cell_measure_disk(run->cell, true);
        run->disk.bytes = measured.is_partial ? run->disk.bytes : measured.bytes;
    }
    if (run->disk.bytes + size > disk_bytes)
        return false;
    run->disk.bytes += size;
    return true;
}

int run_write_file(struct run *run, const char *path, const struct field *content, bool replace,
                   struct error *err)
{
    if (run->workspace.is_plain_folder && !reserve_space(run, content->size))
        return workspace_refuse_too_large(path, err);
    cell_act_as_guest(run->cell, true);
    int result = workspace_write(&run->workspace, path, content, replace, err);
    cell_act_as_guest(run->cell, false);
    return result;
}

static int write_files(struct run *run, struct error *err)
{
    struct request *request = &run->job->request;
    struct record fields = request->record;
    struct field field, file;
    if (request->filename && layers_count(&run->workspace.layers) > 0)
        request_avoid_main(request, run->workspace.fd);
    while (record_find(&fields, "file", &field) && pair_split(field.data, field.size, &file))
        if (run_write_file(run, file.name, &file, request->checkpoint != NULL, err) < 0)
            return -1;
    return request->filename ? run_write_file(run, request->filename, &request->code, false, err) : 0;
}

static void on_connection(void *job, int fd)
{
    job_connect(job, fd);
}

static int open_proxy_port(struct run *run)
{
    if (!run->cell->config.networked)
        return 0;
    run->proxy_port = proxy_port_new(run->pool->events, run->cell->proxy_port_fd, on_connection, run->job);
    return run->proxy_port ? 0 : -1;
}

void run_furnish(struct run *run)
{
    struct error err;
    run->state = RUN_WAITING;
    if (write_files(run, &err) < 0 || run_apply_limits(run, &run->job->limits, &err) < 0 ||
        input_file_give(run->cell, &run->job->request, &err) < 0)
        run_fail(run, &err);
    else if (run->job->is_session)
        session_open(run);
    else
        run_begin_step(run);
}

static void on_ready(void *context)
{
    struct run *run = context;
    struct error err;
    const struct job *job = run->job;
    run->workspace =
        (struct workspace){ run->cell->workspace_fd, job->client,     job->id,
                            job->limits.disk_bytes,  job->is_session, !run->pool->driver->root_layer };
    run->workspace.layers = (struct layers){ run->cell->layers_fd, &run->pool->environment.overlays,
                                             run->pool->options->workdir };
    run->streams =
        (struct streams){ .job = run->job, .cell = run->cell, .overflowed = on_overflow, .context = run };
    run->born_us = run->born_us ? run->born_us : clock_now_us();
    if (streams_open(&run->streams) < 0 || open_proxy_port(run) < 0) {
        error_no_memory(&err);
        run_fail(run, &err);
    } else if (run->transfer.kind == TRANSFER_RESTORE) {
        run->cell->limits->is_session = true;
        run_resume(run);
    } else {
        run_furnish(run);
    }
}

static void on_exited(void *context, const struct packet *packet)
{
    struct run *run = context;
    struct outcome *outcome = &run->step.outcome;
    run->cell->guest_pid = 0;
    if (run->state == RUN_ENDED)
        return;
    if (run->cell->control)
        link_drain(run->cell->control);
    if (!run->exit_known && WIFEXITED(packet->wait_status))
        outcome->exit_code = WEXITSTATUS(packet->wait_status);
    else if (!run->exit_known)
        outcome->signal = WTERMSIG(packet->wait_status);
    run->exit_known = true;
    if (run->pool->limiter->ops->guest_exited)
        run->pool->limiter->ops->guest_exited(run->cell->limits, packet->cpu_us);
    run_end(run);
}

static void on_dead(void *context)
{
    event_active(((struct run *)context)->timer, 0, 0);
}

static void on_refused_call(void *context, const char *name)
{
    struct run *run = context;
    if (run->state == RUN_ACTIVE)
        job_deny(run->job, "syscall", name);
}

/* If its guest does not have the job yet, a run can safely take another cell. */
static void on_failed(void *context, const struct error *err)
{
    struct run *run = context;
    run->cell = NULL;
    if (run->state == RUN_WAITING && err->kind == ERROR_SANDBOX && run->cells_tried < CELLS_TRIED_MAX)
        event_active(run->timer, 0, 0);
    else
        run_fail(run, err);
}

static void take_cell(struct run *run)
{
    static const struct cell_handlers handlers = { on_ready,  on_failed, run_admit,      run_frame,
                                                   on_exited, on_dead,   on_refused_call };
    struct error err;
    run->cells_tried++;
    if (!(run->cell = pool_take(run->pool, run->job, run->transfer.kind == TRANSFER_RESTORE, &err))) {
        run_fail(run, &err);
        return;
    }
    run->cell->handlers = &handlers;
    run->cell->user = run;
    if (run->cell->state == CELL_READY)
        on_ready(run);
    else
        pool_refill(run->pool);
}

void run_change_cell(struct run *run)
{
    struct error err;
    error_set(&err, ERROR_OPTION, "the session was rolled back meanwhile");
    operations_end(run, &(struct outcome){ 0 }, &err);
    leave_cell(run);
    event_del(run->timer);
    job_hold(run->job, (struct holding){ MIN(CELL_LEAST_BYTES, run->job->holding.memory_bytes), 0 });
    run->state = RUN_WAITING;
    run->fault = (struct error){ 0 };
    run->cells_tried = 0;
    run->exit_known = run->is_awake = run->between_steps = false;
    take_cell(run);
}

void run_start(struct pool *pool, struct job *job)
{
    struct error err;
    struct run *run = calloc(1, sizeof *run);
    error_no_memory(&err);
    if (!run) {
        job_fail(job, &err);
        return;
    }
    *run = (struct run){ .pool = pool, .job = job, .timer = evtimer_new(pool->events, on_timer, run) };
    job->state = run;
    run->transfer.part_fd = -1;
    TAILQ_INIT(&run->service.operations);
    record_texts(job->request.record, "collect", &run->globs);
    record_texts(job->request.record, "tool", &run->tools);
    bool is_refused = job->request.is_command && service_obstacle(run);
    if (is_refused)
        error_set(&err, ERROR_OPTION, "%s", service_obstacle(run));
    if (is_refused || !run->timer || run->globs.failed || run->tools.failed ||
        (job->request.checkpoint && rollback_prepare_session(run, &err) < 0))
        run_fail(run, &err);
    else
        take_cell(run);
}

static void cancel(struct run *run)
{
    struct job *job = run->job;
    const struct outcome unstarted = { .status = STATUS_CANCELLED,
                                       .session_ended = job->is_session,
                                       .exit_code = OUTCOME_NONE,
                                       .signal = OUTCOME_NONE };
    run->is_cancelled = true;
    if (run->state == RUN_WAITING) {
        run_free(run);
        job_result(job, &unstarted);
    } else if (run->state != RUN_ENDING) {
        run_stop(run, STATUS_CANCELLED, LIMIT_COUNT);
        run_end(run);
    }
}

void run_resume(struct run *run)
{
    struct error err;
    const bool is_new_cell = run->state == RUN_WAITING;
    if (run_apply_limits(run, &run->job->request.limits, &err) < 0) {
        transfer_end(run, &(struct error){ 0 });
        is_new_cell ? run_fail(run, &err) : run_answer(run, NULL, &err);
    } else if (!is_new_cell && cell_pause(run->cell, false) < 0) {
        error_errno(&err, ERROR_SANDBOX, "cannot resume the session");
        run_fail(run, &err);
    } else {
        run_begin_step(run);
    }
}

static void begin_snippet(struct run *run)
{
    struct error err;
    if (run->job->request.checkpoint) {
        rollback_begin(run);
    } else if (run->state == RUN_ENDED) {
        session_say_ended(run, &err);
        job_refuse(run->job, &err);
    } else if (run->state == RUN_ENDING) {
        /* It died just now. The snippet gets the result, as if it had been running. */
        run->between_steps = false;
        run->step.started_us = run->step.ended_us;
        run->step.before = run->usage;
    } else if (run->cell->control && link_queued_bytes(run->cell->control) > UNREAD_MAX_BYTES) {
        /* What a guest has not read waits in our memory, which none of its limits covers. */
        session_expire(run, "its interpreter has stopped reading snippets");
    } else {
        templates_note_snippet(run->pool, run->job);
        rollback_begin_snippet(run);
    }
}

void run_deliver(struct run *run, const struct frame *frame)
{
    uint32_t type = frame->header.type;
    if (type == MSG_SNIPPET)
        begin_snippet(run);
    else if (type == MSG_CANCEL)
        cancel(run);
    else if (type == MSG_TOOL_REPLY && run->state == RUN_IN_TOOL)
        run_tool_reply(run, frame);
    else if (type == MSG_STDIN && run->state != RUN_WAITING)
        streams_add_input(&run->streams, frame);
    else if (type == MSG_INTERRUPT && run->transfer.kind != TRANSFER_NONE)
        run->history.is_interrupt_due = run->transfer.kind == TRANSFER_SAVE;
    else if (type == MSG_INTERRUPT && (run->state == RUN_ACTIVE || run->state == RUN_IN_TOOL))
        cell_interrupt(run->cell);
}
