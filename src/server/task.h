/* One request to a supervisor, from the queue to its answer. */
#pragma once

#include "client/result.h"
#include "server/stream.h"
#include "server/tenant.h"

struct task;

/* What a handler wants done. */
struct order {
    enum message type;
    struct buffer *message;  /* taken; NULL for none */
    struct buffer *note;     /* the same; it is kept for `answer` */
    struct session *session; /* for all but RUN and SESSION */
    bool streams, has_tools;
    /* Replies to `client`. It is not called after a fault, or if the client has gone. */
    void (*answer)(struct connection *client, const struct task *task);
};

struct task {
    struct tenant *tenant;
    struct connection *client; /* NULL once it has gone */
    struct session *session;   /* NULL once it has ended */
    void (*answer)(struct connection *client, const struct task *task);
    void (*probed)(struct task *task, const struct error *fault);

    char id[TOKEN_BYTES]; /* only a streamed one has it */
    uint32_t job;
    enum message type;
    struct buffer message, note, tool_reply;
    struct result result;
    struct stream_carry carry;
    uint64_t created_us, queue_us;

    bool needs_slot, has_slot, is_queued, is_sent;
    bool in_session, in_tool, counts_as_session;
    TAILQ_ENTRY(task) in_queue, in_sent;
};

/* Queues the order, or refuses it. Either way the client gets its answer. */
void task_submit(struct connection *client, const struct order *order);
/* A run of the server's own, ahead of the queue. If this returns true, `probed` is called later. */
bool task_probe(struct tenant *tenant, struct buffer *record,
                void (*probed)(struct task *task, const struct error *fault));
struct task *task_find(struct tenant *tenant, const char *id);

/* Ends its guest. The client gets a result whose status is `cancelled`. May free the task. */
void task_cancel(struct task *task);
/* Its client has gone. May free the task. */
void task_abandon(struct task *task);
/* Takes the JSON that answers its tool call. */
void task_resume(struct task *task, struct buffer *tool_reply);

/* For the queue and the tenant. */
void task_send(struct task *task);
void task_take(struct task *task, const struct frame *frame);
/* Answers the client, with `fault` if that is not NULL, and frees the task. */
void task_finish(struct task *task, const struct error *fault);
