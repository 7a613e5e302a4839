#include "container/run.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/process.h"
#include "egress/doorway.h"

#include <event2/event.h>
#include <signal.h>
#include <sys/statfs.h>
#include <sys/wait.h>

#define MIB (UINT64_C(1) << 20)
#define UNREAD_MAX_BYTES (2 * MIB) /* more than a SESSION message, which waits for the first snippet */
enum {
    CELLS_TRIED_MAX = 3,
    GIVE_WAY_US = 200,
};

void run_free(struct run *run)
{
    streams_close(&run->streams);
    doorway_free(run->doorway);
    if (run->cell)
        cell_discard(run->cell);
    if (run->timer)
        event_free(run->timer);
    workspace_free(&run->workspace);
    strings_free(&run->globs);
    strings_free(&run->tools);
    free(run);
}

void run_fail(struct run *run, const struct error *err)
{
    struct job *job = run->job;
    run_free(run);
    job_fail(job, err);
}

int run_apply_limits(struct run *run, const struct limits *limits, struct error *err)
{
    uint64_t memory_bytes = run->job->limits.memory_bytes;
    uint64_t host_bytes = run->workspace.host_bytes / MIB * MIB;
    if (host_bytes + 4 * MIB > memory_bytes)
        return error_set(err, ERROR_OPTION, "files count as memory, and these leave none; raise memory");
    return cell_limit(run->cell, memory_bytes - host_bytes, limits->cpus_milli, err);
}

int run_pause(struct run *run, enum run_state state)
{
    run->state = state;
    run->step.paused_us = run->used_us = clock_now_us();
    int paused = cell_pause(run->cell, true);
    if (run->cell->terms.sampled && watch_measure(run) == 0)
        run->paused_cpu_us = run->usage.cpu_us;
    watch_arm(run);
    return paused;
}

void run_begin_step(struct run *run)
{
    struct step *step = &run->step;
    *step = (struct step){ .outcome = { .exit_code = OUTCOME_NONE, .signal = OUTCOME_NONE } };
    run->state = RUN_ACTIVE;
    run->between_steps = false;
    cell_measure(run->cell, run->job->limits.memory_bytes, &run->usage);
    step->before = run->usage;
    step->started_us = clock_now_us();
    step->deadline_us = step->started_us + run->job->request.limits.timeout_us;
    converse_send_request(run);
    streams_start(&run->streams);
    watch_arm(run);
}

static bool holds_much(const struct run *run)
{
    struct statfs scratch;
    return fstatfs(run->workspace.fd, &scratch) < 0 ||
           (scratch.f_blocks - scratch.f_bfree) * (uint64_t)scratch.f_bsize >= MIB;
}

void run_end(struct run *run)
{
    if (run->state == RUN_ENDING)
        return;
    bool measured = watch_measure(run) == 0;
    run->step.ended_us = run->state == RUN_IN_TOOL ? run->step.paused_us : clock_now_us();
    run->state = RUN_ENDING;
    event_del(run->timer);
    /*
     * Waiting for the kernel to tear a process down would take longer than most runs. A guest that is alone
     * and has said that it is done is killed just after its result has gone.
     */
    bool alone = measured && run->usage.tasks <= (run->cell->guest_pid ? 1U : 0U);
    if (run->cell->state == CELL_DEAD || (alone && run->exit_known && !holds_much(run)))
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
    if (must_return && outcome->status == STATUS_ERROR && !step->raised) {
        AUTO_BUFFER struct buffer record = { 0 };
        record_add_text(&record, "type", "SystemExit");
        record_add_text(&record, "message", "the guest exited without returning");
        job_send(run->job, MSG_EXCEPTION, record.data, record.size);
    }
}

static void complete_outcome(struct run *run)
{
    struct step *step = &run->step;
    struct outcome *outcome = &step->outcome;
    uint64_t host_bytes = run->cell->cgroup ? run->workspace.host_bytes : 0;
    streams_finish(&run->streams);
    decide_status(run);
    if (!workspace_collect(&run->workspace, &run->globs, run->cell->state == CELL_DEAD, run->job))
        outcome->truncated = true;
    outcome->wall_us = step->ended_us - step->started_us;
    outcome->cpu_us = run->usage.cpu_us > step->before.cpu_us ? run->usage.cpu_us - step->before.cpu_us : 0;
    outcome->peak_memory_bytes = run->usage.peak_memory_bytes + host_bytes;
}

/* The kernel tends to wake the client on our core, where it would wait for all our clearing up. */
static void give_way(const struct pool *pool)
{
    if (sandbox_is_idle(pool->sandbox) && !pool_is_behind(pool) && !pool->slots)
        usleep(GIVE_WAY_US);
}

static void report_end(struct run *run)
{
    struct pool *pool = run->pool;
    if (run->cell->control && (run->cell->state == CELL_DEAD || !run->cell->guest_pid))
        link_drain(run->cell->control);
    complete_outcome(run);
    run->step.outcome.session_ended = run->job->is_session;
    job_result(run->job, &run->step.outcome);
    give_way(pool);
    run_free(run);
    pool_refill(pool);
}

static void report_snippet(struct run *run)
{
    run->step.ended_us = clock_now_us();
    if (cell_pause(run->cell, true) < 0 || watch_measure(run) < 0 || run->usage.out_of_memory) {
        run_end(run);
        return;
    }
    complete_outcome(run);
    job_result(run->job, &run->step.outcome);
    run->between_steps = true;
    run_pause(run, RUN_IDLE);
    templates_start_wanted(run->pool);
}

static void take_cell(struct run *run);

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    struct run *run = context;
    (void)fd, (void)what;
    if (run->state == RUN_WAITING)
        take_cell(run);
    else if (run->state == RUN_ENDING && run->between_steps)
        session_expire(run, "its interpreter died");
    else if (run->state == RUN_ENDING)
        report_end(run);
    else if (run->state == RUN_RETURNED)
        report_snippet(run);
    else
        watch_tick(run);
}

static void on_overflow(void *context)
{
    struct run *run = context;
    run->step.outcome.truncated = true;
    watch_stop(run, STATUS_OUTPUT_LIMIT, LIMIT_OUTPUT);
}

static int write_files(struct run *run, struct error *err)
{
    const struct request *request = &run->job->request;
    struct record fields = request->record;
    struct field field, file;
    while (record_find(&fields, "file", &field) && pair_split(field.data, field.size, &file))
        if (workspace_write(&run->workspace, file.name, &file, false, err) < 0)
            return -1;
    return request->filename ? workspace_write(&run->workspace, request->filename, &request->code, false, err)
                             : 0;
}

static void on_connection(void *job, int fd)
{
    job_connect(job, fd);
}

static int open_doorway(struct run *run)
{
    if (!run->cell->terms.networked)
        return 0;
    run->doorway = doorway_new(run->pool->events, run->cell->doorway_fd, on_connection, run->job);
    return run->doorway ? 0 : -1;
}

static void on_ready(void *context)
{
    struct run *run = context;
    struct error err;
    run->workspace.fd = run->cell->workspace_fd;
    run->streams =
        (struct streams){ .job = run->job, .cell = run->cell, .overflowed = on_overflow, .context = run };
    run->born_us = clock_now_us();
    if (streams_open(&run->streams) < 0 || open_doorway(run) < 0) {
        error_no_memory(&err);
        run_fail(run, &err);
    } else if (write_files(run, &err) < 0 || run_apply_limits(run, &run->job->limits, &err) < 0) {
        run_fail(run, &err);
    } else if (run->job->is_session) {
        session_open(run);
    } else {
        run_begin_step(run);
    }
}

static void on_exited(void *context, const struct note *note)
{
    struct run *run = context;
    struct outcome *outcome = &run->step.outcome;
    run->cell->guest_pid = 0;
    if (run->cell->control)
        link_drain(run->cell->control);
    if (!run->exit_known && WIFEXITED(note->wait_status))
        outcome->exit_code = WEXITSTATUS(note->wait_status);
    else if (!run->exit_known)
        outcome->signal = WTERMSIG(note->wait_status);
    run->exit_known = true;
    if (run->cell->terms.sampled)
        census_note_exit(&run->cell->census, note->cpu_us);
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

/* Until its guest has the job, a run loses nothing by taking another cell. */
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
    static const struct cell_handlers handlers = { on_ready,  on_failed, converse_admit, converse_frame,
                                                   on_exited, on_dead,   on_refused_call };
    struct error err;
    run->cells_tried++;
    if (!(run->cell = pool_take(run->pool, run->job, &err))) {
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
    record_texts(job->request.record, "collect", &run->globs);
    record_texts(job->request.record, "tool", &run->tools);
    if (!run->timer || run->globs.failed || run->tools.failed)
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
    if (run->state == RUN_WAITING) {
        run_free(run);
        job_result(job, &unstarted);
    } else if (run->state != RUN_ENDING) {
        watch_stop(run, STATUS_CANCELLED, LIMIT_COUNT);
        run_end(run);
    }
}

static void begin_snippet(struct run *run)
{
    struct error err;
    /* What a guest has not read waits in our memory, which none of its limits covers. */
    if (run->cell->control && link_queued_bytes(run->cell->control) > UNREAD_MAX_BYTES) {
        session_expire(run, "its interpreter has stopped reading snippets");
    } else if (run_apply_limits(run, &run->job->request.limits, &err) < 0) {
        job_refuse(run->job, &err);
    } else if (cell_pause(run->cell, false) < 0) {
        error_errno(&err, ERROR_SANDBOX, "cannot resume the session");
        run_fail(run, &err);
    } else {
        templates_note_snippet(run->pool, run->job);
        run_begin_step(run);
    }
}

void run_deliver(struct run *run, const struct frame *frame)
{
    uint32_t type = frame->header.type;
    bool needs_idle = type >= MSG_SNIPPET && type <= MSG_LIST_FILES;
    if (needs_idle && run->state != RUN_IDLE)
        session_expire(run, "its interpreter died");
    else if (type == MSG_SNIPPET)
        begin_snippet(run);
    else if (needs_idle)
        session_serve(run, frame);
    else if (type == MSG_CANCEL)
        cancel(run);
    else if (type == MSG_TOOL_REPLY && run->state == RUN_IN_TOOL)
        converse_tool_reply(run, frame);
    else if (type == MSG_STDIN && run->state != RUN_WAITING)
        streams_add_input(&run->streams, frame);
    else if (type == MSG_INTERRUPT && (run->state == RUN_ACTIVE || run->state == RUN_IN_TOOL))
        cell_interrupt(run->cell);
}
