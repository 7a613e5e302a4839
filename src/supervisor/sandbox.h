/* The supervisor's state. Private to this folder: backends see it through backend.h. */
#pragma once

#include "limits/cgroup.h"
#include "supervisor/backend.h"
#include "supervisor/spawner_link.h"

TAILQ_HEAD(job_list, job);

struct sandbox {
    struct event_base *events;
    struct options options;
    struct buffer open_request;
    const struct tier *tiers;
    struct backend *backend;
    struct identity user;
    struct cgroup_tree *cgroups; /* or NULL */
    struct spawner_link spawner;
    struct event *spawner_death;
    struct event *application_death; /* a base/watch.h, until the spawner takes that over; or NULL */
    struct strings notices;
    struct totals totals;
    struct checkpoints checkpoints;
    bool is_confined;              /* until then, no job is read */
    struct proxy_link *proxy_link; /* the proxy; NULL without allow_hosts */
    enum {
        SANDBOX_NEW,
        SANDBOX_OPENING,
        SANDBOX_OPEN,
        SANDBOX_FAILED
    } state;
    struct link *opener; /* waits for READY */
    struct error failure;

    struct job_list jobs;
    struct queue queue; /* has no slots until the Sandbox has opened or failed */
    struct queue_group queued_jobs;
    uint64_t jobs_made;
};

int sandbox_init(struct sandbox *sandbox, const struct tier *tiers);
/* In choose_tier.c. Settles the option `isolation`, and returns its tier, or NULL. */
const struct tier *sandbox_choose_tier(struct sandbox *sandbox, struct error *err);
/* In open.c. Acts on `open_request`, and leaves the supervisor confined. */
int sandbox_open(struct sandbox *sandbox, struct error *err);
/* Acts on any message from a client. */
void sandbox_receive(struct sandbox *sandbox, struct link *client, const struct frame *frame);
void sandbox_forget(struct sandbox *sandbox, const struct link *client);
void sandbox_close(struct sandbox *sandbox);

/* The scheduler, in job.c. */
void jobs_receive(struct sandbox *sandbox, struct link *client, const struct frame *frame);
/* Makes a job of a RUN's record, which it takes. If that is refused, it tells the client and returns NULL. */
struct job *jobs_add_unqueued(struct sandbox *sandbox, struct link *client, uint32_t id,
                              struct buffer *record);
/* The queue calls this when a job gets a slot. */
void jobs_start(void *job);
void jobs_abandon(struct sandbox *sandbox, const struct link *client);
void jobs_send_error(struct link *client, uint32_t id, const struct error *err);
