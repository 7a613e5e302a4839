#include "base/clock.h"
#include "container/run.h"
#include "wire/guest.h"

#include <event2/event.h>

/* What may wait for a guest that does not read, beyond one request and one tool's answer. */
#define BACKLOG_SLACK_BYTES ((size_t)1 << 20)

static void tell_guest(struct run *run, enum message type, const void *data, size_t size)
{
    if (!run->cell->control)
        return;
    link_put(run->cell->control, 0, type, data, size);
    link_flush(run->cell->control);
}

void converse_send_request(struct run *run)
{
    const struct request *request = &run->job->request;
    AUTO_BUFFER struct buffer record = { 0 };
    struct record fields = request->record;
    /* A share above the Sandbox's is of use only if thread pools grow with it. */
    if (request->type != MSG_SNIPPET && request->limits.cpus_milli != run->pool->options->limits.cpus_milli) {
        AUTO_STRINGS struct strings variables = { 0 };
        view_variables(run->pool->options, request->limits.cpus_milli, &variables);
        record_add_texts(&record, "env", &variables);
    }
    for (struct field field; record_next(&fields, &field);) {
        bool has_gone = text_equal(field.name, "file") || text_equal(field.name, "filename") ||
                        (text_equal(field.name, "stdin") && request->type == MSG_RUN);
        if (!has_gone)
            record_add(&record, field.name, field.data, field.size);
    }
    if (request->filename)
        record_add_text(&record, "filename", request->filename);
    run->backlog_max_bytes = record.size + request->limits.tool_size_bytes + BACKLOG_SLACK_BYTES;
    tell_guest(run, request->type, record.data, record.size);
}

static void refuse_tool(struct run *run, enum limit limit, const char *why)
{
    AUTO_BUFFER struct buffer reply = { 0 };
    if (limit != LIMIT_COUNT)
        run->step.outcome.limits_hit |= 1U << limit;
    buffer_printf(&reply, "{\"type\":\"ToolError\",\"message\":\"%s\"}", why);
    tell_guest(run, MSG_TOOL_REPLY, reply.data, reply.size);
}

static enum admission admit_tool_call(struct run *run, const struct frame_header *header)
{
    const struct limits *limits = &run->job->request.limits;
    if (link_queued_bytes(run->cell->control) > run->backlog_max_bytes)
        return ADMIT_REFUSE;
    if (run->state != RUN_ACTIVE || run->step.has_verdict)
        refuse_tool(run, LIMIT_COUNT, "tools cannot be called now");
    else if (++run->step.tool_calls > limits->tool_calls)
        refuse_tool(run, LIMIT_TOOL_CALLS, "too many tool calls; the limit is tool_calls");
    else if (header->size > limits->tool_size_bytes)
        refuse_tool(run, LIMIT_TOOL_SIZE, "the arguments are too large; the limit is tool_size");
    else
        return ADMIT_KEEP;
    return ADMIT_SKIP;
}

enum admission converse_admit(void *context, const struct frame_header *header)
{
    struct run *run = context;
    if (!guest_may_send(header, run->job->is_session ? PHASE_SNIPPET : PHASE_RUN))
        return ADMIT_REFUSE;
    if (header->type == MSG_TOOL_CALL)
        return admit_tool_call(run, header);
    if (run->state == RUN_IDLE || run->state == RUN_RETURNED)
        return ADMIT_SKIP;
    if (header->type == MSG_VALUE &&
        (run->step.has_value || !(run->job->is_session || run->job->request.is_call)))
        return ADMIT_SKIP;
    if (header->type == MSG_VALUE || header->type == MSG_DISPLAY)
        return streams_charge(&run->streams, header->size) == header->size ? ADMIT_KEEP : ADMIT_SKIP;
    return header->type == MSG_EXCEPTION && run->step.raised ? ADMIT_SKIP : ADMIT_KEEP;
}

static void call_tool(struct run *run, const struct frame *frame)
{
    if (run->state != RUN_ACTIVE || !strings_has(&run->tools, frame->data)) {
        job_deny(run->job, "tool", frame->data);
        refuse_tool(run, LIMIT_COUNT, "there is no such tool");
        return;
    }
    /* The clock stops while the host works, so the guest must stop too. */
    if (run_pause(run, RUN_IN_TOOL) < 0)
        run_end(run);
    else
        job_call_tool(run->job, frame->data, frame->header.size);
}

void converse_tool_reply(struct run *run, const struct frame *frame)
{
    struct step *step = &run->step;
    uint64_t away_us = clock_now_us() - step->paused_us;
    step->started_us += away_us;
    step->deadline_us += away_us;
    run->state = RUN_ACTIVE;
    if (frame->header.size > run->job->request.limits.tool_size_bytes)
        refuse_tool(run, LIMIT_TOOL_SIZE, "the answer is too large; the limit is tool_size");
    else
        tell_guest(run, MSG_TOOL_REPLY, frame->data, frame->header.size);
    watch_arm(run);
    if (cell_pause(run->cell, false) < 0)
        run_end(run);
}

static void take_exit(struct run *run, uint8_t code)
{
    if (run->state == RUN_ENDING)
        return;
    run->step.outcome.exit_code = code;
    run->exit_known = true;
    run_end(run);
}

void converse_frame(void *context, const struct frame *frame)
{
    struct run *run = context;
    struct step *step = &run->step;
    uint32_t type = frame ? frame->header.type : 0;
    if (!frame) {
        /* A session that cannot be spoken to is over. */
        if (run->job->is_session)
            watch_end_soon(run);
    } else if (type == MSG_GUEST_EXIT) {
        take_exit(run, (uint8_t)frame->data[0]);
    } else if (type == MSG_GUEST_MET) {
        step->outcome.limits_hit |= 1U << frame->data[0];
    } else if (type == MSG_TOOL_CALL) {
        call_tool(run, frame);
    } else if (type == MSG_GUEST_DONE && run->state == RUN_ACTIVE) {
        step->returned = frame->data[0] == 0;
        run->state = RUN_RETURNED;
        event_active(run->timer, 0, 0);
    } else if (type != MSG_GUEST_DONE && run->state != RUN_IDLE) {
        step->raised |= type == MSG_EXCEPTION;
        step->has_value |= type == MSG_VALUE;
        step->returned |= type == MSG_VALUE && !run->job->is_session;
        job_send(run->job, type, frame->data, frame->header.size);
    }
}
