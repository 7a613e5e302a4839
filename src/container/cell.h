/* One cell, from the supervisor's side: how it is made, measured, paused and killed. */
#pragma once

#include "container/nursery.h"
#include "container/slot.h"
#include "jail/census.h"
#include "jail/inspect.h"
#include "options/options.h"
#include "wire/link.h"

#include <sys/queue.h>

enum cell_state {
    CELL_QUEUED,   /* waits its turn to be built */
    CELL_BUILDING, /* the warden is making its namespaces */
    CELL_FORKING,  /* a guest is being put in them */
    CELL_READY,    /* confined, inspected and waiting, or in use */
    CELL_KILLED,
    CELL_DEAD, /* every process is gone */
};

/* What the user of a cell hears. Only `ready` and `failed` may discard the cell. */
struct cell_handlers {
    void (*ready)(void *user);
    /* The cell is no longer the user's. */
    void (*failed)(void *user, const struct error *err);
    enum admission (*admit)(void *user, const struct frame_header *header);
    void (*frame)(void *user, const struct frame *frame); /* NULL once the guest can say no more */
    void (*exited)(void *user, const struct note *note);
    void (*dead)(void *user);
    void (*refused_call)(void *user, const char *name);
};

struct cell {
    struct pool *pool;
    uint32_t id;
    enum cell_state state;
    struct cell_terms terms;
    struct buffer command; /* for a fresh cell: MSG_GUEST_COMMAND's record */
    bool is_special;       /* the command is one job's, so no other may have the cell */
    uint64_t copy_ahead_bytes;
    const struct cell_handlers *handlers;
    void *user; /* NULL for a spare, and after cell_discard() */

    struct cgroup *cgroup;     /* NULL if terms.sampled */
    struct fds cgroup_entries; /* until they go to the guest */
    struct slot *slot;         /* inside gVisor, where `init_fd` is its lifeline */
    struct census census;
    struct namespace_ids namespaces;
    pid_t guest_pid; /* as its parent knows it */
    int init_fd, proc_fd, guest_fd, workspace_fd, spool_fd, listener_fd;
    int network_fd; /* only held, for pool_drop_network() */
    int stream_fd[3];
    int doorway_fd; /* -1 unless terms.networked */
    struct link *control;
    struct event *timer, *death, *listener;
    TAILQ_ENTRY(cell) in_pool;
};

static inline bool cell_is_spare(const struct cell *cell)
{
    return !cell->user && !cell->is_special && cell->state <= CELL_READY;
}

static inline enum maker cell_maker(const struct cell *cell)
{
    return cell->terms.fresh ? MAKER_WARDEN : (enum maker)(MAKER_TEMPLATE + cell->terms.template);
}

struct cell *cell_new(struct pool *pool, uint32_t id, const struct cell_terms *terms);
/* Shortens the wait for a special cell, which its job's own variables can keep from starting. */
void cell_expect_within(struct cell *cell, uint64_t span_us);
/* Asks the warden for its namespaces. */
void cell_build(struct cell *cell);
void cell_take_note(struct cell *cell, const struct note *note, struct fds *fds);
/* Tells its user, if it has one, and discards it. */
void cell_fail(struct cell *cell, const struct error *err);

/* With the Sandbox's usual limits. */
int cell_open_cgroup(struct cell *cell, struct error *err);
/* Sets what may change after a cell is made. */
int cell_limit(struct cell *cell, uint64_t memory_bytes, uint64_t cpus_milli, struct error *err);
int cell_measure(struct cell *cell, uint64_t memory_bytes, struct usage *usage);
int cell_pause(struct cell *cell, bool paused);
/* Sends SIGINT to the guest's process group. */
void cell_interrupt(const struct cell *cell);
/* Kills every process. `dead` follows. */
void cell_kill(struct cell *cell);
/* The user is done with it. It is killed, and freed once it is dead. */
void cell_discard(struct cell *cell);
/* For a cell whose processes are gone. */
void cell_free(struct cell *cell);
