/*
 * A job in a cell. A step is the stretch that one result covers: a whole run, or one snippet of a session.
 *
 *   run.c       its life: getting a cell, beginning and ending steps
 *   watch.c     the limits, while a step goes on
 *   converse.c  what the guest says
 *   session.c   what a session does between steps
 */
#pragma once

#include "container/pool.h"
#include "container/streams.h"
#include "container/workspace.h"

enum run_state {
    RUN_WAITING, /* for its cell */
    RUN_ACTIVE,
    RUN_IN_TOOL,  /* paused */
    RUN_RETURNED, /* a snippet is over; its result is about to go */
    RUN_IDLE,     /* paused, between snippets */
    RUN_ENDING,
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

struct run {
    struct pool *pool;
    struct job *job;
    struct cell *cell;
    enum run_state state;
    struct event *timer; /* every result is sent from it, so that no handler's caller finds the run freed */
    struct streams streams;
    struct workspace workspace;
    struct doorway *doorway; /* NULL without allow_hosts */
    struct strings globs, tools;
    size_t backlog_max_bytes;
    struct step step;
    struct usage usage; /* the latest */
    uint64_t paused_cpu_us;
    uint64_t born_us, used_us;
    unsigned cells_tried;
    bool exit_known, refilled;
    bool between_steps; /* no result is owed */
};

void run_start(struct pool *pool, struct job *job);
void run_deliver(struct run *run, const struct frame *frame);
void run_free(struct run *run);

void run_begin_step(struct run *run);
/* Kills the guest; the result follows. */
void run_end(struct run *run);
/* Frees the run, and its job. */
void run_fail(struct run *run, const struct error *err);
int run_pause(struct run *run, enum run_state state);
/* The memory limit, less what the files that we wrote take up. */
int run_apply_limits(struct run *run, const struct limits *limits, struct error *err);

/* Records a limit, or LIMIT_COUNT for none, and stops the step: a snippet is first only interrupted. */
void watch_stop(struct run *run, enum status status, enum limit limit);
/* Ends the run after a short grace, in which an exit that is under way can be reported. */
void watch_end_soon(struct run *run);
/* Measures, and notes the limits that were met. */
int watch_measure(struct run *run);
/* One look at a run that is active or paused. It may end or free the run. */
void watch_tick(struct run *run);
void watch_arm(struct run *run);

enum admission converse_admit(void *run, const struct frame_header *header);
void converse_frame(void *run, const struct frame *frame);
void converse_send_request(struct run *run);
void converse_tool_reply(struct run *run, const struct frame *frame);

/* Answers SESSION. The guest reads its request when the first snippet wakes it. */
void session_open(struct run *run);
/* Acts on WRITE_FILE, READ_FILE or LIST_FILES. */
void session_serve(struct run *run, const struct frame *frame);
/* Frees the run. */
void session_expire(struct run *run, const char *why);
