#include "base/cleanup.h"
#include "base/clock.h"
#include "supervisor/cells/run.h"

#include <sys/param.h>

#define MIB (UINT64_C(1) << 20)
#define SAVING_BYTES (4 * MIB) /* what the guest needs in order to save itself */
#define LEAST_ROOM_BYTES (16 * MIB)

static struct checkpoints *checkpoints_of(const struct run *run)
{
    return sandbox_checkpoints(run->pool->sandbox);
}

/*
 * The kernel charges the cell nothing for the pages that it shares with its parts. It may hold its whole
 * `memory` besides them, as it must in order to rewrite them all, but not so much that it could grow without
 * bound from one checkpoint to the next.
 */
static void limit_own_memory(struct run *run)
{
    const struct saved_state *base = &run->history.base;
    const uint64_t memory_bytes = run->job->limits.memory_bytes,
                   all_bytes = 2 * memory_bytes + base->template_bytes;
    const uint64_t left_bytes = all_bytes - MIN(all_bytes, saved_state_bytes(base));
    const uint64_t least_bytes = run->job->holding.memory_bytes + LEAST_ROOM_BYTES;
    run->history.own_max_bytes = MIN(memory_bytes, MAX(left_bytes, least_bytes)) + SAVING_BYTES;
}

static void load(struct run *run, const struct saved_state *state)
{
    saved_state_assign(&run->history.base, state, UINT32_MAX);
    run->history.own_max_bytes = run->job->limits.memory_bytes + SAVING_BYTES;
    run->transfer.kind = TRANSFER_RESTORE;
}

static const struct checkpoint *find_fitting(const struct run *run, struct error *err)
{
    const struct checkpoint *found = checkpoint_find(checkpoints_of(run), run->job->request.checkpoint, err);
    const uint64_t memory_bytes = run->job->limits.memory_bytes;
    if (!found || memory_bytes >= found->limits.memory_bytes ||
        saved_state_bytes(&found->state) <= memory_bytes + found->state.template_bytes)
        return found;
    error_set(err, ERROR_CHECKPOINT, "the checkpoint is larger than this session's memory; raise memory");
    return NULL;
}

int rollback_prepare_session(struct run *run, struct error *err)
{
    const struct request *request = &run->job->request;
    if (request->needs_fresh)
        return error_set(
            err, ERROR_OPTION,
            "env: one of these variables acts only when Python starts, and a checkpoint has started");
    const struct checkpoint *checkpoint = find_fitting(run, err);
    if (!checkpoint)
        return -1;
    load(run, &checkpoint->state);
    if (run->globs.count == 0)
        record_texts(record_of(&checkpoint->options), "collect", &run->globs);
    if (request->is_fork && run->tools.count == 0)
        record_texts(record_of(&checkpoint->options), "tool", &run->tools);
    return run->globs.failed || run->tools.failed ? error_no_memory(err) : 0;
}

void rollback_begin(struct run *run)
{
    struct error err;
    const struct checkpoint *checkpoint = find_fitting(run, &err);
    if (!checkpoint) {
        job_refuse(run->job, &err);
        return;
    }
    run->history = (struct history){ .base = run->history.base };
    load(run, &checkpoint->state);
    run_change_cell(run);
}

static struct outcome plain_outcome(const struct run *run)
{
    return (struct outcome){ .exit_code = OUTCOME_NONE,
                             .signal = OUTCOME_NONE,
                             .cpu_us = run->history.cpu_us,
                             .held_memory_bytes = run->job->holding.memory_bytes,
                             .held_processes = run->job->holding.processes };
}

static int add_checkpoint(struct run *run, struct error *err)
{
    AUTO_BUFFER struct buffer options = { 0 };
    record_add_texts(&options, "collect", &run->globs);
    record_add_texts(&options, "tool", &run->tools);
    return checkpoint_add(checkpoints_of(run), run->job->request.save, &run->history.base, &run->job->limits,
                          &options, err);
}

/* Answers, or runs the snippet. `failure` is NULL if `base` is the session's present state. */
static void after_save(struct run *run, const struct error *failure)
{
    const struct request *request = &run->job->request;
    const struct outcome done = plain_outcome(run);
    struct error err;
    if (request->save && !failure && add_checkpoint(run, &err) < 0)
        failure = &err;
    if (request->save || (request->is_atomic && failure)) {
        run_answer(run, &done, failure);
        return;
    }
    run->history.can_undo = !failure;
    run->history.is_current = false;
    run_resume(run);
}

static int prepare_save(struct run *run, struct error *err)
{
    if (job_check_checkpoints(run->job, err) < 0)
        return -1;
    if (run->cell->config.fresh)
        return error_set(err, ERROR_CHECKPOINT,
                         "cannot make a checkpoint: the session's env has a variable that acts when Python "
                         "starts, so its interpreter has no template; set that variable on the Sandbox");
    if (run->history.own_max_bytes == 0)
        run->history.own_max_bytes = run->job->limits.memory_bytes + SAVING_BYTES;
    return transfer_begin_save(run, err);
}

void rollback_begin_snippet(struct run *run)
{
    const struct request *request = &run->job->request;
    struct history *history = &run->history;
    const bool is_strict = request->save || request->is_atomic;
    const bool must_save = is_strict || request->recovers;
    struct error err;
    history->can_undo = history->is_interrupt_due = false;
    if (must_save && history->is_current && !(is_strict && history->is_partial)) {
        after_save(run, NULL);
    } else if (must_save && prepare_save(run, &err) < 0) {
        after_save(run, &err);
    } else {
        history->is_current = false;
        run_resume(run);
    }
}

static uint64_t transfer_cpu_us(const struct run *run)
{
    return run->usage.cpu_us - MIN(run->usage.cpu_us, run->step.before.cpu_us);
}

static void finish_save(struct run *run)
{
    const struct request *request = &run->job->request;
    struct error err;
    const bool is_saved = transfer_end(run, &err) == 0;
    if (session_check(run) < 0)
        return;
    run->history.cpu_us = transfer_cpu_us(run);
    if (is_saved) {
        run->history.is_current = !run->history.is_disturbed;
        run->history.is_partial = !request->save && !request->is_atomic;
        limit_own_memory(run);
    }
    after_save(run, is_saved ? NULL : &err);
}

static void finish_restore(struct run *run)
{
    struct error err;
    struct outcome outcome = run->history.undone;
    if (run->transfer.failure.kind || session_check(run) < 0) {
        run_end(run); /* rollback_takes_over() follows */
        return;
    }
    transfer_end(run, &err);
    limit_own_memory(run);
    workspace_remember_all(&run->workspace, &run->globs);
    if (run->job->request.type == MSG_SESSION) {
        run_furnish(run);
        return;
    }
    run->history.is_current = !run->history.is_disturbed;
    outcome = outcome.rolled_back ? outcome : plain_outcome(run);
    outcome.cpu_us += transfer_cpu_us(run);
    run_answer(run, &outcome, NULL);
    pool_refill(run->pool);
}

void rollback_after_transfer(struct run *run)
{
    (run->transfer.kind == TRANSFER_SAVE ? finish_save : finish_restore)(run);
}

static void report_failed_restore(struct run *run)
{
    const struct error *cause = &run->transfer.failure;
    const bool is_new = run->job->request.type == MSG_SESSION;
    const uint32_t met = run->step.outcome.limits_hit;
    struct job *job = run->job;
    struct outcome undone = run->history.undone;
    struct error err;
    if (undone.rolled_back) {
        undone.rolled_back = ROLLBACK_NOT_DONE;
        undone.session_ended = true;
        run_free(run);
        job_result(job, &undone);
        return;
    }
    error_set(&err, is_new ? ERROR_CHECKPOINT : ERROR_SESSION_ENDED,
              "%scannot restore the checkpoint: ", is_new ? "" : "the session has ended, since it ");
    if (cause->kind)
        error_append(&err, "%s", cause->text);
    else if (met)
        error_append(&err, "it met the limit on %s", limit_name((enum limit)__builtin_ctz(met)));
    else
        error_append(&err, "its interpreter crashed");
    run_fail(run, &err);
}

static bool must_undo(const struct run *run)
{
    const struct outcome *outcome = &run->step.outcome;
    if (!run->history.can_undo || run->is_cancelled || (outcome->limits_hit & 1U << LIMIT_LIFETIME))
        return false;
    return run->state == RUN_ENDING || (run->job->request.is_atomic && outcome->status != STATUS_OK);
}

bool rollback_takes_over(struct run *run)
{
    const struct request *request = &run->job->request;
    struct outcome *outcome = &run->step.outcome;
    struct error ignored;
    if (run->transfer.kind == TRANSFER_RESTORE && !run->is_cancelled) {
        report_failed_restore(run);
        return true;
    }
    transfer_end(run, &ignored);
    outcome->rolled_back = request->is_atomic || request->recovers ? ROLLBACK_NOT_DONE : ROLLBACK_NOT_ASKED;
    if (!must_undo(run))
        return false;
    run->history.can_undo = false;
    run->history.undone = *outcome;
    run->history.undone.rolled_back = ROLLBACK_DONE;
    load(run, &run->history.base);
    run_change_cell(run);
    return true;
}
