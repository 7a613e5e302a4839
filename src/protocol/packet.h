/* The datagrams between the supervisor and the processes that make cells: the cell factory and the templates.
 */
#pragma once

#include "base/error.h"
#include "base/fds.h"

#include <stdbool.h>
#include <stdint.h>

enum packet_type {
    PACKET_NONE,

    /* From the supervisor. */
    PACKET_START_TEMPLATE, /* descriptors: enum template_fd */
    PACKET_BUILD,          /* make a cell's namespaces and init */
    PACKET_FORK,           /* put a guest in them; descriptors: enum fork_fd */
    PACKET_FORK_TEMPLATE,  /* to the first template: make one with `warm_sets`; descriptor: its socket */
    PACKET_INSPECT,        /* to the factory; descriptor: a guest's folder in /proc */
    PACKET_MEASURE,        /* to the broker; `pid` is the cell's only process, or 0 */
    PACKET_REMOVE,         /* to the broker: the cell is dead, so remove its folder */

    /* To the supervisor. */
    PACKET_ROOT,           /* the factory's first; descriptors: enum root_fd, or only its first, or none */
    PACKET_TEMPLATE_READY, /* its modules are imported, and it holds `memory_bytes` */
    PACKET_BUILT,          /* descriptors: enum built_fd, then any proxy port, then any overlays' layers */
    PACKET_FORKED,         /* `pid` is the sender's name for the guest of `cell` */
    PACKET_CONFINED,   /* from a guest; descriptors: its proof of Landlock and its seccomp listener, if any */
    PACKET_INSPECTED,  /* `seen` */
    PACKET_PROXY_PORT, /* from an init that cannot listen itself; descriptor: a new socket of its network */
    PACKET_MEASURED,   /* `disk` */
    PACKET_EXITED,     /* of `pid` */
    PACKET_FAILED,     /* of `cell`, or of the sender if that is 0 */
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
enum root_fd {
    ROOT_TOP, /* of the guests' root */
    ROOT_CHECKPOINTS,
    ROOT_CHECKPOINTS_READ_ONLY,
    ROOT_COUNT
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
    TEMPLATE_PACKETS,
    TEMPLATE_CGROUPS
};

/* Which way a guest enters its cell. There is one for each driver of supervisor/cells/driver.h. */
enum cell_kind {
    CELL_KIND_NAMESPACES,
    CELL_KIND_GVISOR,
    CELL_KIND_LANDLOCK
};

/* What is fixed when a cell is made. */
struct cell_config {
    uint64_t disk_bytes;
    uint32_t processes;
    uint8_t kind;
    uint8_t template; /* which one forks it, unless it is `fresh` */
    bool sampled;     /* there is no cgroup */
    bool explain;
    bool fresh;
    bool pausable;
    bool has_own_sizes; /* see environment/sizes.h; their folder is the last descriptor of PACKET_BUILT */
    bool networked;     /* its loopback has a port that leads to the proxy */
};

/* Where the kernel says that a guest is. */
struct guest_location {
    uint64_t namespace_inode[NS_COUNT];
    uint64_t root_flags;           /* as statfs() gives them */
    bool has_own_cgroup_namespace; /* it is not in the factory's */
};

/* What the broker found in a cell's folder. */
struct disk_report {
    bool has_many_files; /* set by the supervisor, which measures a few files itself */
    bool is_over;
    uint64_t bytes; /* of the files that have a name, if there are many */
};

struct packet {
    uint32_t type;
    uint32_t cell;
    struct cell_config config;
    uint64_t tag;              /* of a cell that has no PID namespace: see process_tag() */
    bool in_demand;            /* a job is waiting, so the guest should not spend time on warming up */
    uint64_t copy_ahead_bytes; /* of its template's memory, which it may copy while it waits */
    int32_t pid;
    int32_t wait_status;
    uint64_t cpu_us;
    uint64_t memory_bytes;
    uint32_t warm_sets;
    struct guest_location seen;
    struct disk_report disk;
    struct error error; /* sent only with PACKET_FAILED */
};

/* The sampler process is sent this, with the cell's /proc. The first three are as in struct process_set. */
struct sampler_question {
    uint64_t tag;
    int32_t guest;
    bool is_alone;
    bool is_family; /* the cell has several processes now */
};

struct sampler_answer {
    uint64_t memory_bytes;
    uint64_t cpu_us; /* that the measurement took */
    int32_t failure; /* errno, or 0 */
};

int packet_send(int socket_fd, const struct packet *packet, const struct fds *fds);
void packet_send_failure(int socket_fd, uint32_t cell, const struct error *err);
/* Returns 1, 0 at the end, or -1. */
int packet_receive(int socket_fd, struct packet *packet, struct fds *fds);

/* Blocks SIGCHLD, and returns a descriptor for packet_await(). */
int packet_watch_children(void);
/*
 * One turn of a process that makes cells: waits, reaps and reports its children, and takes the supervisor's
 * next packet if there is one. False when the supervisor has gone.
 */
bool packet_await(int socket_fd, int children_fd, struct packet *packet, struct fds *fds);
/* The same, for a process whose reports go to another socket. */
bool packet_await_from(int socket_fd, int reports_fd, int children_fd, struct packet *packet,
                       struct fds *fds);
