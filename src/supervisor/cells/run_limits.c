#include "base/clock.h"
#include "base/watch.h"
#include "supervisor/cells/run.h"

#include <event2/event.h>
#include <signal.h>
#include <sys/param.h>

/* No event says that CPU time has run out, or that a disk was full, so a running step is measured this often.
 */
#define TICK_US (10 * US_PER_MS)
/* A cell that is paused by signals, for want of a cgroup, can wake itself with a timer. */
#define PAUSED_TICK_US (250 * US_PER_MS)
#define PAUSE_DELAY_US (5 * US_PER_MS)
#define PAUSED_CPU_MAX_US (100 * US_PER_MS)
#define PAUSED_GROWTH_BYTES (UINT64_C(1) << 20)
/* How long an interrupted snippet has to return. */
#define GRACE_US US_PER_S
/* How far a guest with no cgroup may get ahead of its share before it is made to wait. */
#define SHARE_SLACK_US (50 * US_PER_MS)

/* Beyond this, a session that is awake must be dodging the signals that keep it to its share. */
#define SHARE_DEBT_MAX_US (2 * US_PER_S)

static bool is_unused(const struct run *run)
{
    return (run->state == RUN_IDLE || run->state == RUN_ENDED) && !run->job->busy && !run->is_awake;
}

static uint64_t end_of_life_us(const struct run *run)
{
    return run->job->is_session ? run->born_us + run->job->limits.lifetime_us : UINT64_MAX;
}

void run_arm_timer(struct run *run)
{
    uint64_t now_us = clock_now_us();
    uint64_t due_us = MIN(end_of_life_us(run), now_us + 3600 * US_PER_S);
    if (run->state == RUN_ACTIVE)
        due_us = MIN(due_us, MIN(run->step.deadline_us, now_us + TICK_US));
    else if (run->is_awake)
        due_us = MIN(due_us, now_us + TICK_US);
    else if (run->pool->limiter->samples && run->state != RUN_ENDED)
        due_us = MIN(due_us, run->measured_us + PAUSED_TICK_US);
    if (is_unused(run))
        due_us = MIN(due_us, run->used_us + run->job->limits.idle_timeout_us);
    deadline_arm(run->timer, due_us > now_us + US_PER_MS ? due_us - now_us : US_PER_MS);
}

void run_pause_soon(struct run *run)
{
    run->state = RUN_IN_TOOL;
    run->step.paused_us = run->used_us = clock_now_us();
    run->pause_is_due = true;
    deadline_arm(run->timer, PAUSE_DELAY_US);
}

void run_leave_tool(struct run *run)
{
    bool is_paused = !run->pause_is_due || run->step.throttled;
    run->pause_is_due = false;
    run_arm_timer(run);
    if (is_paused && cell_pause(run->cell, false) < 0)
        run_abort(run, "resume the guest");
    /* Each call puts the timer off, so a guest that calls often enough would otherwise never be checked. */
    else if (clock_now_us() >= MAX(run->measured_us, run->born_us) + TICK_US)
        event_active(run->timer, 0, 0);
}

/* Returns true if this is the verdict, being the first. */
static bool note_limit(struct run *run, enum status status, enum limit limit)
{
    struct step *step = &run->step;
    if (limit != LIMIT_COUNT)
        step->outcome.limits_hit |= 1U << limit;
    if (step->has_verdict)
        return false;
    step->has_verdict = true;
    step->outcome.status = (uint8_t)status;
    return true;
}

static uint64_t step_cpu_us(const struct run *run)
{
    return run->usage.cpu_us > run->step.before.cpu_us ? run->usage.cpu_us - run->step.before.cpu_us : 0;
}

static bool cpu_is_spent(const struct run *run)
{
    const struct limits *limits = &run->job->request.limits;
    if (run->transfer.kind != TRANSFER_NONE) /* only its own deadline applies */
        return false;
    if (limits->cpu_time_us && step_cpu_us(run) > limits->cpu_time_us)
        return true;
    /* A guest can dodge the signals that keep it to its share, but not this bound on its total. */
    return run->pool->limiter->samples && !run->step.interrupted &&
           step_cpu_us(run) >
               limits->timeout_us / MILLI_PER_CPU * limits->cpus_milli * 5 / 4 + 4 * SHARE_SLACK_US;
}

static int cannot_measure(struct run *run)
{
    return error_errno(&run->fault, ERROR_SANDBOX, "cannot measure the guest, so it was stopped");
}

static int measure_holding(struct run *run, struct holding *holding)
{
    if (cell_held_memory(run->cell, &holding->memory_bytes) < 0)
        return cannot_measure(run);
    /* A cgroup is not charged for the files that we wrote. */
    holding->memory_bytes += run->pool->limiter->samples ? 0 : run->workspace.host_bytes;
    holding->memory_bytes = MAX(holding->memory_bytes, CELL_LEAST_BYTES);
    holding->processes = run->usage.tasks;
    cell_show_use(run->cell, holding->memory_bytes);
    return 0;
}

/* A sampled guest can wake itself while it is paused. Its figure also wavers, which must not end an idle
 * session. */
static bool has_grown_while_paused(const struct holding *before, const struct holding *now)
{
    return now->memory_bytes > before->memory_bytes + PAUSED_GROWTH_BYTES ||
           now->processes > before->processes;
}

int run_check_totals(struct run *run)
{
    struct holding holding;
    if (measure_holding(run, &holding) < 0)
        return -1;
    if ((run->state == RUN_IDLE || run->state == RUN_IN_TOOL) && !run->is_awake &&
        !has_grown_while_paused(&run->job->holding, &holding))
        return 0;
    run->step.outcome.held_memory_bytes = holding.memory_bytes;
    run->step.outcome.held_processes = holding.processes;
    enum limit passed = job_hold(run->job, holding);
    if (passed == LIMIT_COUNT)
        return 0;
    if (run->state == RUN_WAITING)
        totals_refuse_session(passed, &run->fault);
    note_limit(run, status_for_total(passed), passed);
    /* It is about to be killed, and no other job should be stopped on its account. */
    job_hold(run->job, (struct holding){ 0 });
    return -1;
}

static int measure(struct run *run, bool is_exact)
{
    struct outcome *outcome = &run->step.outcome;
    run->measured_us = clock_now_us();
    if (cell_measure(run->cell, &run->usage) < 0)
        return cannot_measure(run);
    if (run->usage.out_of_memory)
        note_limit(run, STATUS_MEMORY_LIMIT, LIMIT_MEMORY);
    if (!run->between_steps && run->usage.memory_kills > run->step.before.memory_kills)
        outcome->limits_hit |= 1U << LIMIT_MEMORY;
    if (!run->between_steps && cpu_is_spent(run))
        note_limit(run, STATUS_CPU_LIMIT, LIMIT_CPU_TIME);
    if (run->usage.forks_refused > run->step.before.forks_refused)
        outcome->limits_hit |= 1U << LIMIT_PROCESSES;
    run->disk = cell_measure_disk(run->cell, is_exact);
    if (run->usage.too_many_files || run->disk.is_full)
        outcome->limits_hit |= 1U << LIMIT_DISK;
    if (run->disk.is_over)
        note_limit(run, STATUS_ERROR, LIMIT_DISK);
    return 0;
}

int run_measure(struct run *run)
{
    return measure(run, false);
}

int run_measure_last(struct run *run)
{
    return measure(run, true);
}

static void stop(struct run *run)
{
    if (run->state != RUN_ACTIVE && run->state != RUN_IN_TOOL)
        return;
    if (!run->job->is_session || run->usage.out_of_memory || run->disk.is_over ||
        run->fault.kind != ERROR_NONE) {
        run_end(run);
    } else if (!run->step.interrupted) {
        run->step.interrupted = true;
        run->step.deadline_us = clock_now_us() + GRACE_US;
        cell_interrupt(run->cell);
    }
}

void run_stop(struct run *run, enum status status, enum limit limit)
{
    if (!run->step.has_verdict && run->state == RUN_ACTIVE)
        run_measure(run); /* an earlier limit comes first */
    note_limit(run, status, limit);
    stop(run);
}

void run_kill(struct run *run, enum status status, enum limit limit)
{
    note_limit(run, status, limit);
    run_end(run);
}

void run_end_soon(struct run *run)
{
    if (run->state != RUN_ACTIVE) {
        run_end(run);
        return;
    }
    run->step.interrupted = true;
    run->step.deadline_us = MIN(run->step.deadline_us, clock_now_us() + GRACE_US);
}

/* With no cpu controller, the share is kept by stopping the guest whenever it is ahead. */
static int keep_to_share(struct run *run, uint64_t now_us)
{
    struct step *step = &run->step;
    uint64_t due_us = (now_us - step->started_us) * run->job->request.limits.cpus_milli / MILLI_PER_CPU;
    bool ahead = step_cpu_us(run) > due_us + SHARE_SLACK_US && !step->interrupted;
    if ((ahead || step->throttled) && cell_pause(run->cell, ahead) < 0)
        return -1;
    step->throttled = ahead;
    return 0;
}

/* A guest ignores an interrupt that comes before its snippet has begun, as one meant for the snippet before.
 */
static void interrupt_again(struct run *run, uint64_t now_us)
{
    struct step *step = &run->step;
    if (!step->interrupted || step->interrupted_again || now_us + GRACE_US / 2 < step->deadline_us)
        return;
    step->interrupted_again = true;
    cell_interrupt(run->cell);
}

static void poll_guest(struct run *run)
{
    if (run->transfer.kind != TRANSFER_NONE) {
        transfer_advance(run);
        return;
    }
    streams_poll(&run->streams);
    if (run->history.is_interrupt_due)
        cell_interrupt(run->cell);
    run->history.is_interrupt_due = false;
}

static void tick_active(struct run *run, uint64_t now_us)
{
    poll_guest(run);
    if (run->state == RUN_ACTIVE && now_us >= run->step.deadline_us && run->step.interrupted)
        run_end(run);
    else if (now_us >= run->step.deadline_us)
        run_stop(run, STATUS_TIMEOUT, LIMIT_TIMEOUT);
    else if (run->step.has_verdict)
        stop(run);
    if (run->state == RUN_ACTIVE && run->step.has_verdict)
        interrupt_again(run, now_us);
    if (run->state == RUN_ACTIVE && !run->pool->limiter->caps_cpu && keep_to_share(run, now_us) < 0)
        run_abort(run, "keep the guest to its CPU share");
}

int run_check_share(struct run *run)
{
    struct share *share = &run->share;
    uint64_t now_us = clock_now_us();
    uint64_t used_us = share->debt_us + run->usage.cpu_us - MIN(run->usage.cpu_us, share->cpu_us);
    uint64_t due_us = (now_us - share->at_us) / US_PER_MS * run->job->limits.cpus_milli;
    *share = (struct share){ now_us - (now_us - share->at_us) % US_PER_MS, run->usage.cpu_us,
                             used_us - MIN(used_us, due_us) };
    share->throttled = !run->pool->limiter->caps_cpu && share->debt_us > SHARE_SLACK_US;
    if (!share->throttled || share->debt_us <= SHARE_DEBT_MAX_US)
        return 0;
    run_kill(run, STATUS_CPU_LIMIT, LIMIT_CPU_TIME);
    return -1;
}

static void tick_awake(struct run *run)
{
    bool was_throttled = run->share.throttled;
    if (run->usage.out_of_memory || run->disk.is_over || run_check_share(run) < 0)
        run_end(run);
    else if ((run->share.throttled || was_throttled) && cell_pause(run->cell, run->share.throttled) < 0)
        run_abort(run, "keep the guest to its CPU share");
    else
        service_advance(run);
}

static void tick_paused(struct run *run)
{
    if (!run->pool->limiter->samples)
        return;
    if (cell_pause(run->cell, true) < 0)
        run_abort(run, "pause the guest");
    if (run->usage.cpu_us > run->paused_cpu_us + PAUSED_CPU_MAX_US)
        note_limit(run, STATUS_CPU_LIMIT, LIMIT_CPU_TIME);
    if (run->usage.cpu_us > run->paused_cpu_us + PAUSED_CPU_MAX_US || run->usage.out_of_memory ||
        run->disk.is_over)
        run_end(run);
}

static void tick(struct run *run, uint64_t now_us)
{
    if (run_measure(run) < 0 || ((run->state == RUN_ACTIVE || run->is_awake || run->pool->limiter->samples) &&
                                 run_check_totals(run) < 0)) {
        run_end(run);
    } else if (now_us >= end_of_life_us(run)) {
        run_kill(run, STATUS_TIMEOUT, LIMIT_LIFETIME);
    } else if (run->state == RUN_ACTIVE) {
        tick_active(run, now_us);
    } else if (run->pause_is_due) {
        run->pause_is_due = false;
        run_suspend(run);
    } else if (run->is_awake) {
        tick_awake(run);
    } else {
        tick_paused(run);
    }
    if (run->state == RUN_ENDING)
        return;
    operations_check_cpu(run);
    run_arm_timer(run);
}

void run_tick(struct run *run)
{
    uint64_t now_us = clock_now_us();
    if (!run->refilled)
        pool_refill(run->pool);
    run->refilled = true;
    if ((run->state == RUN_IDLE || run->state == RUN_ENDED) && now_us >= end_of_life_us(run))
        session_expire(run, "it reached its lifetime");
    else if (is_unused(run) && now_us >= run->used_us + run->job->limits.idle_timeout_us)
        session_expire(run, "it was idle for longer than its idle_timeout");
    else if (run->state == RUN_ENDED)
        run_arm_timer(run);
    else
        tick(run, now_us);
}
