/* A run, a session or an operation in a session, as a backend sees it. */
#pragma once

#include "base/queue.h"
#include "supervisor/totals.h"
#include "untrusted/link.h"
#include "untrusted/operation.h"

#include <sys/queue.h>

#define SESSION_NAME_BYTES 33

struct sandbox;

struct job {
    struct sandbox *sandbox;
    struct link *client;
    uint32_t id;            /* the client's name for it */
    uint64_t serial;        /* unique in this supervisor */
    struct limits limits;   /* those it started with */
    struct request request; /* the latest RUN, SESSION or SNIPPET; its record lasts until it is answered */
    bool is_session;
    struct operation_request operation; /* its `kind` is NULL in a run or a session */
    struct job *session;                /* an operation's; NULL once that has gone */
    void *state;                        /* the backend's */

    /* The rest is the scheduler's. */
    char name[SESSION_NAME_BYTES];
    struct buffer request_bytes, reply_bytes;
    struct frame waiting; /* the message that is queued for a slot */
    struct queue_entry turn;
    bool started, busy, in_tool;
    bool is_paired;   /* see pair.h */
    struct job *peer; /* NULL once that has ended */
    unsigned denials;
    struct holding holding;
    struct proxy_job *proxy; /* NULL until its first connection */
    struct tunnel *tunnel;   /* in its place, in a tier's agent */
    TAILQ_ENTRY(job) in_sandbox;
};

/* Sends part of an answer: output, a file, a value. It goes at once only if the request streams. */
void job_send(struct job *job, enum message type, const void *data, size_t size);
/* Adds to the result's `denied`, up to a bound. `target` may be hostile. */
void job_deny(struct job *job, const char *kind, const char *target);
/* Gives the proxy a connection that the guest made to its proxy port. Takes `fd`, which is any stream socket.
 */
void job_connect(struct job *job, int fd);
/* Passes a TOOL_CALL on, and gives up the job's slot until the reply is delivered. */
void job_call_tool(struct job *job, const void *data, size_t size);

/* Records what the job holds now. Returns the Sandbox's total that it passed by growing, or LIMIT_COUNT. */
enum limit job_hold(struct job *job, struct holding now);
/* How a job ends that has passed this total. */
static inline enum status status_for_total(enum limit total)
{
    return total == LIMIT_TOTAL_MEMORY ? STATUS_MEMORY_LIMIT : STATUS_CRASHED;
}

/* Fails if its Sandbox can have no checkpoints. */
int job_check_checkpoints(const struct job *job, struct error *err);

/* These answer the outstanding request. After them a session goes on, unless the outcome says otherwise. */
void job_result(struct job *job, const struct outcome *outcome);
void job_done(struct job *job);
void job_refuse(struct job *job, const struct error *err);
/* Ends the job, even an idle session: the client finds the error when it next reads. */
void job_fail(struct job *job, const struct error *err);

/*
 * job_fail(), job_result() of a run or an operation, and job_result() with `session_ended` but not
 * `keeps_files` free the job. The backend lets go of it first, and is not told again.
 */
