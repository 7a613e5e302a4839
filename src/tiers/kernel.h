/*
 * What a tier with a kernel of its own must supply: a way to start that kernel with an agent in it.
 * Everything else (jobs, deadlines, caps, replacing a kernel) is the relay's, and is shared.
 *
 * The agent is this same program, run as `hutch AGENT_COMMAND`: a supervisor that reads frames on
 * descriptor 0 and writes them on descriptor 1. It looks nothing up. The relay sends it the plan that was
 * made on the host, so a kernel need hold only the plan's sources.
 */
#pragma once

#include "base/fds.h"
#include "view/view.h"

#define AGENT_COMMAND "internal-agent"

/* One kernel to start. The descriptors are the relay's, so `start` must not close them. */
struct kernel_request {
    uint64_t memory_bytes; /* for its template and cells together; the launcher's overhead is on top */
    unsigned cpus;
    int stream_fd;      /* a stream socket: the agent's descriptors 0 and 1 must lead here */
    int log_fd;         /* a pipe for diagnostics, whose tail explains a failure */
    struct fds cgroups; /* for enter_cgroups(), before exec; none if the host has no cgroup to give */
};

struct kernel_process {
    /*
     * A child of the supervisor, which the relay kills with SIGKILL and reaps. Its death must end the whole
     * kernel, and so must the supervisor's: make it PID 1 of a namespace.
     */
    pid_t pid;
    void *data; /* the launcher's own */
};

/* What `open` found out about the tier on this host. */
struct kernel_traits {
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
};

struct kernel_setting {
    const struct options *options;
    const char *client_python; /* or NULL */
    /* Built for the host, and alive until `close`. `open` may change the plan to suit the kernel's paths. */
    struct view *view;
};

struct kernel_launcher {
    /* Once for each Sandbox; may block. Refuses by name whatever the tier or this host cannot give. */
    int (*open)(const struct kernel_setting *setting, void **state, struct kernel_traits *traits,
                struct error *err);

    /* Starts one kernel and returns without waiting for it to boot. Several may be alive at once. */
    int (*start)(void *state, const struct kernel_request *request, struct kernel_process *process,
                 struct error *err);

    /* The host memory that it holds, polled where there is no cgroup. NULL if it cannot outgrow its request.
     */
    uint64_t (*measure)(void *state, const struct kernel_process *process);

    /* Called once the process has been reaped. May be NULL. */
    void (*release)(void *state, struct kernel_process *process);

    /* Called after the last `release`, and after a failed `open` that had set `state`. */
    void (*close)(void *state);
};

extern const struct kernel_launcher gvisor_launcher;
extern const struct kernel_launcher microvm_launcher;
