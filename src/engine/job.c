/* The scheduler: a message that makes a guest run waits for one of `concurrency` slots. */
#include "egress/egress.h"
#include "engine/sandbox.h"
#include "wire/text.h"
#include "wire/tunnel.h"

#include <event2/event.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    DENIALS_MAX = 100,
    DENIED_TARGET_MAX_BYTES = 300
};

void jobs_send_error(struct link *client, uint32_t id, const struct error *err)
{
    link_put(client, id, MSG_FAILED, err, offsetof(struct error, text) + strlen(err->text));
    link_flush(client);
}

static void give_up_slot(struct job *job)
{
    struct sandbox *sandbox = job->sandbox;
    if (job->queued)
        TAILQ_REMOVE(&sandbox->queue, job, in_queue);
    sandbox->slots_held -= job->holds_slot;
    job->queued = job->holds_slot = false;
    if (!TAILQ_EMPTY(&sandbox->queue))
        event_active(sandbox->dispatcher, 0, 0);
}

static void become_idle(struct job *job)
{
    give_up_slot(job);
    job->busy = job->in_tool = false;
    job->denials = 0;
    job->request = (struct request){ .type = job->request.type, .limits = job->request.limits };
    buffer_free(&job->request_bytes);
    buffer_free(&job->reply_bytes);
}

static void job_free(struct job *job)
{
    become_idle(job);
    egress_job_free(job->egress);
    tunnel_free(job->tunnel);
    TAILQ_REMOVE(&job->sandbox->jobs, job, in_sandbox);
    free(job);
}

void job_send(struct job *job, enum message type, const void *data, size_t size)
{
    link_put(job->client, job->id, type, data, size);
    if (job->request.stream || type == MSG_STDIN_TAKEN)
        link_flush(job->client);
}

void job_deny(struct job *job, const char *kind, const char *target)
{
    AUTO_BUFFER struct buffer text = { 0 };
    if (!job->busy || job->denials++ >= DENIALS_MAX)
        return;
    text_add_printable(&text, target, strnlen(target, DENIED_TARGET_MAX_BYTES));
    link_put_pair(job->client, job->id, MSG_DENIED, kind, text.data, text.size);
}

void job_call_tool(struct job *job, const void *data, size_t size)
{
    link_put(job->client, job->id, MSG_TOOL_CALL, data, size);
    link_flush(job->client);
    job->in_tool = true;
    give_up_slot(job);
}

void job_connect(struct job *job, int fd)
{
    if (!job->egress && job->sandbox->egress)
        job->egress = egress_job_new(job->sandbox->egress);
    if (!job->tunnel && !job->sandbox->egress)
        job->tunnel = tunnel_new(job->sandbox->events, job->client, job->id, NULL, NULL);
    if (job->egress)
        egress_job_connect(job->egress, fd);
    else if (job->tunnel)
        tunnel_carry(job->tunnel, fd);
    else
        close(fd);
}

/* Adds what the proxy saw. Its death is our fault, and must not be scored as the guest's failure. */
static void put_result(struct job *job, struct outcome outcome)
{
    struct egress_report network = job->egress ? egress_job_settle(job->egress) : (struct egress_report){ 0 };
    AUTO_STRINGS struct strings denied = network.denied;
    struct error err;
    if (network.lost) {
        error_set(&err, ERROR_SANDBOX, "the network proxy died while the guest was using it");
        jobs_send_error(job->client, job->id, &err);
        return;
    }
    for (size_t i = 0; i < denied.count; i++)
        job_deny(job, "host", denied.items[i]);
    outcome.limits_hit |= (network.met_connections ? 1U << LIMIT_NETWORK_CONNECTIONS : 0) |
                          (network.met_bytes ? 1U << LIMIT_NETWORK_BYTES : 0);
    link_put(job->client, job->id, MSG_RESULT, &outcome, sizeof outcome);
}

void job_result(struct job *job, const struct outcome *outcome)
{
    put_result(job, *outcome);
    link_flush(job->client);
    if (job->is_session && !outcome->session_ended)
        become_idle(job);
    else
        job_free(job);
}

void job_done(struct job *job)
{
    link_put(job->client, job->id, MSG_DONE, NULL, 0);
    link_flush(job->client);
    become_idle(job);
}

void job_refuse(struct job *job, const struct error *err)
{
    jobs_send_error(job->client, job->id, err);
    become_idle(job);
}

void job_fail(struct job *job, const struct error *err)
{
    jobs_send_error(job->client, job->id, err);
    job_free(job);
}

static void fail_queued(struct sandbox *sandbox)
{
    for (struct job *job = TAILQ_FIRST(&sandbox->queue), *next; job; job = next) {
        next = TAILQ_NEXT(job, in_queue);
        job_fail(job, &sandbox->failure);
    }
}

void jobs_dispatch(struct sandbox *sandbox)
{
    if (sandbox->state == SANDBOX_FAILED) {
        fail_queued(sandbox);
        return;
    }
    for (struct job *job; (job = TAILQ_FIRST(&sandbox->queue));) {
        if (sandbox->state != SANDBOX_OPEN || sandbox->slots_held >= sandbox->options.concurrency)
            return;
        TAILQ_REMOVE(&sandbox->queue, job, in_queue);
        sandbox->slots_held++;
        job->queued = false;
        job->holds_slot = true;
        if (job->started) {
            sandbox->backend->deliver(sandbox->backend, job, &job->waiting);
        } else {
            job->started = true;
            sandbox->backend->start(sandbox->backend, job);
        }
    }
}

/* A guest that is back from a tool has waited its turn once already. */
static void enqueue(struct job *job, bool first)
{
    struct job_list *queue = &job->sandbox->queue;
    if (first)
        TAILQ_INSERT_HEAD(queue, job, in_queue);
    else
        TAILQ_INSERT_TAIL(queue, job, in_queue);
    job->queued = true;
    event_active(job->sandbox->dispatcher, 0, 0);
}

static int keep(struct job *job, const struct frame *frame, struct buffer *storage, struct error *err)
{
    job->waiting = (struct frame){ frame->header, link_keep(job->client, frame, storage) };
    return job->waiting.data ? 0 : error_no_memory(err);
}

static int take_request(struct job *job, const struct frame *frame, const struct limits *inherited,
                        struct error *err)
{
    if (keep(job, frame, &job->request_bytes, err) < 0 ||
        request_parse(&job->request, &job->waiting, inherited, err) < 0)
        return -1;
    job->busy = true;
    enqueue(job, false);
    return 0;
}

static void begin(struct sandbox *sandbox, struct link *client, const struct frame *frame)
{
    struct error err;
    struct job *job = calloc(1, sizeof *job);
    if (!job) {
        error_no_memory(&err);
        jobs_send_error(client, frame->header.job, &err);
        return;
    }
    *job = (struct job){ .sandbox = sandbox,
                         .client = client,
                         .id = frame->header.job,
                         .serial = ++sandbox->jobs_made,
                         .is_session = frame->header.type == MSG_SESSION };
    TAILQ_INSERT_HEAD(&sandbox->jobs, job, in_sandbox);
    if (take_request(job, frame, &sandbox->options.limits, &err) < 0)
        job_fail(job, &err);
    else
        job->limits = job->request.limits;
}

static void abandon(struct job *job)
{
    if (job->started)
        job->sandbox->backend->abandon(job->sandbox->backend, job);
    job->started = false;
}

/* Before its guest has the request there is nothing to wait for, so the answer is made here. */
static void cancel(struct job *job, const struct frame *frame)
{
    const struct outcome cancelled = { .status = STATUS_CANCELLED,
                                       .session_ended = job->is_session,
                                       .exit_code = OUTCOME_NONE,
                                       .signal = OUTCOME_NONE };
    if (job->holds_slot || (job->busy && job->reply_bytes.data) || job->in_tool) {
        job->sandbox->backend->deliver(job->sandbox->backend, job, frame);
        return;
    }
    abandon(job);
    if (job->busy)
        job_result(job, &cancelled);
    else
        job_free(job);
}

static void ask_session(struct job *job, const struct frame *frame)
{
    struct error err;
    if (!job->is_session || job->busy) {
        error_set(&err, ERROR_OPTION, "a session takes one request at a time");
        jobs_send_error(job->client, job->id, &err);
    } else if (frame->header.type != MSG_SNIPPET) {
        job->busy = true;
        job->sandbox->backend->deliver(job->sandbox->backend, job, frame);
    } else if (take_request(job, frame, &job->limits, &err) < 0) {
        job_refuse(job, &err);
    }
}

static void take_tool_reply(struct job *job, const struct frame *frame)
{
    struct error err;
    job->in_tool = false;
    if (keep(job, frame, &job->reply_bytes, &err) == 0) {
        enqueue(job, true);
        return;
    }
    abandon(job);
    job_fail(job, &err);
}

static struct job *find(const struct sandbox *sandbox, const struct link *client, uint32_t id)
{
    struct job *job;
    TAILQ_FOREACH (job, &sandbox->jobs, in_sandbox)
        if (job->client == client && job->id == id)
            break;
    return job;
}

void jobs_receive(struct sandbox *sandbox, struct link *client, const struct frame *frame)
{
    uint32_t type = frame->header.type;
    bool is_for_session = type >= MSG_SNIPPET && type <= MSG_LIST_FILES;
    struct job *job = find(sandbox, client, frame->header.job);
    struct error err;
    if (!job && (type == MSG_RUN || type == MSG_SESSION)) {
        begin(sandbox, client, frame);
    } else if (!job && is_for_session) {
        error_set(&err, ERROR_SESSION_ENDED, "the session has ended");
        jobs_send_error(client, frame->header.job, &err);
    } else if (!job) {
        return; /* it crossed with the job's end */
    } else if (is_for_session) {
        ask_session(job, frame);
    } else if (type == MSG_TUNNEL && job->tunnel) {
        tunnel_take(job->tunnel, frame);
    } else if (type == MSG_CANCEL) {
        cancel(job, frame);
    } else if (type == MSG_TOOL_REPLY && job->in_tool) {
        take_tool_reply(job, frame);
    } else if ((type == MSG_STDIN || type == MSG_INTERRUPT) && job->started) {
        sandbox->backend->deliver(sandbox->backend, job, frame);
    }
}

void jobs_abandon(struct sandbox *sandbox, const struct link *client)
{
    for (struct job *job = TAILQ_FIRST(&sandbox->jobs), *next; job; job = next) {
        next = TAILQ_NEXT(job, in_sandbox);
        if (job->client == client) {
            abandon(job);
            job_free(job);
        }
    }
}
