/* One job in one kernel: what is passed in, the outer deadline, and who is to blame if the kernel fails. */
#include "base/clock.h"
#include "tiers/relay_parts.h"
#include "wire/tunnel.h"

#include <event2/event.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/param.h>

enum {
    /* All jobs share the stream, so bulk delays them all. This is the slowest that it may move. */
    BYTES_PER_US = 2,
    EXTRA_GRACES_MAX = 20,
    /* An ended job may yet be answered twice: a session's expiry can cross with its next request. */
    STRAYS_PER_TICKET = 2,
};

static uint64_t grace_us(const struct ticket *ticket)
{
    return ticket->kernel->relay->traits.grace_ms * US_PER_MS;
}

static uint64_t deadline_us(const struct ticket *ticket)
{
    return ticket->asked_us + ticket->span_us + ticket->extra_us + grace_us(ticket);
}

static void arm(struct ticket *ticket)
{
    uint64_t now_us = clock_now_us();
    struct timeval left = clock_timeval(MAX(deadline_us(ticket), now_us) - now_us);
    if (ticket->kernel->state == KERNEL_READY)
        event_add(ticket->timer, &left);
}

void ticket_start_clock(struct ticket *ticket, uint64_t span_us)
{
    ticket->asked_us = clock_now_us();
    ticket->span_us = span_us;
    ticket->extra_us = 0;
    arm(ticket);
}

void tickets_start_clocks(struct kernel *kernel)
{
    struct ticket *ticket;
    LIST_FOREACH (ticket, &kernel->tickets, in_kernel) {
        ticket->asked_us = ticket->born_us = clock_now_us();
        arm(ticket);
    }
}

void tickets_allow_for_bulk(struct kernel *kernel, size_t bytes)
{
    struct ticket *ticket;
    LIST_FOREACH (ticket, &kernel->tickets, in_kernel)
        ticket->extra_us = MIN(ticket->extra_us + bytes / BYTES_PER_US, EXTRA_GRACES_MAX * grace_us(ticket));
}

void ticket_tell(struct ticket *ticket, enum message type, const void *data, size_t size)
{
    link_put(ticket->kernel->link, ticket->id, type, data, size);
    tickets_allow_for_bulk(ticket->kernel, link_queued_bytes(ticket->kernel->link));
    link_flush(ticket->kernel->link);
}

/* Returns its job, or NULL. */
static struct job *ticket_free(struct ticket *ticket)
{
    struct kernel *kernel = ticket->kernel;
    struct job *job = ticket->job;
    kernel->taken.memory_bytes -= ticket->room.memory_bytes;
    kernel->taken.processes -= ticket->room.processes;
    kernel->strays_allowed += STRAYS_PER_TICKET;
    kernel->used_us = clock_now_us();
    LIST_REMOVE(ticket, in_kernel);
    event_free(ticket->timer);
    strings_free(&ticket->tools);
    tunnel_free(ticket->tunnel);
    free(ticket);
    return job;
}

struct job *ticket_close(struct ticket *ticket)
{
    struct kernel *kernel = ticket->kernel;
    struct job *job = ticket_free(ticket);
    if (kernel->relay->exclusive)
        kernel_end(kernel, STATUS_OK, "has done its job");
    return job;
}

struct outcome ticket_outcome(const struct ticket *ticket, enum status status)
{
    static const uint32_t limits[STATUS_COUNT] = { [STATUS_TIMEOUT] = 1U << LIMIT_TIMEOUT,
                                                   [STATUS_MEMORY_LIMIT] = 1U << LIMIT_MEMORY,
                                                   [STATUS_OUTPUT_LIMIT] = 1U << LIMIT_OUTPUT };
    bool began = ticket->kernel->boot_us > 0;
    return (struct outcome){
        .status = (uint8_t)status,
        .truncated = began, /* its files are lost with the kernel */
        .session_ended = ticket->is_session,
        .exit_code = OUTCOME_NONE,
        .signal = began ? SIGKILL : OUTCOME_NONE,
        .limits_hit = limits[status],
        .wall_us = began ? clock_now_us() - ticket->asked_us : 0,
        .peak_memory_bytes = status == STATUS_MEMORY_LIMIT ? ticket->room.memory_bytes : 0,
    };
}

/*
 * In a shared kernel any earlier run may be what broke it, so a verdict there would be a guess. Memory is
 * the exception: only a live job can hold it.
 */
static bool is_to_blame(const struct ticket *ticket, enum status verdict)
{
    const struct kernel *kernel = ticket->kernel;
    enum message asked = ticket->allowance.asked;
    bool alone = LIST_FIRST(&kernel->tickets) == ticket && !LIST_NEXT(ticket, in_kernel);
    if (verdict == STATUS_OK || kernel->boot_us == 0 || (asked != MSG_RUN && asked != MSG_SNIPPET))
        return false;
    return kernel->relay->exclusive || (alone && verdict == STATUS_MEMORY_LIMIT);
}

void tickets_settle(struct kernel *kernel, enum status verdict, const struct error *err)
{
    struct ticket *ticket = LIST_FIRST(&kernel->tickets);
    bool blamed = ticket && is_to_blame(ticket, verdict);
    for (struct ticket *next; ticket; ticket = next) {
        next = LIST_NEXT(ticket, in_kernel);
        bool has_verdict = blamed || ticket->cancelled;
        struct outcome outcome = ticket_outcome(ticket, ticket->cancelled ? STATUS_CANCELLED : verdict);
        struct job *job = ticket_free(ticket);
        if (job && has_verdict)
            job_result(job, &outcome);
        else if (job)
            job_fail(job, err);
    }
}

static void cancel(struct ticket *ticket)
{
    if (ticket->cancelled)
        return;
    ticket->cancelled = true;
    ticket->span_us = clock_now_us() - ticket->asked_us;
    ticket_tell(ticket, MSG_CANCEL, NULL, 0);
    arm(ticket);
}

void ticket_abandon(struct ticket *ticket)
{
    ticket->job = NULL;
    cancel(ticket);
    if (!ticket->allowance.asked || ticket->kernel->relay->exclusive)
        ticket_close(ticket);
}

static void on_deadline(evutil_socket_t fd, short what, void *context)
{
    struct ticket *ticket = context;
    struct job *job = ticket->job;
    struct error err;
    (void)fd, (void)what;
    if (clock_now_us() < deadline_us(ticket)) {
        arm(ticket);
    } else if (ticket->allowance.asked) {
        kernel_end(ticket->kernel, STATUS_TIMEOUT, "stopped answering");
    } else {
        error_set(&err, ERROR_SESSION_ENDED, "the session has ended: it passed its idle_timeout or lifetime");
        ticket_abandon(ticket);
        job_fail(job, &err);
    }
}

static void ask(struct ticket *ticket, enum message type, const void *data, size_t size)
{
    const struct relay *relay = ticket->kernel->relay;
    const struct job *job = ticket->job;
    bool runs = type == MSG_RUN || type == MSG_SNIPPET;
    struct limits limits = runs ? job->request.limits : job->limits;
    uint64_t span_us = runs ? limits.timeout_us : 0;
    /* The agent may have to start an interpreter, and its own clock does not count that. */
    if ((type == MSG_RUN || type == MSG_SESSION) && (job->request.needs_fresh || relay->exclusive) &&
        relay_has_preloads(relay))
        span_us += relay->traits.boot_timeout_ms * US_PER_MS;
    limits.disk_bytes = job->limits.disk_bytes;
    ticket->allowance = allowance_for(type, &limits);
    ticket_start_clock(ticket, span_us);
    ticket_tell(ticket, type, data, size);
}

int ticket_open(struct kernel *kernel, struct job *job, const struct room *room, struct error *err)
{
    struct ticket *ticket = calloc(1, sizeof *ticket);
    struct event *timer = ticket ? evtimer_new(kernel->relay->events, on_deadline, ticket) : NULL;
    if (!timer) {
        free(ticket);
        return error_no_memory(err);
    }
    *ticket = (struct ticket){ .kernel = kernel,
                               .job = job,
                               .id = ++kernel->tickets_made,
                               .is_session = job->is_session,
                               .room = *room,
                               .timer = timer,
                               .born_us = clock_now_us() };
    record_texts(job->request.record, "tool", &ticket->tools);
    kernel->taken.memory_bytes += room->memory_bytes;
    kernel->taken.processes += room->processes;
    LIST_INSERT_HEAD(&kernel->tickets, ticket, in_kernel);
    job->state = ticket;
    ask(ticket, job->request.type, job->request.record.data, job->request.record.size);
    return 0;
}

/* A kernel that is still booting has run nothing, so there is no output to wait for. */
static void cancel_unstarted(struct ticket *ticket)
{
    struct job *job = ticket->job;
    struct outcome outcome = ticket_outcome(ticket, STATUS_CANCELLED);
    ticket_abandon(ticket);
    job_result(job, &outcome);
}

void ticket_deliver(struct ticket *ticket, const struct frame *frame)
{
    enum message type = frame->header.type;
    if (type >= MSG_SNIPPET && type <= MSG_LIST_FILES) {
        ask(ticket, type, frame->data, frame->header.size);
    } else if (type == MSG_CANCEL) {
        (ticket->kernel->state == KERNEL_BOOTING ? cancel_unstarted : cancel)(ticket);
    } else {
        ticket->allowance.may_take_input |= type == MSG_STDIN;
        if (type == MSG_TOOL_REPLY && !ticket->cancelled) {
            ticket->allowance.in_tool = false;
            ticket->asked_us += clock_now_us() - ticket->paused_us;
            arm(ticket);
        }
        ticket_tell(ticket, type, frame->data, frame->header.size);
    }
}
