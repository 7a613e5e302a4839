/* A run or a session, as a backend sees it. */
#pragma once

#include "engine/request.h"
#include "wire/link.h"

#include <sys/queue.h>

struct sandbox;

struct job {
    struct sandbox *sandbox;
    struct link *client;
    uint32_t id;            /* the client's name for it */
    uint64_t serial;        /* unique in this supervisor */
    struct limits limits;   /* those it started with */
    struct request request; /* the latest RUN, SESSION or SNIPPET; its record lasts until it is answered */
    bool is_session;
    void *state; /* the backend's */

    /* The rest is the scheduler's. */
    struct buffer request_bytes, reply_bytes;
    struct frame waiting; /* the message that is queued for a slot */
    bool started, busy, in_tool, queued, holds_slot;
    unsigned denials;
    struct egress_job *egress; /* NULL until its first connection */
    struct tunnel *tunnel;     /* in its place, in a tier's agent */
    TAILQ_ENTRY(job) in_sandbox, in_queue;
};

/* Sends part of an answer: output, a file, a value. It goes at once only if the request streams. */
void job_send(struct job *job, enum message type, const void *data, size_t size);
/* Adds to the result's `denied`, up to a bound. `target` may be hostile. */
void job_deny(struct job *job, const char *kind, const char *target);
/* Gives the proxy a connection that the guest made to its doorway. Takes `fd`, which is any stream socket. */
void job_connect(struct job *job, int fd);
/* Passes a TOOL_CALL on, and gives up the job's slot until the reply is delivered. */
void job_call_tool(struct job *job, const void *data, size_t size);

/* These answer the outstanding request. After them a session goes on, unless the outcome says otherwise. */
void job_result(struct job *job, const struct outcome *outcome);
void job_done(struct job *job);
void job_refuse(struct job *job, const struct error *err);
/* Ends the job, even an idle session: the client finds the error when it next reads. */
void job_fail(struct job *job, const struct error *err);

/*
 * job_fail(), job_result() of a run, and job_result() with `session_ended` free the job.
 * The backend lets go of it first, and is not told again.
 */
