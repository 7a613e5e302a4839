#include "engine/sandbox.h"

#include "base/process.h"
#include "egress/egress.h"

#include <event2/event.h>

struct event_base *sandbox_events(const struct sandbox *sandbox)
{
    return sandbox->events;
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
    return sandbox->slots_held == 0 && TAILQ_EMPTY(&sandbox->queue);
}

size_t sandbox_running_jobs(const struct sandbox *sandbox)
{
    return sandbox->slots_held;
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
    event_active(sandbox->dispatcher, 0, 0);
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
    record_add_text(record, "python", description->python_version);
    if (description->image) {
        record_add_text(record, "image", description->image);
        record_add_text(record, "image_digest", description->image_digest);
    }
    AUTO_BUFFER struct buffer count = { 0 };
    buffer_printf(&count, "%zu", (size_t)sandbox->options.concurrency);
    record_add_text(record, "concurrency", buffer_text(&count));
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
    event_active(sandbox->dispatcher, 0, 0);
}

static int start_backend(struct sandbox *sandbox, const struct frame *frame, struct error *err)
{
    struct options *options = &sandbox->options;
    buffer_add(&sandbox->open_request, frame->data, frame->header.size);
    if (sandbox->open_request.failed)
        return error_no_memory(err);
    if (options_load(options, record_of(&sandbox->open_request), err) < 0)
        return -1;
    if (options->concurrency == 0)
        options->concurrency = process_cores();
    options->fresh |= options->explain;
    options->warm &= !sandbox_is_single_use(sandbox);
    /* A tier's agent has no network, and tunnels its guests' connections to the proxy outside. */
    bool is_agent = record_text(record_of(&sandbox->open_request), "_agent") != NULL;
    if (options->allow_hosts.count > 0 && !is_agent &&
        !(sandbox->egress = egress_new(sandbox->events, options, err)))
        return -1;
    sandbox->backend = backend_new(sandbox, err);
    return sandbox->backend ? 0 : -1;
}

void sandbox_receive(struct sandbox *sandbox, struct link *client, const struct frame *frame)
{
    struct error err;
    if (frame->header.type != MSG_OPEN) {
        jobs_receive(sandbox, client, frame);
    } else if (sandbox->state == SANDBOX_NEW) {
        sandbox->state = SANDBOX_OPENING;
        sandbox->opener = client;
        if (start_backend(sandbox, frame, &err) < 0)
            sandbox_failed(sandbox, &err);
    }
}

void sandbox_forget(struct sandbox *sandbox, const struct link *client)
{
    if (sandbox->opener == client)
        sandbox->opener = NULL;
    jobs_abandon(sandbox, client);
}

static void on_dispatch(evutil_socket_t fd, short what, void *sandbox)
{
    (void)fd, (void)what;
    jobs_dispatch(sandbox);
}

int sandbox_init(struct sandbox *sandbox)
{
    *sandbox = (struct sandbox){ .events = event_base_new() };
    TAILQ_INIT(&sandbox->jobs);
    TAILQ_INIT(&sandbox->queue);
    options_init(&sandbox->options);
    if (sandbox->events)
        sandbox->dispatcher = event_new(sandbox->events, -1, 0, on_dispatch, sandbox);
    return sandbox->dispatcher && sandbox->options.isolation ? 0 : -1;
}

void sandbox_close(struct sandbox *sandbox)
{
    if (sandbox->backend)
        sandbox->backend->free(sandbox->backend);
    egress_free(sandbox->egress);
    event_free(sandbox->dispatcher);
    event_base_free(sandbox->events);
    buffer_free(&sandbox->open_request);
    options_free(&sandbox->options);
}
