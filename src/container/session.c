#include "base/clock.h"
#include "container/run.h"
#include "wire/guest.h"

void session_expire(struct run *run, const char *why)
{
    struct error err;
    error_set(&err, ERROR_SESSION_ENDED, "the session has ended: %s", why);
    run_fail(run, &err);
}

void session_open(struct run *run)
{
    struct error err;
    run->between_steps = true;
    if (run_pause(run, RUN_IDLE) < 0) {
        error_errno(&err, ERROR_SANDBOX, "cannot pause the session");
        run_fail(run, &err);
        return;
    }
    converse_send_request(run);
    job_done(run->job);
    run->refilled = true;
    pool_refill(run->pool);
    watch_arm(run);
}

static int transfer(struct run *run, const struct frame *frame, struct error *err)
{
    char path[GUEST_PATH_MAX_BYTES + 2];
    struct field content = { .data = "" };
    bool writing = frame->header.type == MSG_WRITE_FILE;
    if (writing && !pair_split(frame->data, frame->header.size, &content))
        return error_set(err, ERROR_OPTION, "a file arrived damaged");
    text_format(path, sizeof path, "%.*s", (int)frame->header.size, frame->data);
    const char *fault = guest_path_fault(path);
    if (fault)
        return error_set(err, ERROR_OPTION, "the path \"%.200s\" %s", path, fault);
    if (!writing)
        return workspace_read(&run->workspace, path, run->job, err);
    if (run->workspace.host_bytes + content.size > run->job->limits.memory_bytes)
        return error_set(err, ERROR_OPTION,
                         "files count as memory, and \"%.200s\" does not fit; raise memory", path);
    return workspace_write(&run->workspace, path, &content, true, err);
}

void session_serve(struct run *run, const struct frame *frame)
{
    struct error err;
    if (frame->header.type == MSG_LIST_FILES)
        workspace_list(&run->workspace, run->job);
    if (frame->header.type != MSG_LIST_FILES && transfer(run, frame, &err) < 0)
        job_refuse(run->job, &err);
    else
        job_done(run->job);
    run->used_us = clock_now_us();
    watch_arm(run);
}
