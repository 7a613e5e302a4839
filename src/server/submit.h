/* Makes tasks and queues them, unless the tenant is over its share or the server is shutting down. */
#pragma once

#include "server/task.h"

/* What a handler wants done. */
struct task_spec {
    enum message type;
    struct buffer *message;     /* taken; NULL for none */
    struct buffer *answer_data; /* the same; it is kept in the task for `answer` to read */
    struct session *session;    /* for all but RUN and SESSION */
    const char *checkpoint;     /* as in struct task, or NULL */
    uint64_t max_wait_us;       /* it is refused if it has not started by then; 0 for no limit */
    unsigned traits;            /* enum operation_trait */
    size_t supervisor;          /* for RUN and SESSION: which of the tenant's */
    bool streams, has_tools, is_grading;
    bool continues; /* it follows one that was admitted, so neither a cap nor a shutdown refuses it */
    /* Replies to `client`. It is not called after a fault, or if the client has gone. */
    void (*answer)(struct connection *client, const struct task *task);
};

struct refusal {
    enum problem problem;
    struct error err;
};

/* A number that none of the tenant's jobs has. */
uint32_t submit_new_job(struct supervisor *supervisor);
/* Queues the task, or refuses it. Either way the client gets an answer. */
void submit_task(struct connection *client, const struct task_spec *spec);
/* Queues a task that reports to `listener`, and never before this returns. NULL if it was refused. */
struct task *submit_for(struct tenant *tenant, const struct task_spec *spec, struct task_listener listener,
                        struct refusal *refusal);
/* How many of a tenant's commands and long polls may be under way. */
size_t submit_waiting_max(const struct tenant *tenant);
/* Queues a run of the server's own, which needs no slot. `probed` is called later if this returns true. */
bool submit_probe(struct tenant *tenant, struct buffer *record,
                  void (*probed)(struct task *task, const struct error *fault));
