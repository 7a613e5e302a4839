#include "server/tenant_link.h"

#include "base/clock.h"
#include "server/log.h"
#include "server/task.h"
#include "untrusted/record.h"

#define RESTART_AFTER_US US_PER_S

/* As the launcher numbers them. */
static size_t index_of(const struct supervisor *supervisor)
{
    const struct tenant *tenant = supervisor->tenant;
    return (size_t)(tenant - tenant->server->tenants) * tenant->server->config->supervisor_count +
           (size_t)(supervisor - tenant->supervisors);
}

static struct task *find_any_task(const struct supervisor *supervisor)
{
    const struct tenant *tenant = supervisor->tenant;
    struct task *task;
    struct queue_entry *entry;
    TAILQ_FOREACH (task, &tenant->sent, in_sent)
        if (supervisor_of_job(tenant, task->job) == supervisor)
            return task;
    TAILQ_FOREACH (entry, &tenant->queued.waiting, in_group) {
        task = entry->owner;
        if (supervisor_of_job(tenant, task->job) == supervisor)
            return task;
    }
    return NULL;
}

static void supervisor_close(struct supervisor *supervisor, const struct error *err)
{
    struct tenant *tenant = supervisor->tenant;
    if (!supervisor->link)
        return;
    link_free(supervisor->link);
    supervisor->link = NULL;
    supervisor->is_ready = false;
    launcher_link_stop(tenant->server->launcher, index_of(supervisor));
    for (struct session *session = TAILQ_FIRST(&tenant->sessions), *next; session; session = next) {
        next = TAILQ_NEXT(session, in_tenant);
        if (supervisor_of_job(tenant, session->job) == supervisor)
            session_free(tenant, session);
    }
    /* A listener that hears of one task's end may withdraw others, so each search starts anew. */
    for (struct task *task; (task = find_any_task(supervisor));)
        task_finish(task, err);
}

void tenant_close(struct tenant *tenant, const struct error *err)
{
    for (size_t i = 0; i < tenant->server->config->supervisor_count; i++)
        supervisor_close(&tenant->supervisors[i], err);
}

static void handle_loss(struct supervisor *supervisor, const struct error *err)
{
    if (!supervisor->is_ready) {
        supervisor->failure = *err;
        supervisor->failed_us = clock_now_us();
    }
    if (supervisor->tenant->server->serving)
        log_event(LEVEL_ERROR, "sandbox_lost", "tenant", supervisor->tenant->name);
    supervisor_close(supervisor, err);
}

static void on_closed(void *supervisor)
{
    struct error err;
    error_set(&err, ERROR_SANDBOX, "the sandbox's supervisor has died; the next request starts another");
    handle_loss(supervisor, &err);
}

static void take_open_reply(struct supervisor *supervisor, const struct frame *frame)
{
    struct error err;
    if (frame->header.type == MSG_READY) {
        buffer_free(&supervisor->ready);
        buffer_add(&supervisor->ready, frame->data, frame->header.size);
        struct record ready = record_of(&supervisor->ready);
        for (struct field notice; record_find(&ready, "notice", &notice);)
            log_event(LEVEL_WARNING, "notice", "message", notice.data);
        supervisor->is_ready = true;
        queue_wake(&supervisor->tenant->server->queue);
    } else if (frame->header.type == MSG_FAILED) {
        result_take(&(struct result){ 0 }, frame, &err);
        err.kind = ERROR_UNAVAILABLE; /* a bad option is the operator's mistake, so it is no 400 */
        handle_loss(supervisor, &err);
    }
}

static void on_frame(void *context, const struct frame *frame)
{
    struct supervisor *supervisor = context;
    struct tenant *tenant = supervisor->tenant;
    if (!supervisor->is_ready) {
        take_open_reply(supervisor, frame);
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

int supervisor_open(struct supervisor *supervisor, struct error *err)
{
    static const struct link_handlers handlers = { .frame = on_frame, .closed = on_closed };
    struct server *server = supervisor->tenant->server;
    if (supervisor->link)
        return 0;
    if (supervisor->failed_us && clock_now_us() - supervisor->failed_us < RESTART_AFTER_US) {
        *err = supervisor->failure;
        return -1;
    }
    int fd = launcher_link_start(server->launcher, index_of(supervisor), err);
    supervisor->link = fd < 0 ? NULL : link_new(server->events, fd, fd, &handlers, supervisor);
    if (supervisor->link)
        return 0;
    launcher_link_stop(server->launcher, index_of(supervisor));
    return fd < 0 ? -1 : error_no_memory(err);
}
