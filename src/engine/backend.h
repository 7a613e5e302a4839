/* A backend runs jobs behind one kind of boundary. Queueing, options and clients are above it. */
#pragma once

#include "engine/job.h"

struct event_base;

struct backend {
    /* Starts job->request, a RUN or SESSION. Not called before sandbox_ready(). */
    void (*start)(struct backend *backend, struct job *job);
    /* A later message for a started job. A SNIPPET has been parsed into job->request. */
    void (*deliver)(struct backend *backend, struct job *job, const struct frame *frame);
    /* The client has gone: end the job's guest, and use the job no more. */
    void (*abandon)(struct backend *backend, struct job *job);
    /* Ends every process and removes all it made, waiting if it must. No job is left by now. */
    void (*free)(struct backend *backend);
};

/* What a backend may know of its Sandbox. */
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

/* Picks the backend for the Sandbox's `isolation`, and starts it. */
struct backend *backend_new(struct sandbox *sandbox, struct error *err);
