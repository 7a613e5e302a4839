#include "supervisor/sandbox.h"

#include "base/watch.h"
#include "supervisor/proxy_link.h"
#include "untrusted/option_text.h"

#include <event2/event.h>

struct event_base *sandbox_events(const struct sandbox *sandbox)
{
    return sandbox->events;
}

struct spawner_link *sandbox_spawner(struct sandbox *sandbox)
{
    return &sandbox->spawner;
}

struct cgroup_tree *sandbox_cgroups(const struct sandbox *sandbox)
{
    return sandbox->cgroups;
}

struct checkpoints *sandbox_checkpoints(struct sandbox *sandbox)
{
    return &sandbox->checkpoints;
}

struct identity sandbox_user(const struct sandbox *sandbox)
{
    return sandbox->user;
}

struct strings *sandbox_notices(struct sandbox *sandbox)
{
    return &sandbox->notices;
}

const struct options *sandbox_options(const struct sandbox *sandbox)
{
    return &sandbox->options;
}

bool sandbox_is_single_use(const struct sandbox *sandbox)
{
    return record_text(record_of(&sandbox->open_request), "_single_use") != NULL;
}

bool sandbox_is_idle(const struct sandbox *sandbox)
{
    return sandbox->queue.slots_taken == 0 && sandbox->queue.waiting_count == 0;
}

size_t sandbox_running_jobs(const struct sandbox *sandbox)
{
    return sandbox->queue.slots_taken;
}

const char *sandbox_default_python(const struct sandbox *sandbox)
{
    return record_text(record_of(&sandbox->open_request), "_default_python");
}

struct record sandbox_open_request(const struct sandbox *sandbox)
{
    return record_of(&sandbox->open_request);
}

void sandbox_failed(struct sandbox *sandbox, const struct error *err)
{
    if (sandbox->state != SANDBOX_OPENING)
        return;
    sandbox->state = SANDBOX_FAILED;
    sandbox->failure = *err;
    if (sandbox->opener)
        jobs_send_error(sandbox->opener, 0, err);
    queue_set_slots(&sandbox->queue, 1); /* each job then fails in its turn */
}

static int check_required(const struct strings *required, const struct strings *layers, struct error *err)
{
    for (size_t i = 0; i < required->count; i++) {
        if (strings_has(layers, required->items[i]))
            continue;
        error_set(err, ERROR_UNAVAILABLE,
                  "the required layer \"%.40s\" is not in force here; these are:", required->items[i]);
        for (size_t j = 0; j < layers->count; j++)
            error_append(err, " %s", layers->items[j]);
        return error_append(err, ". Run `hutch doctor` to see why");
    }
    return 0;
}

static void describe(const struct sandbox *sandbox, const struct description *description,
                     struct buffer *record)
{
    record_add_text(record, "isolation", sandbox->options.isolation);
    record_add_texts(record, "layer", &description->layers);
    record_add_texts(record, "notice", &sandbox->notices);
    record_add_text(record, "python", description->python_version);
    if (description->image) {
        record_add_text(record, "image", description->image);
        record_add_text(record, "image_digest", description->image_digest);
    }
    AUTO_BUFFER struct buffer count = { 0 };
    buffer_printf(&count, "%zu", (size_t)sandbox->options.concurrency);
    record_add_text(record, "concurrency", buffer_text(&count));
    if (sandbox->checkpoints.write_fd >= 0)
        record_add_text(record, "checkpoints", "");
    limits_save(&sandbox->options.limits, record);
}

void sandbox_ready(struct sandbox *sandbox, const struct description *description)
{
    AUTO_BUFFER struct buffer record = { 0 };
    struct error err;
    if (sandbox->state != SANDBOX_OPENING)
        return;
    if (check_required(&sandbox->options.require, &description->layers, &err) < 0) {
        sandbox_failed(sandbox, &err);
        return;
    }
    sandbox->state = SANDBOX_OPEN;
    describe(sandbox, description, &record);
    if (sandbox->opener) {
        link_put(sandbox->opener, 0, MSG_READY, record.data, record.size);
        link_flush(sandbox->opener);
    }
    queue_set_slots(&sandbox->queue, sandbox->options.concurrency);
}

static void take_open(struct sandbox *sandbox, struct link *client, const struct frame *frame)
{
    struct error err;
    sandbox->state = SANDBOX_OPENING;
    sandbox->opener = client;
    buffer_add(&sandbox->open_request, frame->data, frame->header.size);
    sandbox->is_confined = sandbox_open(sandbox, &err) == 0;
    if (sandbox->is_confined)
        return;
    /* What the backend has scheduled must not run with the application's privileges. */
    if (sandbox->backend)
        sandbox->backend->free(sandbox->backend);
    sandbox->backend = NULL;
    sandbox_failed(sandbox, &err);
}

void sandbox_receive(struct sandbox *sandbox, struct link *client, const struct frame *frame)
{
    uint32_t type = frame->header.type;
    if (type == MSG_OPEN && sandbox->state == SANDBOX_NEW)
        take_open(sandbox, client, frame);
    else if (type != MSG_OPEN && sandbox->is_confined)
        jobs_receive(sandbox, client, frame);
    else if (type == MSG_RUN || type == MSG_PAIR || type == MSG_SESSION || type == MSG_OPERATION ||
             type == MSG_FORGET)
        jobs_send_error(client, frame->header.job, &sandbox->failure);
}

void sandbox_forget(struct sandbox *sandbox, const struct link *client)
{
    if (sandbox->opener == client)
        sandbox->opener = NULL;
    jobs_abandon(sandbox, client);
}

int sandbox_init(struct sandbox *sandbox, const struct tier *tiers)
{
    static const struct queue_handlers handlers = { .start = jobs_start };
    *sandbox = (struct sandbox){ .events = watch_new_base(),
                                 .tiers = tiers,
                                 .failure = { ERROR_SANDBOX, "the Sandbox is not open" } };
    TAILQ_INIT(&sandbox->jobs);
    options_init(&sandbox->options);
    if (!sandbox->events || queue_init(&sandbox->queue, sandbox->events, &handlers) < 0 ||
        checkpoints_init(&sandbox->checkpoints, sandbox->events, &sandbox->totals) < 0)
        return -1;
    queue_add_group(&sandbox->queue, &sandbox->queued_jobs);
    return sandbox->options.isolation ? 0 : -1;
}

void sandbox_close(struct sandbox *sandbox)
{
    if (sandbox->backend)
        sandbox->backend->free(sandbox->backend);
    checkpoints_close(&sandbox->checkpoints);
    proxy_link_free(sandbox->proxy_link);
    cgroup_tree_free(sandbox->cgroups);
    if (sandbox->spawner_death)
        event_free(sandbox->spawner_death);
    watch_free(sandbox->application_death);
    spawner_close(&sandbox->spawner);
    strings_free(&sandbox->notices);
    queue_free(&sandbox->queue);
    event_base_free(sandbox->events);
    buffer_free(&sandbox->open_request);
    options_free(&sandbox->options);
}
