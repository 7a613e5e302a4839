/* One cell, from the supervisor's side: how it is made, measured, paused and killed. */
#pragma once

#include "environment/sizes.h"
#include "limits/limiter.h"
#include "options/options.h"
#include "supervisor/cells/driver.h"
#include "supervisor/cells/makers.h"
#include "untrusted/link.h"

#include <sys/queue.h>

enum cell_state {
    CELL_QUEUED,   /* waits its turn to be built */
    CELL_BUILDING, /* its driver is making its namespaces */
    CELL_FORKING,  /* a guest is being put in them */
    CELL_READY,    /* confined, inspected and waiting, or in use */
    CELL_KILLED,
    CELL_DEAD, /* every process is gone */
};

/* Callbacks to the user of a cell. Only `ready` and `failed` may discard the cell. */
struct cell_handlers {
    void (*ready)(void *user);
    /* The cell is no longer the user's. */
    void (*failed)(void *user, const struct error *err);
    enum admission (*admit)(void *user, const struct frame_header *header);
    void (*frame)(void *user, const struct frame *frame); /* NULL once its socket has closed */
    void (*exited)(void *user, const struct packet *packet);
    void (*dead)(void *user);
    void (*refused_call)(void *user, const char *name);
};

struct cell {
    struct pool *pool;
    uint32_t id;
    enum cell_state state;
    struct cell_config config;
    uint64_t tag;          /* as in struct packet */
    struct buffer command; /* for a fresh cell: MSG_GUEST_COMMAND's record */
    bool is_reserved;      /* no other job may have it: its command is one job's own, or it has failed */
    uint64_t copy_ahead_bytes;
    const struct cell_handlers *handlers;
    void *user; /* NULL for a spare, and after cell_discard() */

    void *driver_state;         /* NULL until it is built */
    struct cell_limits *limits; /* the same */
    struct fds cgroup_entries;  /* until they go to the guest */
    struct guest_handles guest;
    pid_t guest_pid;         /* as its parent knows it; 0 once it has exited */
    char python_version[32]; /* empty until the guest says that it is ready */
    struct buffer refusal;   /* or why it cannot be: a preload failed */
    bool is_exiting;         /* it exited before it had a job */
    int workspace_fd, spool_fd, stream_fd[3];
    int input_fd;      /* see input_file.h; -1 except under wasm */
    int layers_fd;     /* see confine/overlay.h; -1 unless there are overlays */
    int proxy_port_fd; /* -1 unless it is networked */
    struct link *control;
    int sizes_fd;       /* -1 unless it `has_own_sizes` */
    struct sizes sizes; /* as those files have them */
    struct event *timer;
    TAILQ_ENTRY(cell) in_pool;
};

static inline bool cell_is_spare(const struct cell *cell)
{
    return !cell->user && !cell->is_reserved && cell->state <= CELL_READY;
}

static inline enum maker cell_maker(const struct cell *cell)
{
    return cell->config.fresh ? MAKER_FACTORY : (enum maker)(MAKER_TEMPLATE + cell->config.template);
}

struct cell *cell_new(struct pool *pool, uint32_t id, const struct cell_config *config);
/* Shortens the wait for a cell that has a job's own variables, which may keep Python from starting. */
void cell_expect_within(struct cell *cell, uint64_t span_us);
void cell_build(struct cell *cell);
void cell_take_packet(struct cell *cell, const struct packet *packet, struct fds *fds);
/* Tells its user, if it has one, and discards it. */
void cell_fail(struct cell *cell, const struct error *err);

/* For its driver. */
/* With the Sandbox's usual values. */
int cell_open_limits(struct cell *cell, struct error *err);
/* Has a guest forked into the cell. `fds` has the first NS_COUNT of enum fork_fd; the rest are added to it.
 */
int cell_fork_guest(struct cell *cell, struct fds *fds, struct error *err);
/* Takes the folder of its own sizes, or -1 with errno set, and fills in the Sandbox's usual values. */
int cell_take_sizes(struct cell *cell, int fd, struct error *err);
/* Every process is gone. May free the cell. */
void cell_died(struct cell *cell);

/* For its user. */
/* Sets what may change after a cell is made. */
int cell_limit(struct cell *cell, uint64_t memory_bytes, uint64_t cpus_milli, struct error *err);
/* These only change what the guest is told. */
int cell_show_limits(struct cell *cell, uint64_t memory_bytes, uint64_t cpus_milli, struct error *err);
void cell_show_use(struct cell *cell, uint64_t memory_bytes);
int cell_measure(struct cell *cell, struct usage *usage);
/* See `measure_disk` in driver.h. */
struct disk_use cell_measure_disk(struct cell *cell, bool is_exact);
/* After cell_measure(). */
int cell_held_memory(struct cell *cell, uint64_t *bytes);
int cell_pause(struct cell *cell, bool paused);
/* Sends SIGINT to the guest's process group. */
void cell_interrupt(struct cell *cell);
/* Brackets the making of files and pipes for the guest. */
void cell_act_as_guest(struct cell *cell, bool on);
/* Kills every process. `dead` follows. */
void cell_kill(struct cell *cell);
/* The user is done with it. It is killed, and freed once it is dead. */
void cell_discard(struct cell *cell);
/* For a cell whose processes are gone. */
void cell_free(struct cell *cell);
