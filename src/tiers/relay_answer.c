/* What is believed of an agent's answers, and passed on to the client. */
#include "base/clock.h"
#include "tiers/relay_parts.h"
#include "wire/tunnel.h"

#include <event2/event.h>
#include <sys/param.h>
#include <unistd.h>

static struct ticket *find(const struct kernel *kernel, uint32_t id)
{
    struct ticket *ticket;
    LIST_FOREACH (ticket, &kernel->tickets, in_kernel)
        if (ticket->id == id)
            break;
    return ticket;
}

enum admission answer_admit(struct kernel *kernel, const struct frame_header *header)
{
    struct ticket *ticket = find(kernel, header->job);
    /* A tunnel keeps its own accounts. */
    if (header->type == MSG_TUNNEL && kernel->relay->options->allow_hosts.count > 0 &&
        header->size <= TUNNEL_FRAME_MAX_BYTES)
        return ticket ? ADMIT_KEEP : ADMIT_SKIP;
    enum charge charge = allowance_charge(ticket ? &ticket->allowance : &(struct allowance){ 0 }, header);
    if (charge == CHARGE_FITS && ticket) {
        tickets_allow_for_bulk(kernel, header->size);
        return ADMIT_KEEP;
    }
    if (charge == CHARGE_FITS && kernel->strays_allowed > 0) {
        kernel->strays_allowed--;
        return ADMIT_SKIP;
    }
    if (charge == CHARGE_OVER_OUTPUT)
        kernel_end(kernel, STATUS_OUTPUT_LIMIT, "sent more output than a run may");
    else
        kernel_end(kernel, STATUS_OK, "sent a message that was not asked for");
    return ADMIT_REFUSE;
}

/* The request is answered, and the session goes on. Returns its job, or NULL. */
static struct job *become_idle(struct ticket *ticket)
{
    struct job *job = ticket->job;
    if (!job)
        return ticket_close(ticket);
    uint64_t age_us = clock_now_us() - ticket->born_us;
    uint64_t life_left_us = job->limits.lifetime_us - MIN(age_us, job->limits.lifetime_us);
    ticket->allowance = (struct allowance){ 0 };
    ticket_start_clock(ticket, MIN(job->limits.idle_timeout_us, life_left_us));
    return job;
}

static void take_result(struct ticket *ticket, const struct frame *frame)
{
    struct outcome outcome;
    memcpy(&outcome, frame->data, sizeof outcome);
    /* If the host has killed a part of the kernel, the agent may have taken that for the guest's doing. */
    if (!kernel_check_memory(ticket->kernel))
        return;
    outcome.wall_us = MIN(outcome.wall_us, clock_now_us() - ticket->born_us);
    outcome.session_ended = ticket->is_session && (outcome.session_ended || ticket->cancelled);
    struct job *job =
        ticket->is_session && !outcome.session_ended ? become_idle(ticket) : ticket_close(ticket);
    if (job)
        job_result(job, &outcome);
}

static void take_failure(struct ticket *ticket, const struct frame *frame)
{
    enum message asked = ticket->allowance.asked;
    struct error err;
    agent_read_error(frame, &err);
    bool goes_on = asked >= MSG_SNIPPET && !ticket->cancelled &&
                   (err.kind == ERROR_OPTION || err.kind == ERROR_NO_SUCH_FILE);
    if (!goes_on)
        ticket_tell(ticket, MSG_CANCEL, NULL, 0);
    struct job *job = goes_on ? become_idle(ticket) : ticket_close(ticket);
    if (job)
        (goes_on ? job_refuse : job_fail)(job, &err);
}

static void take_done(struct ticket *ticket)
{
    struct outcome cancelled = ticket_outcome(ticket, STATUS_CANCELLED);
    bool goes_on = !ticket->cancelled;
    struct job *job = goes_on ? become_idle(ticket) : ticket_close(ticket);
    if (job && goes_on)
        job_done(job);
    else if (job)
        job_result(job, &cancelled);
}

static void take_tool_call(struct ticket *ticket, const struct frame *frame)
{
    if (!strings_has(&ticket->tools, frame->data)) {
        kernel_end(ticket->kernel, STATUS_OK, "called a tool that was not offered");
    } else if (!ticket->cancelled) {
        ticket->paused_us = clock_now_us();
        event_del(ticket->timer);
        job_call_tool(ticket->job, frame->data, frame->header.size);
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
    const struct ticket *ticket = context;
    if (ticket->job)
        job_connect(ticket->job, fd);
    else
        close(fd);
}

static void take_tunnelled(struct ticket *ticket, const struct frame *frame)
{
    struct kernel *kernel = ticket->kernel;
    if (!ticket->tunnel)
        ticket->tunnel = tunnel_new(kernel->relay->events, kernel->link, ticket->id, on_connection, ticket);
    if (!ticket->tunnel || !tunnel_take(ticket->tunnel, frame))
        kernel_end(kernel, STATUS_OK, "lost track of a connection to the proxy");
}

void answer_take(struct kernel *kernel, const struct frame *frame)
{
    struct ticket *ticket = find(kernel, frame->header.job);
    enum message type = frame->header.type;
    if (!ticket) /* it was given up while this frame was on its way */
        return;
    if (!agent_frame_valid(frame))
        kernel_end(kernel, STATUS_OK, "sent a damaged message");
    else if (type == MSG_RESULT)
        take_result(ticket, frame);
    else if (type == MSG_FAILED)
        take_failure(ticket, frame);
    else if (type == MSG_DONE)
        take_done(ticket);
    else if (type == MSG_TOOL_CALL)
        take_tool_call(ticket, frame);
    else if (type == MSG_TUNNEL)
        take_tunnelled(ticket, frame);
    else if (ticket->job && type == MSG_DENIED)
        take_denial(ticket->job, frame);
    else if (ticket->job)
        job_send(ticket->job, type, frame->data, frame->header.size);
}
