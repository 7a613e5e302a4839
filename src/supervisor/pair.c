#include "supervisor/pair.h"

#include "supervisor/sandbox.h"
#include "untrusted/record.h"

#include <stdlib.h>

/* A guest cuts a longer message into parts, and the runs' time limits bound how many there can be. */
#define MESSAGE_MAX_SIZE "512k"
#define MESSAGES_MAX "1000000000"

/* Returns NULL if the run was refused, which its client has been told. */
static struct job *add_run(struct sandbox *sandbox, struct link *client, uint32_t id, struct record run)
{
    AUTO_BUFFER struct buffer record = { 0 };
    buffer_add(&record, run.data, run.size);
    record_add_text(&record, "tool", "peer");
    record_add_text(&record, "tool_size", MESSAGE_MAX_SIZE);
    record_add_text(&record, "tool_calls", MESSAGES_MAX);
    struct job *job = jobs_add_unqueued(sandbox, client, id, &record);
    if (job)
        job->is_paired = true;
    return job;
}

static void give_turn(struct job *job, const char *message, size_t size)
{
    if (job->in_tool) {
        buffer_free(&job->reply_bytes);
        buffer_add(&job->reply_bytes, message, size);
        job->waiting = (struct frame){ { .size = (uint32_t)job->reply_bytes.size, .type = MSG_TOOL_REPLY },
                                       job->reply_bytes.data };
        job->in_tool = false;
    } else if (job->started || job->turn.is_waiting) {
        return; /* it has the turn already */
    }
    queue_add(&job->sandbox->queued_jobs, &job->turn, job, QUEUE_RESUMED);
}

static void say_peer_ended(struct job *job)
{
    give_turn(job, "null", strlen("null"));
}

void pair_begin(struct sandbox *sandbox, struct link *client, const struct frame *frame)
{
    struct record record = { frame->data, frame->header.size };
    const char *second_id = record_text(record, "second_job");
    struct job *first = add_run(sandbox, client, frame->header.job, record_nested(record, "first"));
    struct job *second = add_run(sandbox, client, (uint32_t)strtoul(second_id ? second_id : "", NULL, 10),
                                 record_nested(record, "second"));
    if (first && second) {
        first->peer = second;
        second->peer = first;
    }
    struct job *starter = first ? first : second;
    if (starter)
        queue_add(&sandbox->queued_jobs, &starter->turn, starter, QUEUE_NEW);
}

void pair_pass(struct job *job, const char *call, size_t size)
{
    struct field message;
    if (job->peer && pair_split(call, size, &message))
        give_turn(job->peer, message.data, message.size);
    else
        say_peer_ended(job);
}

void pair_leave(struct job *job)
{
    if (!job->peer)
        return;
    job->peer->peer = NULL;
    say_peer_ended(job->peer);
}
