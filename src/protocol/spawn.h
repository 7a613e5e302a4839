/*
 * The datagrams between the supervisor and its spawner, which keeps the privileges that the supervisor gives
 * up. What the spawner may start is fixed by the first request, which the supervisor sends before it has read
 * any job. No later request carries a path, a command or any other text.
 */
#pragma once

#include "base/error.h"

#include <stdint.h>

enum {
    SPAWNER_SOCKET_FD = 3
};

enum spawn_type {
    /*
     * Descriptors: those of the Sandbox's cgroup tree, if it has one; the application's pidfd, if the record
     * has `has_application`; and a file that holds the record, whose fields are:
     *
     *   program     the name of what SPAWN_BOUNDARY starts, which reads its own fields too
     *   user        the guests' identity on the host
     *   proxy_arg   the proxy's command, if there is one
     *   remove      a file or empty folder to delete when the Sandbox ends
     */
    SPAWN_SET_UP = 1,
    /* These are answered with a pid, and a pidfd where the kernel has them. */
    SPAWN_BOUNDARY, /* the cell factory, runsc or QEMU; the descriptors are the program's own */
    SPAWN_PROXY,    /* descriptor: its socket */
    /* These take the `pid` of a process that the spawner started. */
    SPAWN_MEASURE,
    SPAWN_KILL,
    SPAWN_REAP, /* kills it too, and answers once it is gone */
};

struct spawn_request {
    uint32_t type;
    int32_t pid;
    /* For a kernel. */
    uint32_t cgroup_id;
    uint32_t cpus;
    uint64_t memory_bytes;
};

struct spawn_reply {
    int32_t pid;
    uint64_t memory_bytes;
    struct error error; /* its kind is ERROR_NONE after a success */
};

/* The descriptors that a kernel is started with. */
enum kernel_fd {
    KERNEL_STREAM,
    KERNEL_LOG,
    KERNEL_FD_COUNT
};
