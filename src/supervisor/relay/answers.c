/* Checks an agent's answers, and passes them on to the client. */
#include "base/clock.h"
#include "supervisor/relay/private.h"
#include "untrusted/record.h"
#include "untrusted/tunnel.h"

#include <event2/event.h>
#include <signal.h>
#include <sys/param.h>
#include <unistd.h>

static struct vm_job *find(const struct kernel *kernel, uint32_t id)
{
    struct vm_job *vm_job;
    LIST_FOREACH (vm_job, &kernel->vm_jobs, in_kernel)
        if (vm_job->id == id)
            break;
    return vm_job;
}

enum admission answer_admit(struct kernel *kernel, const struct frame_header *header)
{
    struct vm_job *vm_job = find(kernel, header->job);
    /* A tunnel bounds its own traffic. */
    if (header->type == MSG_TUNNEL && kernel->relay->options->allow_hosts.count > 0 &&
        header->size <= TUNNEL_FRAME_MAX_BYTES)
        return vm_job ? ADMIT_KEEP : ADMIT_SKIP;
    enum charge charge = allowance_charge(vm_job ? &vm_job->allowance : &(struct allowance){ 0 }, header);
    if (charge == CHARGE_FITS && vm_job) {
        vm_jobs_allow_for_transfer(kernel, header->size);
        return ADMIT_KEEP;
    }
    if (charge == CHARGE_FITS && kernel->late_answers_allowed > 0) {
        kernel->late_answers_allowed--;
        return ADMIT_SKIP;
    }
    if (charge == CHARGE_OVER_OUTPUT)
        kernel_end(kernel, STATUS_OUTPUT_LIMIT, "sent more output than a run may");
    else
        kernel_end(kernel, STATUS_OK, "sent a message that was not asked for");
    return ADMIT_REFUSE;
}

/* The request is answered, and the session goes on. Returns its job, or NULL. */
static struct job *become_idle(struct vm_job *vm_job)
{
    struct job *job = vm_job->job;
    if (!job)
        return vm_job_close(vm_job);
    vm_job->allowance = (struct allowance){ 0 };
    vm_job_start_idle_clock(vm_job);
    return job;
}

/* Each agent knows only of its own kernel's jobs, so the sessions of all kernels are added up here. */
static void check_totals(struct vm_job *vm_job, struct outcome *outcome)
{
    const struct holding held = { MIN(outcome->held_memory_bytes, vm_job->capacity.memory_bytes),
                                  MIN(outcome->held_processes, vm_job->capacity.processes) };
    enum limit passed = job_hold(vm_job->job, held);
    if (passed == LIMIT_COUNT)
        return;
    vm_job_tell(vm_job, MSG_CANCEL, NULL, 0);
    job_hold(vm_job->job, (struct holding){ 0 });
    outcome->status = (uint8_t)status_for_total(passed);
    outcome->limits_hit |= 1U << passed;
    outcome->session_ended = true;
    outcome->keeps_files = false;
    outcome->exit_code = OUTCOME_NONE;
    outcome->signal = SIGKILL;
}

static void take_result(struct vm_job *vm_job, const struct frame *frame)
{
    struct outcome outcome;
    memcpy(&outcome, frame->data, sizeof outcome);
    /* If the host has killed a part of the kernel, the agent may have blamed the guest for that. */
    if (!kernel_check_memory(vm_job->kernel))
        return;
    outcome.wall_us = MIN(outcome.wall_us, clock_now_us() - vm_job->born_us);
    /* After a command, the agent ends the session as told, and says so when it is next asked. */
    struct vm_job *session = vm_job->is_operation ? vm_job_session(vm_job)
                             : vm_job->is_session ? vm_job
                                                  : NULL;
    if (session && session->job && !outcome.session_ended &&
        (session == vm_job || outcome.held_memory_bytes > 0))
        check_totals(session, &outcome);
    outcome.session_ended = vm_job->is_operation
                                ? outcome.session_ended
                                : vm_job->is_session && (outcome.session_ended || vm_job->cancelled);
    outcome.keeps_files &= vm_job->is_session && !vm_job->cancelled;
    bool stays = vm_job->is_session && (!outcome.session_ended || outcome.keeps_files);
    if (vm_job->is_session && !stays)
        vm_job_tell(vm_job, MSG_CANCEL, NULL, 0); /* the agent may have kept its files */
    struct job *job = stays ? become_idle(vm_job) : vm_job_close(vm_job);
    if (job)
        job_result(job, &outcome);
}

static void take_failure(struct vm_job *vm_job, const struct frame *frame)
{
    enum message asked = vm_job->allowance.asked;
    struct error err;
    agent_read_error(frame, &err);
    bool goes_on = asked == MSG_SNIPPET && !vm_job->cancelled && error_spares_session(err.kind);
    if (!goes_on)
        vm_job_tell(vm_job, MSG_CANCEL, NULL, 0);
    struct job *job = goes_on ? become_idle(vm_job) : vm_job_close(vm_job);
    if (job)
        (goes_on ? job_refuse : job_fail)(job, &err);
}

static void take_done(struct vm_job *vm_job)
{
    struct outcome cancelled = vm_job_outcome(vm_job, STATUS_CANCELLED);
    bool goes_on = !vm_job->cancelled;
    struct job *job = goes_on ? become_idle(vm_job) : vm_job_close(vm_job);
    if (job && goes_on)
        job_done(job);
    else if (job)
        job_result(job, &cancelled);
}

static void take_tool_call(struct vm_job *vm_job, const struct frame *frame)
{
    if (!strings_has(&vm_job->tools, frame->data)) {
        kernel_end(vm_job->kernel, STATUS_OK, "called a tool that was not offered");
    } else if (!vm_job->cancelled) {
        vm_job->paused_us = clock_now_us();
        event_del(vm_job->timer);
        job_call_tool(vm_job->job, frame->data, frame->header.size);
    }
}

static void take_denial(struct job *job, const struct frame *frame)
{
    AUTO_BUFFER struct buffer copy = { 0 }; /* for the NUL that ends the target */
    struct field denial;
    buffer_add(&copy, frame->data, frame->header.size);
    if (!copy.failed && pair_split(copy.data, copy.size, &denial))
        job_deny(job, denial.name, denial.data);
}

static void on_connection(void *context, int fd)
{
    const struct vm_job *vm_job = context;
    if (vm_job->job)
        job_connect(vm_job->job, fd);
    else
        close(fd);
}

static void take_tunnelled(struct vm_job *vm_job, const struct frame *frame)
{
    struct kernel *kernel = vm_job->kernel;
    if (!vm_job->tunnel)
        vm_job->tunnel = tunnel_new(kernel->relay->events, kernel->link, vm_job->id, on_connection, vm_job);
    if (!vm_job->tunnel || !tunnel_take(vm_job->tunnel, frame))
        kernel_end(kernel, STATUS_OK, "lost track of a connection to the proxy");
}

void answer_take(struct kernel *kernel, const struct frame *frame)
{
    struct vm_job *vm_job = find(kernel, frame->header.job);
    enum message type = frame->header.type;
    if (!vm_job) /* it was given up while this frame was on its way */
        return;
    if (!agent_frame_valid(frame))
        kernel_end(kernel, STATUS_OK, "sent a damaged message");
    else if (type == MSG_RESULT)
        take_result(vm_job, frame);
    else if (type == MSG_FAILED)
        take_failure(vm_job, frame);
    else if (type == MSG_DONE)
        take_done(vm_job);
    else if (type == MSG_TOOL_CALL)
        take_tool_call(vm_job, frame);
    else if (type == MSG_TUNNEL)
        take_tunnelled(vm_job, frame);
    else if (vm_job->job && type == MSG_DENIED)
        take_denial(vm_job->job, frame);
    else if (vm_job->job)
        job_send(vm_job->job, type, frame->data, frame->header.size);
}
