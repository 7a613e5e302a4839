/* One request to a supervisor, from the queue to its answer. */
#pragma once

#include "client/result.h"
#include "server/stream.h"
#include "server/tenant.h"

enum operation_trait {
    OPERATION_CONCURRENT = 1 << 0,  /* it may be under way beside others and a snippet; the rest take turns */
    OPERATION_WAITS = 1 << 1,       /* it is meant to last: a command, or a long poll */
    OPERATION_STARTS_WORK = 1 << 2, /* it starts a process */
    OPERATION_HAS_RESULT = 1 << 3,  /* it is answered, logged and counted as a run is */
    OPERATION_TAKES_BYTES = 1 << 4, /* the request's body is its `data` */
    OPERATION_APPENDS = 1 << 5,
    OPERATION_IGNORES_UNKNOWN = 1 << 6, /* in its query */
    OPERATION_ON_CHECKPOINT = 1 << 7,   /* for a SNIPPET that saves or rolls back, and runs no code */
};

struct task;

/* For a task that answers no client itself, since it is one step of a request, or part of none. */
struct task_listener {
    void (*frame)(void *context, const struct frame *frame); /* optional; it must not end the task */
    /* Its session is free for the next task by then. `fault` is NULL if there is a result. */
    void (*ended)(void *context, const struct task *task, const struct error *fault);
    void *context;
};

struct task {
    struct tenant *tenant;
    struct connection *client; /* NULL once it has gone */
    struct session *session;   /* whose turn it has; NULL once that has ended */
    void (*answer)(struct connection *client, const struct task *task);
    void (*probed)(struct task *task, const struct error *fault);

    struct task_listener listener; /* its owner may clear it at any time */

    char id[TOKEN_BYTES]; /* empty unless it streams */
    /* Empty, or the id of a checkpoint that is freed with the task: one that its save made for a client that
     * has gone, or one that its session was to start from. */
    char checkpoint[TOKEN_BYTES];
    uint32_t job, session_job;
    enum message type;
    unsigned traits;      /* enum operation_trait */
    size_t request_bytes; /* its part of the tenant's `request_bytes` */
    size_t answer_bytes;  /* its part of the tenant's `concurrent_bytes` */
    struct buffer message, answer_data, tool_reply;
    struct result result;
    struct stream_carry carry;
    uint64_t created_us, queue_us;

    struct queue_entry turn;
    struct event *wait_timer; /* NULL if it may wait for any time */
    bool is_sent, in_session, in_tool, counts_as_session;
    bool is_grading;         /* see grade.h */
    struct grading *grading; /* the runs that it is waiting for, or NULL */
    TAILQ_ENTRY(task) in_sent;
};

static inline bool runs_code(enum message type)
{
    return type == MSG_RUN || type == MSG_SNIPPET;
}

struct task *task_find(struct tenant *tenant, const char *id);
/* Looks only among those that have been sent. */
struct task *task_of_job(struct tenant *tenant, uint32_t job);

/* The session's task, if it has one, goes on without it. */
void session_free(struct tenant *tenant, struct session *session);
/* Also tells the supervisor, which ends all that is under way in it. */
void session_close(struct tenant *tenant, struct session *session);

/* Ends its guest, or only the operation. The client gets a result whose status is `cancelled`. May free the
 * task. */
void task_cancel(struct task *task);
/* Frees a task that has not been sent, and does not answer its client. */
void task_withdraw(struct task *task);
/* Its client has gone. May free the task. */
void task_abandon(struct task *task);
/* For one that outlasts its connection: counts its message among the tenant's requests until it ends. */
void task_charge_message(struct task *task);
/* Puts its status and times in the log of a client's request. */
void task_log_result(const struct task *task, struct request_log *log);
/* Takes the JSON that answers its tool call. */
void task_resume(struct task *task, struct buffer *tool_reply);

/* Frees its `checkpoint`, and does not wait for the answer. */
void task_forget_checkpoint(const struct task *task);

/* The queue's handlers. */
bool task_may_start(void *task);
void task_start(void *task);

/* Takes a frame that the supervisor sent for it. May free the task. */
void task_take(struct task *task, const struct frame *frame);
/* Answers the client, with `fault` if that is not NULL, and frees the task. */
void task_finish(struct task *task, const struct error *fault);
