/* A backend runs jobs behind one kind of boundary. Queueing, options and clients are above it. */
#pragma once

#include "confine/identity.h"
#include "supervisor/checkpoints.h"
#include "supervisor/job.h"

struct event_base;

struct backend {
    /*
     * Starts the boundary through the spawner, just before the supervisor confines itself. It must read
     * nothing from a guest. It adds to `folders` those beneath which the supervisor will need files.
     */
    int (*launch)(struct backend *backend, struct fds *folders, struct error *err);
    /* Starts job->request, a RUN, SESSION or OPERATION. Not called before sandbox_ready(). */
    void (*start)(struct backend *backend, struct job *job);
    /* A later message for a started job. A SNIPPET has been parsed into job->request. */
    void (*deliver)(struct backend *backend, struct job *job, const struct frame *frame);
    /* The client has gone: end the job's guest, and use the job no more. */
    void (*abandon)(struct backend *backend, struct job *job);
    /* Ends every process and removes all it made, waiting if it must. No job is left by now. */
    void (*free)(struct backend *backend);
};

/* One value of `isolation`, or what an agent runs inside a tier's kernel. */
struct tier {
    const char *name; /* NULL ends a list */
    /* Reads the host, and adds to the spawner's set-up (protocol/spawn.h). It starts no process that stays.
     */
    struct backend *(*prepare)(struct sandbox *sandbox, struct buffer *spawner_setup, struct error *err);
    const char *cgroup_layer; /* the layer that a cgroup gives it, or NULL if it uses none */
    bool is_unconfined;       /* only for an agent that must stay root in its kernel to make cells */
    /* Only for a tier that makes no namespaces, not even for hutch's own processes. */
    int (*choose_user)(struct sandbox *sandbox, struct identity *user, struct error *err);
};

#define WASM_ON_LANDLOCK_TIER "wasm on landlock"

/* What a backend may know of its Sandbox. */
struct spawner_link *sandbox_spawner(struct sandbox *sandbox);
/* NULL if the host gives no cgroup. */
struct cgroup_tree *sandbox_cgroups(const struct sandbox *sandbox);
struct checkpoints *sandbox_checkpoints(struct sandbox *sandbox);
/* Who guests are on the host. */
struct identity sandbox_user(const struct sandbox *sandbox);
/* What the application is told when the Sandbox has opened. */
struct strings *sandbox_notices(struct sandbox *sandbox);
struct event_base *sandbox_events(const struct sandbox *sandbox);
const struct options *sandbox_options(const struct sandbox *sandbox);
/* True if the client will send one job at most, so that nothing is worth preparing for a second. */
bool sandbox_is_single_use(const struct sandbox *sandbox);
/* True if no job is running or waiting to. */
bool sandbox_is_idle(const struct sandbox *sandbox);
size_t sandbox_running_jobs(const struct sandbox *sandbox);
/* The interpreter of the client, if that is a Python program; else NULL. */
const char *sandbox_default_python(const struct sandbox *sandbox);
/* The record that opened it. */
struct record sandbox_open_request(const struct sandbox *sandbox);

struct description {
    struct strings layers;
    const char *python_version;
    const char *image, *image_digest; /* or NULL */
};

/*
 * A backend calls one of these, once, when it has shown that it can run a guest or has found that it cannot.
 * sandbox_ready() checks `require` against the layers. Neither frees the backend before it returns.
 */
void sandbox_ready(struct sandbox *sandbox, const struct description *description);
void sandbox_failed(struct sandbox *sandbox, const struct error *err);
