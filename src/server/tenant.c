#include "server/tenant.h"

#include "base/clock.h"
#include "base/process.h"
#include "server/log.h"
#include "server/queue.h"
#include "server/task.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/random.h>

#define RESTART_AFTER_US US_PER_S

enum {
    BODIES_HELD = 4,
    LEAST_HELD_BYTES = 16 * 1024 * 1024
};

void tenant_init(struct tenant *tenant, struct server *server, const char *name)
{
    *tenant = (struct tenant){ .server = server, .name = name };
    TAILQ_INIT(&tenant->queued);
    TAILQ_INIT(&tenant->sent);
    TAILQ_INIT(&tenant->sessions);
}

size_t tenant_max_bytes(const struct tenant *tenant)
{
    size_t bytes = BODIES_HELD * tenant->server->config->max_body_bytes;
    return bytes > LEAST_HELD_BYTES ? bytes : LEAST_HELD_BYTES;
}

void token_make(char token[TOKEN_BYTES])
{
    uint64_t bits[2];
    if (getrandom(bits, sizeof bits, 0) != sizeof bits) /* so small a request is never cut short */
        abort();
    text_format(token, TOKEN_BYTES, "%016" PRIx64 "%016" PRIx64, bits[0], bits[1]);
}

struct session *session_new(struct tenant *tenant)
{
    struct session *session = calloc(1, sizeof *session);
    if (!session)
        return NULL;
    token_make(session->id);
    session->job = tenant_new_job(tenant);
    TAILQ_INSERT_TAIL(&tenant->sessions, session, in_tenant);
    tenant->session_count++;
    return session;
}

struct session *session_find(struct tenant *tenant, const char *id)
{
    struct session *session;
    TAILQ_FOREACH (session, &tenant->sessions, in_tenant)
        if (text_equal(session->id, id))
            break;
    return session;
}

void session_free(struct tenant *tenant, struct session *session)
{
    if (session->task)
        session->task->session = NULL;
    TAILQ_REMOVE(&tenant->sessions, session, in_tenant);
    tenant->session_count--;
    free(session);
}

static struct session *session_of_job(struct tenant *tenant, uint32_t job)
{
    struct session *session;
    TAILQ_FOREACH (session, &tenant->sessions, in_tenant)
        if (session->job == job)
            break;
    return session;
}

static struct task *task_of_job(struct tenant *tenant, uint32_t job)
{
    struct task *task;
    TAILQ_FOREACH (task, &tenant->sent, in_sent)
        if (task->job == job)
            break;
    return task;
}

/* The numbers wrap, and a session may last until they do. */
uint32_t tenant_new_job(struct tenant *tenant)
{
    uint32_t *job = &tenant->last_job;
    while (++*job == 0 || session_of_job(tenant, *job) || task_of_job(tenant, *job))
        continue;
    return *job;
}

void tenant_send(struct tenant *tenant, uint32_t job, enum message type, const struct buffer *message)
{
    link_put(tenant->link, job, type, message ? message->data : NULL, message ? message->size : 0);
    link_flush(tenant->link);
}

void tenant_close(struct tenant *tenant, const struct error *err)
{
    if (!tenant->link)
        return;
    link_free(tenant->link);
    tenant->link = NULL;
    tenant->is_ready = false;
    supervisor_stop(&tenant->process);
    for (struct session *session = TAILQ_FIRST(&tenant->sessions), *next; session; session = next) {
        next = TAILQ_NEXT(session, in_tenant);
        session_free(tenant, session);
    }
    while (!TAILQ_EMPTY(&tenant->sent))
        task_finish(TAILQ_FIRST(&tenant->sent), err);
    while (!TAILQ_EMPTY(&tenant->queued))
        task_finish(TAILQ_FIRST(&tenant->queued), err);
}

static void lose(struct tenant *tenant, const struct error *err)
{
    if (!tenant->is_ready) {
        tenant->failure = *err;
        tenant->failed_us = clock_now_us();
    }
    if (tenant->server->serving)
        log_event(LEVEL_ERROR, "sandbox_lost", "tenant", tenant->name);
    tenant_close(tenant, err);
}

static void on_closed(void *tenant)
{
    struct error err;
    error_set(&err, ERROR_SANDBOX, "the sandbox's supervisor has died; the next request starts another");
    lose(tenant, &err);
}

static void take_opening(struct tenant *tenant, const struct frame *frame)
{
    struct error err;
    if (frame->header.type == MSG_READY) {
        buffer_free(&tenant->ready);
        buffer_add(&tenant->ready, frame->data, frame->header.size);
        tenant->is_ready = true;
        queue_wake(tenant->server);
    } else if (frame->header.type == MSG_FAILED) {
        result_take(&(struct result){ 0 }, frame, &err);
        err.kind = ERROR_UNAVAILABLE; /* even a bad option is the operator's, not the client's */
        lose(tenant, &err);
    }
}

static void on_frame(void *context, const struct frame *frame)
{
    struct tenant *tenant = context;
    if (!tenant->is_ready) {
        take_opening(tenant, frame);
        return;
    }
    struct task *task = task_of_job(tenant, frame->header.job);
    struct session *session = task ? NULL : session_of_job(tenant, frame->header.job);
    struct error err;
    if (task) {
        task_take(task, frame);
    } else if (session && frame->header.type == MSG_FAILED) {
        struct task *waiting = session->task;
        result_take(&(struct result){ 0 }, frame, &err);
        session_free(tenant, session);
        if (waiting)
            task_finish(waiting, &err);
    }
}

static void send_options(struct tenant *tenant)
{
    AUTO_BUFFER struct buffer record = { 0 };
    struct options options = tenant->server->config->options; /* borrows its text */
    /* The server keeps the queue. The first tenant's Sandbox also runs the probe, which must not wait in it.
     */
    options.concurrency = tenant->server->slots + (tenant == tenant->server->tenants);
    options_save(&options, &record);
    if (record.failed) /* a Sandbox must not open with some of its options */
        abort();
    tenant_send(tenant, 0, MSG_OPEN, &record);
}

int tenant_open(struct tenant *tenant, struct error *err)
{
    static const struct link_handlers handlers = { .frame = on_frame, .closed = on_closed };
    if (tenant->link)
        return 0;
    if (tenant->failed_us && clock_now_us() - tenant->failed_us < RESTART_AFTER_US) {
        *err = tenant->failure;
        return -1;
    }
    if (supervisor_launch(&tenant->process, &(struct launcher){ .program = PROCESS_SELF }, err) < 0)
        return -1;
    int fd = supervisor_connect(&tenant->process, err);
    tenant->link = fd < 0 ? NULL : link_new(tenant->server->events, fd, fd, &handlers, tenant);
    if (!tenant->link) {
        supervisor_stop(&tenant->process);
        return fd < 0 ? -1 : error_no_memory(err);
    }
    send_options(tenant);
    return 0;
}
