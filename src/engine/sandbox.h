/* The supervisor's state. Private to the engine: backends see it through backend.h. */
#pragma once

#include "engine/backend.h"

TAILQ_HEAD(job_list, job);

struct sandbox {
    struct event_base *events;
    struct options options;
    struct buffer open_request;
    struct backend *backend;
    struct egress *egress; /* the proxy; NULL without allow_hosts */
    enum {
        SANDBOX_NEW,
        SANDBOX_OPENING,
        SANDBOX_OPEN,
        SANDBOX_FAILED
    } state;
    struct link *opener; /* waits for READY */
    struct error failure;

    struct job_list jobs, queue;
    struct event *dispatcher;
    uint64_t slots_held, jobs_made;
};

int sandbox_init(struct sandbox *sandbox);
/* Acts on any message from a client. */
void sandbox_receive(struct sandbox *sandbox, struct link *client, const struct frame *frame);
void sandbox_forget(struct sandbox *sandbox, const struct link *client);
void sandbox_close(struct sandbox *sandbox);

/* The scheduler, in job.c. */
void jobs_receive(struct sandbox *sandbox, struct link *client, const struct frame *frame);
void jobs_dispatch(struct sandbox *sandbox);
void jobs_abandon(struct sandbox *sandbox, const struct link *client);
void jobs_send_error(struct link *client, uint32_t id, const struct error *err);
