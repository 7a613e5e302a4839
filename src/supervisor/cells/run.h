/*
 * A job in a cell. A step is the stretch that one result covers: a whole run, or one snippet of a session.
 *
 *   run.c            its life: getting a cell, beginning and ending steps
 *   run_limits.c     the limits, while a step goes on
 *   run_messages.c   what the guest says
 *   session.c        what a session does between steps
 *   operation.h      a session's commands and files
 *   transfer.h       its checkpoints
 */
#pragma once

#include "protocol/layout.h"
#include "supervisor/cells/operation.h"
#include "supervisor/cells/pool.h"
#include "supervisor/cells/streams.h"
#include "supervisor/cells/transfer.h"
#include "untrusted/workspace.h"

enum run_state {
    RUN_WAITING, /* for its cell */
    RUN_ACTIVE,
    RUN_IN_TOOL,  /* paused, unless it `is_awake` */
    RUN_RETURNED, /* a snippet is over; its result is about to go */
    RUN_IDLE,     /* likewise, between snippets */
    RUN_ENDING,
    RUN_ENDED, /* a session with no processes, whose files can still be read */
};

struct step {
    struct outcome outcome;
    bool has_verdict; /* the status is decided: by a limit, or by the caller */
    bool returned, raised, has_value;
    bool interrupted; /* then `deadline_us` is the end of its grace */
    bool interrupted_again;
    uint64_t started_us, deadline_us, ended_us, paused_us;
    uint64_t tool_calls;
    struct usage before;
    bool throttled;
};

/* How far a session that is awake has got ahead of its `cpus`. */
struct share {
    uint64_t at_us, cpu_us, debt_us;
    bool throttled;
};

struct run {
    struct pool *pool;
    struct job *job;
    struct cell *cell;
    enum run_state state;
    struct event *timer; /* every result is sent from it, so that no handler's caller finds the run freed */
    struct streams streams;
    struct workspace workspace;
    struct proxy_port *proxy_port; /* NULL without allow_hosts */
    struct strings globs, tools;
    size_t backlog_max_bytes;
    struct service service;
    struct transfer transfer;
    struct history history;
    struct share share;
    struct step step;
    struct usage usage;   /* the latest */
    struct disk_use disk; /* the same */
    uint64_t measured_us, paused_cpu_us;
    struct error fault; /* once it has a kind, it is sent in place of the result */
    uint64_t born_us, used_us;
    unsigned cells_tried;
    bool exit_known, refilled, is_cancelled;
    bool is_awake;      /* it would be paused, but runs for its service */
    bool pause_is_due;  /* see run_pause_soon() */
    bool between_steps; /* no request is waiting for a result */
};

void run_start(struct pool *pool, struct job *job);
void run_deliver(struct run *run, const struct frame *frame);
void run_free(struct run *run);

/* It may fail the run, and so free it. */
void run_begin_step(struct run *run);
/* For a session: lets the guest run, and begins the step. It may likewise free the run. */
void run_resume(struct run *run);
/* Answers a session's request with `outcome`, or with `err` if that is not NULL, and pauses the session. */
void run_answer(struct run *run, const struct outcome *outcome, const struct error *err);
/* Discards the cell, and takes a new one for the restore in `transfer`. It may free the run. */
void run_change_cell(struct run *run);
/* Writes the request's files, and begins the run or opens the session. It may free the run. */
void run_furnish(struct run *run);
/* Kills the guest; the result follows. */
void run_end(struct run *run);
/* A limit could not be kept. Kills the guest; an error follows, with `what` and the text of errno. */
void run_abort(struct run *run, const char *what);
/* Frees the run, and its job. */
void run_fail(struct run *run, const struct error *err);
/* Stops the step's clock, and the guest too unless its service is busy. These abort the run if they fail. */
int run_pause(struct run *run, enum run_state state);
int run_suspend(struct run *run);
/* For half of a pair, whose answer usually comes sooner than pausing would be worth: stops only the clock.
 * The guest is paused a little later, if it is still waiting. */
void run_pause_soon(struct run *run);
/* Its tool has answered. Aborts the run if it fails. */
void run_leave_tool(struct run *run);
int run_write_file(struct run *run, const char *path, const struct field *content, bool replace,
                   struct error *err);
/* The memory limit, less what the files that we wrote take up. */
int run_apply_limits(struct run *run, const struct limits *limits, struct error *err);

/* Records a limit, or LIMIT_COUNT for none, and stops the step: a snippet is first only interrupted. */
void run_stop(struct run *run, enum status status, enum limit limit);
/* The same, but a session is ended too. */
void run_kill(struct run *run, enum status status, enum limit limit);
/* Ends the run after a short grace, in which an exit that is under way can be reported. */
void run_end_soon(struct run *run);
/* Measures, and notes the limits that were met. After a failure the run has a `fault`, and must be ended. */
int run_measure(struct run *run);
/* The same at the end of a step, where no earlier figure will do. */
int run_measure_last(struct run *run);
/* After that: counts what the run holds in the Sandbox's totals. Fails likewise, or if it has passed one. */
int run_check_totals(struct run *run);
/* After a measurement of a session that is awake: updates `share`. Fails if that ends the run. */
int run_check_share(struct run *run);
/* One look at a run that is active or paused. It may end or free the run. */
void run_tick(struct run *run);
void run_arm_timer(struct run *run);

enum admission run_admit(void *run, const struct frame_header *header);
void run_frame(void *run, const struct frame *frame);
int run_send_request(struct run *run, struct error *err);
void run_tool_reply(struct run *run, const struct frame *frame);

/* Answers SESSION. The guest reads its request when the first snippet wakes it. */
void session_open(struct run *run);
/* Pauses or resumes a session that runs no snippet, if its service has become idle or busy. */
void session_settle(struct run *run);
void session_note_process_ended(struct run *run);
/* Measures it exactly. Fails if that ends it, or if it was ending already. */
int session_check(struct run *run);
void session_send_files_to(struct run *run, const struct job *job);
/* Sends the files that have changed since the last result. Returns false if any was left out. */
bool session_collect(struct run *run, const struct job *job);
/* Its processes are gone: answers its operations. Returns true if the run stays, as RUN_ENDED. */
bool session_end(struct run *run);
/* For a request that needs more than a RUN_ENDED session's files. Returns -1. */
int session_say_ended(const struct run *run, struct error *err);
/* Frees the run. */
void session_expire(struct run *run, const char *why);
