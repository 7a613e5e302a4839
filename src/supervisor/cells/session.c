#include "base/clock.h"
#include "supervisor/cells/run.h"

#include <sys/param.h>

void session_expire(struct run *run, const char *why)
{
    struct error err;
    error_set(&err, ERROR_SESSION_ENDED, "the session has ended: %s", why);
    run_fail(run, &err);
}

void session_open(struct run *run)
{
    struct error err;
    run->between_steps = true;
    run->cell->limits->is_session = true;
    run->step.outcome = (struct outcome){ .exit_code = OUTCOME_NONE, .signal = OUTCOME_NONE };
    if (cell_measure(run->cell, &run->usage) < 0)
        error_errno(&run->fault, ERROR_SANDBOX, "cannot measure the session");
    if (run->fault.kind != ERROR_NONE || run_check_totals(run) < 0) {
        run_fail(run, &run->fault);
        return;
    }
    if (run_pause(run, RUN_IDLE) < 0)
        return;
    if (run_send_request(run, &err) < 0) {
        run_fail(run, &err);
        return;
    }
    job_done(run->job);
    run->refilled = true;
    pool_refill(run->pool);
    run_arm_timer(run);
}

void session_send_files_to(struct run *run, const struct job *job)
{
    run->workspace.client = job->client;
    run->workspace.job = job->id;
}

bool session_collect(struct run *run, const struct job *job)
{
    session_send_files_to(run, job);
    bool is_complete = workspace_collect(&run->workspace, &run->globs, false);
    session_send_files_to(run, run->job);
    return is_complete;
}

int session_check(struct run *run)
{
    if (run->state < RUN_ENDING && (run_measure_last(run) < 0 || run->usage.out_of_memory ||
                                    run->disk.is_over || run_check_totals(run) < 0))
        run_end(run);
    return run->state < RUN_ENDING ? 0 : -1;
}

static void wake(struct run *run)
{
    run->is_awake = true;
    if (run->between_steps && run_apply_limits(run, &run->job->limits, &run->fault) < 0)
        run_end(run);
    else if (!run->share.throttled && cell_pause(run->cell, false) < 0)
        run_abort(run, "resume the guest");
    else
        run_arm_timer(run);
}

void session_settle(struct run *run)
{
    bool is_busy = service_is_busy(&run->service);
    if ((run->state != RUN_IDLE && run->state != RUN_IN_TOOL) || is_busy == run->is_awake)
        return;
    if (is_busy)
        wake(run);
    else if (session_check(run) == 0 && run_check_share(run) == 0) /* it may have met no tick while awake */
        run_suspend(run);
}

void session_note_process_ended(struct run *run)
{
    if (run->service.background_count == 0)
        return;
    run->service.background_count--;
    run->used_us = clock_now_us();
    session_settle(run);
}

int session_say_ended(const struct run *run, struct error *err)
{
    return error_set(err, ERROR_ONLY_FILES_LEFT,
                     "the session has ended with the status %s; its working folder can still be read",
                     status_name(run->step.outcome.status));
}

/* Only if it met a limit, and not one that keeping the files would go on breaking. */
static bool can_keep_files(const struct run *run)
{
    const uint32_t final = 1U << LIMIT_LIFETIME | 1U << LIMIT_TOTAL_MEMORY | 1U << LIMIT_TOTAL_PROCESSES;
    const struct step *step = &run->step;
    return step->has_verdict && !run->is_cancelled && !(step->outcome.limits_hit & final) &&
           !run->disk.is_over;
}

bool session_end(struct run *run)
{
    const struct outcome ending = { .status =
                                        run->step.has_verdict ? run->step.outcome.status : STATUS_CRASHED,
                                    .limits_hit = run->step.outcome.limits_hit,
                                    .session_ended = true };
    if (run->service.link)
        link_drain(run->service.link);
    operations_end(run, &ending, NULL);
    service_close(&run->service);
    if (!can_keep_files(run))
        return false;
    run->state = RUN_ENDED;
    run->is_awake = false;
    run->used_us = clock_now_us();
    cell_kill(run->cell);
    saved_state_release(&run->history.base);
    job_hold(run->job, (struct holding){ MIN(run->disk.bytes, run->job->holding.memory_bytes), 0 });
    run_arm_timer(run);
    return true;
}
