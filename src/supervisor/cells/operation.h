/*
 * A session's operations; untrusted/operation.h lists them. The session's *service* performs them. That is a
 * process inside the cell (guest/service), with the guest's rights and no more of our trust. It is started
 * for the first operation that needs it.
 *
 *   operation.c          one operation: its limits and its answer
 *   operation_direct.c   those that need no service
 *   service.c            the service's start, socket and end
 */
#pragma once

#include "limits/limiter.h"
#include "supervisor/job.h"

struct run;

struct operation {
    struct run *run;
    struct job *job; /* NULL once its client has gone; it stays until the service has ended it */
    uint32_t id;
    struct event *timer;
    struct outcome outcome;
    struct usage before;
    uint64_t request_bytes, started_us, output_left, file_bytes_left, files_left;
    bool is_start, is_sent, is_stopping, has_value;
    TAILQ_ENTRY(operation) in_service;
};

struct service {
    struct link *link; /* NULL while there is no service */
    bool is_ready;
    TAILQ_HEAD(, operation) operations; /* oldest first */
    size_t operation_count;
    uint64_t request_bytes;  /* of the operations that it has been sent, and has not answered */
    size_t background_count; /* processes that a client started, and that the service has not seen end */
    uint32_t operations_made;
};

/* While this holds, the session is not paused. Only a client can make it so. */
static inline bool service_is_busy(const struct service *service)
{
    return service->operation_count > 0 || service->background_count > 0;
}

void operation_start(struct run *run, struct job *job);
void operation_cancel(struct operation *operation);
void operation_abandon(struct operation *operation);
/* After a measurement. */
void operations_check_cpu(struct run *run);
/* Answers all of them: with a result like `outcome`, or with `err` if that is not NULL. */
void operations_end(struct run *run, const struct outcome *outcome, const struct error *err);

/* For service.c. */
void operation_send(struct operation *operation);
enum admission operation_admit(struct operation *operation, const struct frame_header *header);
void operation_take(struct operation *operation, const struct frame *frame);

/* Returns true if it has answered, which frees the job. */
bool operation_answer_directly(struct run *run, struct job *job);
/* Why the session can have no service, or NULL. */
const char *service_obstacle(const struct run *run);
/* Starts the service if an operation waits for it and the interpreter is free to, and sends what waits. */
void service_advance(struct run *run);
void service_close(struct service *service);
