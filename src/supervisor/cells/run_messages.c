#include "base/clock.h"
#include "supervisor/cells/input_file.h"
#include "supervisor/cells/run.h"
#include "untrusted/guest_frames.h"

#include <event2/event.h>

/* How much we queue for a guest that does not read, beyond one request and one tool's answer. */
#define BACKLOG_SLACK_BYTES ((size_t)1 << 20)

static void tell_guest(struct run *run, enum message type, const void *data, size_t size)
{
    if (!run->cell->control)
        return;
    link_put(run->cell->control, 0, type, data, size);
    link_flush(run->cell->control);
}

/* A cell starts with the variables for the Sandbox's limits. A larger share is of use only if thread pools
 * grow with it. */
static void add_own_variables(const struct run *run, struct buffer *record)
{
    const struct options *options = run->pool->options;
    const struct limits *own = &run->job->request.limits;
    AUTO_STRINGS struct strings variables = { 0 };
    bool has_own_share = own->cpus_milli != options->limits.cpus_milli;
    if (has_own_share)
        environment_variables(&run->pool->environment, options, own->cpus_milli, &variables);
    if (has_own_share || own->memory_bytes != options->limits.memory_bytes)
        sizes_add_variables(options, own, &variables);
    record_add_texts(record, "env", &variables);
}

int run_send_request(struct run *run, struct error *err)
{
    const struct request *request = &run->job->request;
    AUTO_BUFFER struct buffer record = { 0 };
    struct record fields = request->record;
    if (request->type != MSG_SNIPPET)
        add_own_variables(run, &record);
    else
        record_add_number(&record, "output_bytes", request->limits.output_bytes);
    for (struct field field; record_next(&fields, &field);) {
        bool has_gone = text_equal(field.name, "file") || text_equal(field.name, "filename") ||
                        text_equal(field.name, "name") || text_equal(field.name, "checkpoint") ||
                        (text_equal(field.name, "stdin") && request->type == MSG_RUN);
        if (!has_gone)
            record_add(&record, field.name, field.data, field.size);
    }
    if (input_is_file(request))
        record_add_text(&record, "stdin_file", "");
    if (request->filename)
        record_add_text(&record, "filename", request->filename);
    if (record.failed)
        return error_no_memory(err);
    run->backlog_max_bytes = record.size + request->limits.tool_size_bytes + BACKLOG_SLACK_BYTES;
    tell_guest(run, request->type, record.data, record.size);
    return 0;
}

static void refuse_tool(struct run *run, enum limit limit, const char *why)
{
    char reply[256];
    if (limit != LIMIT_COUNT)
        run->step.outcome.limits_hit |= 1U << limit;
    text_format(reply, sizeof reply, "{\"type\":\"ToolError\",\"message\":\"%s\"}", why);
    tell_guest(run, MSG_TOOL_REPLY, reply, strlen(reply));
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

static unsigned phases(const struct run *run)
{
    if (run->transfer.kind != TRANSFER_NONE)
        return transfer_phases(run);
    return run->job->is_session ? PHASE_SNIPPET : PHASE_RUN;
}

enum admission run_admit(void *context, const struct frame_header *header)
{
    struct run *run = context;
    if (run->transfer.kind != TRANSFER_NONE)
        return transfer_admit(run, header);
    if (!guest_may_send(header, phases(run)))
        return ADMIT_REFUSE;
    if (run->state == RUN_ENDED)
        return ADMIT_REFUSE;
    if (header->type == MSG_TOOL_CALL)
        return admit_tool_call(run, header);
    if (run->between_steps || run->state == RUN_RETURNED)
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
    if (run->job->is_paired)
        run_pause_soon(run);
    else if (run_pause(run, RUN_IN_TOOL) < 0)
        return;
    job_call_tool(run->job, frame->data, frame->header.size);
}

void run_tool_reply(struct run *run, const struct frame *frame)
{
    struct step *step = &run->step;
    uint64_t away_us = clock_now_us() - step->paused_us;
    step->started_us += away_us;
    step->deadline_us += away_us;
    run->state = RUN_ACTIVE;
    run->is_awake = false;
    if (frame->header.size > run->job->request.limits.tool_size_bytes)
        refuse_tool(run, LIMIT_TOOL_SIZE, "the answer is too large; the limit is tool_size");
    else
        tell_guest(run, MSG_TOOL_REPLY, frame->data, frame->header.size);
    run_leave_tool(run);
}

static void take_exit(struct run *run, uint8_t code)
{
    if (run->state >= RUN_ENDING)
        return;
    run->step.outcome.exit_code = code;
    run->exit_known = true;
    run_end(run);
}

void run_frame(void *context, const struct frame *frame)
{
    struct run *run = context;
    struct step *step = &run->step;
    uint32_t type = frame ? frame->header.type : 0;
    if (!frame) {
        /* A session cannot go on without its socket. */
        if (run->job->is_session)
            run_end_soon(run);
    } else if (!guest_may_send(&frame->header, phases(run))) {
        return; /* it began in another phase */
    } else if (run->transfer.kind != TRANSFER_NONE) {
        transfer_take(run, frame);
    } else if (type == MSG_GUEST_EXIT) {
        take_exit(run, (uint8_t)frame->data[0]);
    } else if (type == MSG_GUEST_MET) {
        step->outcome.limits_hit |= 1U << frame->data[0];
        step->outcome.truncated |= frame->data[0] == LIMIT_OUTPUT;
    } else if (type == MSG_TOOL_CALL) {
        call_tool(run, frame);
    } else if (type == MSG_GUEST_DONE && run->state == RUN_ACTIVE) {
        step->returned = frame->data[0] == 0;
        run->state = RUN_RETURNED;
        event_active(run->timer, 0, 0);
    } else if (type != MSG_GUEST_DONE && !run->between_steps && run->state != RUN_ENDED) {
        step->raised |= type == MSG_EXCEPTION;
        step->has_value |= type == MSG_VALUE;
        step->returned |= type == MSG_VALUE && !run->job->is_session;
        job_send(run->job, type, frame->data, frame->header.size);
    }
}
