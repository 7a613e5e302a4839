/*
 * What a tier with a kernel of its own must supply. In the supervisor: `prepare`, below. In the spawner: a
 * program that starts the kernel with an agent in it. Everything else (jobs, deadlines, caps, replacing a
 * kernel) is the relay's, and is shared.
 *
 * The agent is this same program, run as `hutch AGENT_COMMAND`: a supervisor that reads frames on descriptor
 * 0 and writes them on descriptor 1. Both must lead to the kernel's KERNEL_STREAM. The agent looks nothing
 * up. The relay sends it the plan that was made on the host, so a kernel need hold only the plan's sources.
 */
#pragma once

#include "environment/environment.h"

/* What `prepare` found out about the tier on this host. */
struct kernel_traits {
    const char *inner_tier;     /* the tier that the agent runs */
    struct strings layers;      /* vouched for from outside; the agent's own are added to them */
    uint64_t overhead_bytes;    /* what the kernel, the agent and the launcher need beside the cells */
    unsigned overhead_tasks;    /* host threads and processes, likewise */
    unsigned tasks_per_process; /* host tasks for each of a guest's; 0 if the host does not see them */
    unsigned boot_timeout_ms;   /* until the agent must be ready, preloads included */
    unsigned grace_ms;          /* how long past a deadline the agent may stay silent */
    /*
     * If not 0, a kernel promises to log something before it first reads its stream. One that has logged
     * nothing after this long is started once more, on the same stream.
     */
    unsigned stall_ms;
    bool can_outgrow; /* its memory is not fixed, so where there is no cgroup the spawner must measure it */
    struct fds held;  /* kept open for the Sandbox's life, such as locks on the kernel's files */
};

struct kernel_setting {
    const struct options *options;
    const char *client_python; /* or NULL */
    struct environment
        *environment; /* built for the host. `prepare` may change the plan to suit the kernel's paths */
    struct buffer *spawner_setup; /* `prepare` adds the `program`, and that program's fields */
};

/* Runs once for each Sandbox, and may block. Refuses by name whatever the tier or this host cannot give. */
typedef int kernel_preparer(const struct kernel_setting *setting, struct kernel_traits *traits,
                            struct error *err);
