#include "server/grade.h"

#include "base/cleanup.h"
#include "server/api.h"
#include "server/reply.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    RUNS_MAX = 2 /* a pair */
};

struct grading {
    struct {
        uint32_t job; /* 0 once it has been answered */
        struct result result;
    } runs[RUNS_MAX];
    size_t count;
};

static void answer_grade(struct connection *client, const struct task *task)
{
    AUTO_BUFFER struct buffer json = { 0 };
    char text[160];
    if (task->answer_data.size > 0) {
        buffer_add(&json, task->answer_data.data, task->answer_data.size);
        reply_json(client, 200, &json);
        return;
    }
    text_format(
        text, sizeof text,
        "grading ended with status %s; the task or its output may be too large for this server's --memory",
        status_name(task->result.outcome.status));
    reply_problem(client, PROBLEM_SANDBOX, text);
}

void api_grade(const struct call *call)
{
    /* Its code is never run: the import only chooses a warm template. Its time is for planning and comparing.
     */
    static const char *const fields[][2] = {
        { "role", "director" }, { "code", "import dataclasses" },
        { "collect", "" },      { "timeout", "300" },
        { "cpu_time", "300" },  { "tool_calls", "1000000" },
        { "tool_size", "1g" },  { "tool", "run" },
        { "tool", "pair" },     { "tool", "answer" },
        { "tool", "refuse" },   { "tool", "fail" },
    };
    AUTO_BUFFER struct buffer record = { 0 };
    struct span task;
    struct error err;
    if (decode_object(call->body, call->body_size, &task, &err) < 0) {
        reply_error(call->client, &err);
        return;
    }
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        record_add_text(&record, fields[i][0], fields[i][1]);
    record_add(&record, "arguments", task.data, task.size);
    submit_task(call->client,
                &(struct task_spec){
                    .type = MSG_RUN, .message = &record, .is_grading = true, .answer = answer_grade });
}

bool grade_has_job(const struct task *task, uint32_t job)
{
    for (size_t i = 0; task->grading && job != 0 && i < task->grading->count; i++)
        if (task->grading->runs[i].job == job)
            return true;
    return false;
}

void grade_free(struct task *task)
{
    for (size_t i = 0; task->grading && i < task->grading->count; i++) {
        if (task->grading->runs[i].job != 0)
            tenant_send(task->tenant, task->grading->runs[i].job, MSG_CANCEL, NULL);
        result_free(&task->grading->runs[i].result);
    }
    free(task->grading);
    task->grading = NULL;
}

static void finish(struct task *task, const struct error *fault)
{
    tenant_send(task->tenant, task->job, MSG_CANCEL, NULL);
    task_finish(task, fault);
}

static int add_checked_run(const struct task *task, struct record run, const char *name,
                           struct buffer *message, struct error *err)
{
    AUTO_BUILDER struct message_builder builder = { .ceilings =
                                                        &task->tenant->server->config->options.limits };
    if (builder_add_record(&builder, run, err) < 0)
        return -1;
    if (name)
        record_add(message, name, builder.record.data, builder.record.size);
    else
        buffer_add(message, builder.record.data, builder.record.size);
    return 0;
}

static int start_runs(struct task *task, bool is_pair, struct span encoded, struct error *err)
{
    AUTO_BUFFER struct buffer asked = { 0 }, message = { 0 };
    char second_job[16];
    if (task->grading || !span_is(encoded, '"') ||
        !decode_base64((struct span){ encoded.data + 1, encoded.size - 2 }, &asked))
        return error_set(err, ERROR_SANDBOX, "a request for a run arrived damaged");
    struct record record = record_of(&asked);
    if (is_pair ? add_checked_run(task, record_nested(record, "first"), "first", &message, err) < 0 ||
                      add_checked_run(task, record_nested(record, "second"), "second", &message, err) < 0
                : add_checked_run(task, record, NULL, &message, err) < 0)
        return -1;
    struct supervisor *supervisor = supervisor_of_job(task->tenant, task->job);
    uint32_t first = submit_new_job(supervisor), second = is_pair ? submit_new_job(supervisor) : 0;
    text_format(second_job, sizeof second_job, "%" PRIu32, second);
    if (is_pair)
        record_add_text(&message, "second_job", second_job);
    if (message.failed || !(task->grading = calloc(1, sizeof *task->grading)))
        return error_no_memory(err);
    *task->grading = (struct grading){ { { .job = first }, { .job = second } }, is_pair ? 2 : 1 };
    tenant_send(task->tenant, first, is_pair ? MSG_PAIR : MSG_RUN, &message);
    return 0;
}

static void take_call(struct task *task, const struct frame *frame)
{
    AUTO_BUFFER struct buffer text = { 0 };
    struct field call = { "", "", 0 };
    struct error err;
    pair_split(frame->data, frame->header.size, &call);
    struct span argument = { call.data, call.size };
    if (text_equal(call.name, "run") || text_equal(call.name, "pair")) {
        if (start_runs(task, text_equal(call.name, "pair"), argument, &err) < 0)
            finish(task, &err);
    } else if (text_equal(call.name, "answer")) {
        buffer_add(&task->answer_data, call.data, call.size);
        error_no_memory(&err);
        finish(task, task->answer_data.failed ? &err : NULL);
    } else {
        span_text(argument, &text);
        error_set(&err, text_equal(call.name, "refuse") ? ERROR_OPTION : ERROR_SANDBOX, "%s",
                  buffer_text(&text));
        finish(task, &err);
    }
}

/* The log and the metrics get the outcome of the latest run, not the director's. */
static void resume_director(struct task *task)
{
    AUTO_BUFFER struct buffer json = { 0 };
    struct error err;
    for (size_t i = 0; i < task->grading->count; i++) {
        buffer_add_text(&json, i == 0 ? "[" : ",");
        result_write_json(&task->grading->runs[i].result,
                          record_of(&supervisor_of_job(task->tenant, task->job)->ready), &json);
        task->result.outcome = task->grading->runs[i].result.outcome;
    }
    buffer_add_text(&json, "]");
    grade_free(task);
    if (json.failed) {
        error_no_memory(&err);
        finish(task, &err);
        return;
    }
    queue_remove(&task->turn);
    task_resume(task, &json);
}

static void take_answer(struct task *task, const struct frame *frame)
{
    struct grading *grading = task->grading;
    size_t which = grading->runs[0].job == frame->header.job ? 0 : 1;
    struct error err;
    int taken = result_take(&grading->runs[which].result, frame, &err);
    if (taken != 0)
        grading->runs[which].job = 0;
    if (taken < 0)
        finish(task, &err);
    else if (grading->runs[0].job == 0 && grading->runs[1].job == 0)
        resume_director(task);
}

bool grade_take(struct task *task, const struct frame *frame)
{
    if (frame->header.job != task->job)
        take_answer(task, frame);
    else if (frame->header.type == MSG_TOOL_CALL)
        take_call(task, frame);
    else
        return false;
    return true;
}
