/* The datagrams between the supervisor and the processes that make cells: the warden and templates. */
#pragma once

#include "base/error.h"
#include "base/fds.h"

#include <stdbool.h>

enum note_type {
    /* From the supervisor. */
    NOTE_PLAN = 1,       /* the first; descriptor: the plan. `terms.fresh`: there will be no template */
    NOTE_START_TEMPLATE, /* descriptors: enum template_fd */
    NOTE_BUILD,          /* make a cell's namespaces and init */
    NOTE_FORK,           /* put a guest in them; descriptors: enum fork_fd */
    NOTE_FORK_TEMPLATE,  /* to the first template: make one with `warm_sets`; descriptor: its socket */
    /* To the supervisor. */
    NOTE_WARDEN,         /* descriptor: the warden's pidfd */
    NOTE_TEMPLATE_READY, /* its modules are imported, and it holds `memory_bytes` */
    NOTE_BUILT,          /* descriptors: enum built_fd, then the doorway if it is networked */
    NOTE_FORKED,         /* `pid` is the sender's name for the guest of `cell` */
    NOTE_LISTENER,       /* descriptor: the seccomp listener of `cell` */
    NOTE_DOORWAY,        /* from the init of a slot; descriptor: a new socket of its network */
    NOTE_EXITED,         /* of `pid` */
    NOTE_FAILED,         /* of `cell`, or of the sender if that is 0 */
};

/* The user namespace is joined before those that it owns; the PID namespace is joined by the parent. */
enum cell_namespace {
    NS_PID,
    NS_USER,
    NS_MOUNT,
    NS_NET,
    NS_IPC,
    NS_UTS,
    NS_CGROUP,
    NS_COUNT
};
#define NAMESPACE_NAMES                                                                                      \
    {                                                                                                        \
        "pid", "user", "mnt", "net", "ipc", "uts", "cgroup"                                                  \
    }

/* Each list starts with the namespaces, or ends with the cgroup files to join, or both. */
enum built_fd {
    BUILT_INIT = NS_COUNT,
    BUILT_PROC,
    BUILT_WORKSPACE,
    BUILT_COUNT
};
enum fork_fd {
    FORK_STDIN = NS_COUNT,
    FORK_STDOUT,
    FORK_STDERR,
    FORK_SPOOL,
    FORK_CONTROL,
    FORK_CGROUPS
};
enum template_fd {
    TEMPLATE_STDIN,
    TEMPLATE_OUTPUT,
    TEMPLATE_NOTES,
    TEMPLATE_CGROUPS
};

/* What is fixed when a cell is made. */
struct cell_terms {
    uint64_t disk_bytes;
    uint32_t processes;
    uint8_t template; /* which one forks it, unless it is `fresh` */
    bool sampled;     /* there is no cgroup */
    bool slotted;     /* inside gVisor; see jail/slotted.h. Implies `sampled` */
    bool explain;
    bool fresh;
    bool pausable;
    bool networked; /* its loopback has a doorway to the proxy */
};

struct note {
    uint32_t type;
    uint32_t cell;
    struct cell_terms terms;
    bool in_demand; /* a job is waiting, so time spent on making this guest quick to answer is lost */
    uint64_t copy_ahead_bytes; /* of its template's memory, which it may copy while it waits */
    int32_t pid;
    int32_t wait_status;
    uint64_t cpu_us;
    uint64_t memory_bytes;
    uint32_t warm_sets;
    struct error error; /* sent only with NOTE_FAILED */
};

int note_send(int socket_fd, const struct note *note, const struct fds *fds);
void note_send_failure(int socket_fd, uint32_t cell, const struct error *err);
/* Returns 1, 0 at the end, or -1. */
int note_receive(int socket_fd, struct note *note, struct fds *fds);

/* Blocks SIGCHLD, and returns a descriptor for note_await(). */
int note_watch_children(void);
/*
 * The loop of a process that makes cells: waits for the supervisor's next note, and meanwhile reaps and
 * reports children. False when the supervisor has gone.
 */
bool note_await(int socket_fd, int children_fd, struct note *note, struct fds *fds);
