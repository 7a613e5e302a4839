#include "base/clock.h"
#include "container/run.h"

#include <event2/event.h>
#include <signal.h>
#include <sys/statfs.h>

/* No event says that CPU time has run out, or that a disk was full, so a running step is looked at. */
#define TICK_US (10 * US_PER_MS)
/* A cell that is paused by signals, for want of a cgroup, can wake itself with a timer. */
#define PAUSED_TICK_US (250 * US_PER_MS)
#define PAUSED_CPU_MAX_US (100 * US_PER_MS)
/* How long an interrupted snippet has to return. */
#define GRACE_US US_PER_S
/* How far a guest with no cgroup may get ahead of its share before it is made to wait. */
#define SHARE_SLACK_US (50 * US_PER_MS)

static uint64_t earlier(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static uint64_t end_of_life_us(const struct run *run)
{
    return run->job->is_session ? run->born_us + run->job->limits.lifetime_us : UINT64_MAX;
}

void watch_arm(struct run *run)
{
    uint64_t now_us = clock_now_us();
    uint64_t due_us = earlier(end_of_life_us(run), now_us + 3600 * US_PER_S);
    if (run->state == RUN_ACTIVE)
        due_us = earlier(due_us, earlier(run->step.deadline_us, now_us + TICK_US));
    else if (run->cell->terms.sampled)
        due_us = earlier(due_us, run->cell->census.taken_us + PAUSED_TICK_US);
    if (run->state == RUN_IDLE && !run->job->busy)
        due_us = earlier(due_us, run->used_us + run->job->limits.idle_timeout_us);
    struct timeval span = clock_timeval(due_us > now_us + US_PER_MS ? due_us - now_us : US_PER_MS);
    event_add(run->timer, &span);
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
    if (limits->cpu_time_us && step_cpu_us(run) > limits->cpu_time_us)
        return true;
    /* A guest can cheat a share that is kept by signals, but not this bound on the whole. */
    return run->cell->terms.sampled && !run->step.interrupted &&
           step_cpu_us(run) >
               limits->timeout_us / MILLI_PER_CPU * limits->cpus_milli * 5 / 4 + 4 * SHARE_SLACK_US;
}

int watch_measure(struct run *run)
{
    struct outcome *outcome = &run->step.outcome;
    struct statfs scratch;
    if (cell_measure(run->cell, run->job->limits.memory_bytes, &run->usage) < 0)
        return -1;
    if (run->usage.out_of_memory)
        note_limit(run, STATUS_MEMORY_LIMIT, LIMIT_MEMORY);
    if (cpu_is_spent(run))
        note_limit(run, STATUS_CPU_LIMIT, LIMIT_CPU_TIME);
    if (run->usage.forks_refused > run->step.before.forks_refused)
        outcome->limits_hit |= 1U << LIMIT_PROCESSES;
    if (run->usage.too_many_files ||
        (fstatfs(run->workspace.fd, &scratch) == 0 &&
         (scratch.f_bavail == 0 || (scratch.f_files > 0 && scratch.f_ffree == 0))))
        outcome->limits_hit |= 1U << LIMIT_DISK;
    return 0;
}

static void stop(struct run *run)
{
    if (run->state != RUN_ACTIVE && run->state != RUN_IN_TOOL)
        return;
    if (!run->job->is_session || run->usage.out_of_memory) {
        run_end(run);
    } else if (!run->step.interrupted) {
        run->step.interrupted = true;
        run->step.deadline_us = clock_now_us() + GRACE_US;
        cell_interrupt(run->cell);
    }
}

void watch_stop(struct run *run, enum status status, enum limit limit)
{
    if (!run->step.has_verdict && run->state == RUN_ACTIVE)
        watch_measure(run); /* an earlier limit comes first */
    note_limit(run, status, limit);
    stop(run);
}

void watch_end_soon(struct run *run)
{
    if (run->state != RUN_ACTIVE) {
        run_end(run);
        return;
    }
    run->step.interrupted = true;
    run->step.deadline_us = earlier(run->step.deadline_us, clock_now_us() + GRACE_US);
}

/* With no cpu controller, the share is kept by stopping the guest whenever it is ahead. */
static void keep_to_share(struct run *run, uint64_t now_us)
{
    struct step *step = &run->step;
    uint64_t due_us = (now_us - step->started_us) * run->job->request.limits.cpus_milli / MILLI_PER_CPU;
    bool ahead = step_cpu_us(run) > due_us + SHARE_SLACK_US && !step->interrupted;
    if (ahead || step->throttled)
        cell_pause(run->cell, ahead);
    step->throttled = ahead;
}

/* A guest ignores an interrupt that comes before its snippet has begun, taking it for the last one's. */
static void interrupt_again(struct run *run, uint64_t now_us)
{
    struct step *step = &run->step;
    if (!step->interrupted || step->interrupted_again || now_us + GRACE_US / 2 < step->deadline_us)
        return;
    step->interrupted_again = true;
    cell_interrupt(run->cell);
}

static void tick_active(struct run *run, uint64_t now_us)
{
    streams_poll(&run->streams);
    if (run->state == RUN_ACTIVE && now_us >= run->step.deadline_us && run->step.interrupted)
        run_end(run);
    else if (now_us >= run->step.deadline_us)
        watch_stop(run, STATUS_TIMEOUT, LIMIT_TIMEOUT);
    else if (run->step.has_verdict)
        stop(run);
    if (run->state == RUN_ACTIVE && run->step.has_verdict)
        interrupt_again(run, now_us);
    bool capped = run->pool->cgroups && cgroup_tree_caps_cpu(run->pool->cgroups);
    if (run->state == RUN_ACTIVE && !capped)
        keep_to_share(run, now_us);
}

static void tick_paused(struct run *run)
{
    if (!run->cell->terms.sampled)
        return;
    cell_pause(run->cell, true);
    if (run->usage.cpu_us > run->paused_cpu_us + PAUSED_CPU_MAX_US)
        note_limit(run, STATUS_CPU_LIMIT, LIMIT_CPU_TIME);
    if (run->usage.cpu_us > run->paused_cpu_us + PAUSED_CPU_MAX_US || run->usage.out_of_memory)
        run_end(run);
}

void watch_tick(struct run *run)
{
    struct error err;
    uint64_t now_us = clock_now_us();
    if (!run->refilled)
        pool_refill(run->pool);
    run->refilled = true;
    if (run->state == RUN_IDLE && now_us >= end_of_life_us(run)) {
        session_expire(run, "it reached its lifetime");
    } else if (run->state == RUN_IDLE && !run->job->busy &&
               now_us >= run->used_us + run->job->limits.idle_timeout_us) {
        session_expire(run, "it was idle for longer than its idle_timeout");
    } else if (watch_measure(run) < 0) {
        error_errno(&err, ERROR_SANDBOX, "cannot measure the guest, so it was stopped");
        run_fail(run, &err);
    } else {
        if (now_us >= end_of_life_us(run)) {
            note_limit(run, STATUS_TIMEOUT, LIMIT_LIFETIME);
            run_end(run);
        } else if (run->state == RUN_ACTIVE) {
            tick_active(run, now_us);
        } else {
            tick_paused(run);
        }
        if (run->state != RUN_ENDING)
            watch_arm(run);
    }
}
