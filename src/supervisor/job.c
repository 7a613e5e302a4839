/* The scheduler: a message that makes a guest run waits for one of `concurrency` slots. */
#include "supervisor/limit_values.h"
#include "supervisor/pair.h"
#include "supervisor/proxy_link.h"
#include "supervisor/sandbox.h"
#include "untrusted/record.h"
#include "untrusted/text.h"
#include "untrusted/tunnel.h"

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

static void become_idle(struct job *job)
{
    queue_remove(&job->turn);
    job->busy = job->in_tool = false;
    job->denials = 0;
    job->request = (struct request){ .type = job->request.type, .limits = job->request.limits };
    buffer_free(&job->request_bytes);
    buffer_free(&job->reply_bytes);
}

enum limit job_hold(struct job *job, struct holding now)
{
    return totals_update(&job->sandbox->totals, &job->holding, now, &job->limits);
}

static void job_free(struct job *job)
{
    struct job *other;
    if (job->is_session)
        TAILQ_FOREACH (other, &job->sandbox->jobs, in_sandbox)
            other->session = other->session == job ? NULL : other->session;
    job_hold(job, (struct holding){ 0 });
    become_idle(job);
    pair_leave(job);
    proxy_job_free(job->proxy);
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
    job->in_tool = true;
    queue_remove(&job->turn);
    if (job->is_paired) {
        pair_pass(job, data, size);
        return;
    }
    link_put(job->client, job->id, MSG_TOOL_CALL, data, size);
    link_flush(job->client);
}

void job_connect(struct job *job, int fd)
{
    if (!job->proxy && job->sandbox->proxy_link)
        job->proxy = proxy_job_new(job->sandbox->proxy_link);
    if (!job->tunnel && !job->sandbox->proxy_link)
        job->tunnel = tunnel_new(job->sandbox->events, job->client, job->id, NULL, NULL);
    if (job->proxy)
        proxy_job_connect(job->proxy, fd);
    else if (job->tunnel)
        tunnel_carry(job->tunnel, fd);
    else
        close(fd);
}

/* A command's traffic is its session's, and is reported with the snippet if one is running. */
static struct proxy_job *proxy_of(const struct job *job)
{
    if (job->session)
        return !job->session->busy && operation_is(&job->operation, "exec") ? job->session->proxy : NULL;
    return job->proxy;
}

/* Adds what the proxy saw. If the proxy died, the caller gets an error, since the guest is not to blame. */
static void put_result(struct job *job, struct outcome outcome)
{
    struct proxy_job *proxy = proxy_of(job);
    struct proxy_report network = proxy ? proxy_job_settle(proxy) : (struct proxy_report){ 0 };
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
    limit_values_send(job, outcome.limits_hit);
    link_put(job->client, job->id, MSG_RESULT, &outcome, sizeof outcome);
}

void job_result(struct job *job, const struct outcome *outcome)
{
    put_result(job, *outcome);
    link_flush(job->client);
    if (job->is_session && (!outcome->session_ended || outcome->keeps_files))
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

void jobs_start(void *context)
{
    struct job *job = context;
    struct sandbox *sandbox = job->sandbox;
    struct error err;
    if (sandbox->state == SANDBOX_FAILED) {
        job_fail(job, &sandbox->failure);
    } else if (job->started) {
        sandbox->backend->deliver(sandbox->backend, job, &job->waiting);
    } else if (job->is_session &&
               totals_admit_session(&sandbox->totals, &job->holding, &job->limits, &err) < 0) {
        job_fail(job, &err);
    } else {
        job->started = true;
        sandbox->backend->start(sandbox->backend, job);
    }
}

static int keep(struct job *job, const struct frame *frame, struct buffer *storage, struct error *err)
{
    job->waiting = (struct frame){ frame->header, link_keep(job->client, frame, storage) };
    return job->waiting.data ? 0 : error_no_memory(err);
}

int job_check_checkpoints(const struct job *job, struct error *err)
{
    const struct options *options = &job->sandbox->options;
    if (job->sandbox->checkpoints.write_fd >= 0)
        return 0;
    if (!text_equal(options->isolation, "container"))
        return error_set(err, ERROR_CHECKPOINT, "%s isolation has no checkpoints; use container isolation",
                         options->isolation);
    return error_set(
        err, ERROR_CHECKPOINT,
        "checkpoints need sandboxes that are forked from a template; leave out fresh and explain");
}

static int take_request(struct job *job, const struct frame *frame, const struct limits *inherited,
                        struct error *err)
{
    if (keep(job, frame, &job->request_bytes, err) < 0 ||
        request_parse(&job->request, &job->waiting, inherited, err) < 0)
        return -1;
    const struct request *request = &job->request;
    if ((request->save || request->checkpoint || request->is_atomic) && job_check_checkpoints(job, err) < 0)
        return -1;
    job->busy = true;
    queue_add(&job->sandbox->queued_jobs, &job->turn, job, QUEUE_NEW);
    return 0;
}

static struct job *job_new(struct sandbox *sandbox, struct link *client, const struct frame *frame)
{
    struct error err;
    struct job *job = calloc(1, sizeof *job);
    if (!job) {
        error_no_memory(&err);
        jobs_send_error(client, frame->header.job, &err);
        return NULL;
    }
    *job = (struct job){ .sandbox = sandbox,
                         .client = client,
                         .id = frame->header.job,
                         .serial = ++sandbox->jobs_made,
                         .is_session = frame->header.type == MSG_SESSION };
    /* At the head, so that a walk meets operations before their session, whose end may free them. */
    TAILQ_INSERT_HEAD(&sandbox->jobs, job, in_sandbox);
    return job;
}

static void begin(struct job *job, const struct frame *frame)
{
    struct error err;
    const char *origin_name =
        job->is_session ? record_text((struct record){ frame->data, frame->header.size }, "checkpoint")
                        : NULL;
    const struct checkpoint *origin =
        origin_name ? checkpoint_find(&job->sandbox->checkpoints, origin_name, &err) : NULL;
    if (take_request(job, frame, origin ? &origin->limits : &job->sandbox->options.limits, &err) < 0) {
        job_fail(job, &err);
        return;
    }
    const char *name = job->is_session ? record_text(job->request.record, "name") : NULL;
    job->limits = job->request.limits;
    text_format(job->name, sizeof job->name, "%s", name ? name : "");
}

struct job *jobs_add_unqueued(struct sandbox *sandbox, struct link *client, uint32_t id,
                              struct buffer *record)
{
    const struct frame frame = { { (uint32_t)record->size, id, MSG_RUN }, record->data };
    struct job *job = job_new(sandbox, client, &frame);
    struct error err;
    if (!job)
        return NULL;
    job->waiting = frame;
    job->request_bytes = *record;
    *record = (struct buffer){ 0 };
    if ((job->request_bytes.failed
             ? error_no_memory(&err)
             : request_parse(&job->request, &frame, &sandbox->options.limits, &err)) < 0) {
        job_fail(job, &err);
        return NULL;
    }
    job->limits = job->request.limits;
    job->busy = true;
    return job;
}

static int say_ended(struct error *err)
{
    return error_set(err, ERROR_SESSION_ENDED, "the session has ended");
}

static int find_session(struct job *job, struct error *err)
{
    const char *name = record_text((struct record){ job->waiting.data, job->waiting.header.size }, "session");
    TAILQ_FOREACH (job->session, &job->sandbox->jobs, in_sandbox)
        if (name && name[0] && job->session->started && text_equal(job->session->name, name))
            return 0;
    return say_ended(err);
}

/* It takes no slot, since one operation may be waiting for another. Its session's `cpus` bounds them all. */
static void begin_operation(struct job *job, const struct frame *frame)
{
    struct error err;
    if (keep(job, frame, &job->request_bytes, &err) < 0 || find_session(job, &err) < 0 ||
        operation_parse(&job->operation, &job->request, &job->waiting, &job->session->limits, &err) < 0) {
        job_fail(job, &err);
        return;
    }
    job->limits = job->request.limits;
    job->busy = job->started = true;
    job->sandbox->backend->start(job->sandbox->backend, job);
}

static void abandon(struct job *job)
{
    if (job->started)
        job->sandbox->backend->abandon(job->sandbox->backend, job);
    job->started = false;
}

/* If the request has not reached its guest yet, there is nothing to wait for, and we answer it here. */
static void cancel(struct job *job, const struct frame *frame)
{
    const struct outcome cancelled = { .status = STATUS_CANCELLED,
                                       .session_ended = job->is_session,
                                       .exit_code = OUTCOME_NONE,
                                       .signal = OUTCOME_NONE };
    if (job->turn.has_slot || (job->busy && job->reply_bytes.data) || job->in_tool || job->operation.kind) {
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
    } else if (take_request(job, frame, &job->limits, &err) < 0) {
        job_refuse(job, &err);
    }
}

static void take_tool_reply(struct job *job, const struct frame *frame)
{
    struct error err;
    job->in_tool = false;
    if (keep(job, frame, &job->reply_bytes, &err) == 0) {
        queue_add(&job->sandbox->queued_jobs, &job->turn, job, QUEUE_RESUMED);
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

static void forget(struct sandbox *sandbox, struct link *client, const struct frame *frame)
{
    const char *name = record_text((struct record){ frame->data, frame->header.size }, "checkpoint");
    struct error err;
    if (checkpoint_forget(&sandbox->checkpoints, name, &err) < 0) {
        jobs_send_error(client, frame->header.job, &err);
        return;
    }
    link_put(client, frame->header.job, MSG_DONE, NULL, 0);
    link_flush(client);
}

void jobs_receive(struct sandbox *sandbox, struct link *client, const struct frame *frame)
{
    uint32_t type = frame->header.type;
    struct job *job = find(sandbox, client, frame->header.job);
    struct error err;
    if (type == MSG_FORGET) {
        forget(sandbox, client, frame);
    } else if (!job && (type == MSG_RUN || type == MSG_SESSION || type == MSG_OPERATION)) {
        if ((job = job_new(sandbox, client, frame)))
            (type == MSG_OPERATION ? begin_operation : begin)(job, frame);
    } else if (!job && type == MSG_PAIR) {
        pair_begin(sandbox, client, frame);
    } else if (!job && type == MSG_SNIPPET) {
        say_ended(&err);
        jobs_send_error(client, frame->header.job, &err);
    } else if (!job) {
        return; /* the job ended while the message was on its way */
    } else if (type == MSG_SNIPPET) {
        ask_session(job, frame);
    } else if (type == MSG_TUNNEL && job->tunnel) {
        tunnel_take(job->tunnel, frame);
    } else if (type == MSG_CANCEL) {
        cancel(job, frame);
    } else if (type == MSG_TOOL_REPLY && job->in_tool) {
        take_tool_reply(job, frame);
    } else if ((type == MSG_STDIN || type == MSG_INTERRUPT) && job->started && !job->operation.kind) {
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
