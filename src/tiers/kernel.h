/* What a tier with a kernel of its own must supply: a way to start that kernel with an inner supervisor
 * in it. Everything else (jobs, deadlines, caps, replacing a kernel) is the relay's, and is shared.
 *
 * The inner supervisor is this same binary, run as `hutch KERNEL_AGENT_COMMAND`. It reads frames on
 * descriptor 0 and writes them on descriptor 1, and exits at end of file. */
#ifndef HUTCH_TIERS_KERNEL_H
#define HUTCH_TIERS_KERNEL_H

#include <stdint.h>
#include <sys/types.h>

#define KERNEL_AGENT_COMMAND "--agent"

struct cgroup;
struct error;
struct options;

/* One kernel to start. The relay owns all of it, and closes its copies of the descriptors after `start`. */
struct kernel_request {
    uint64_t memory_bytes; /* for its cells together; the launcher's overhead is on top */
    unsigned cpus;
    int stream_fd;         /* a stream socket: the agent's descriptors 0 and 1 must lead here */
    int log_fd;            /* a pipe for diagnostics, whose tail explains a failed start */
    struct cgroup *cgroup; /* already capped; the process joins it before exec. NULL if the host has none */
};

struct kernel_process {
    /* A child of the supervisor, which the relay kills with SIGKILL and reaps. Its death must end the
     * whole kernel, and so must the supervisor's: make it PID 1 of a namespace. */
    pid_t pid;
    void *data; /* the launcher's own, for `release` */
};

/* What `open` found out about the tier on this host. */
struct kernel_traits {
    const char *const *layers; /* NULL-terminated names for `layers`, vouched for from outside */
    uint64_t overhead_bytes;   /* what the kernel, the agent and the launcher need beside the cells */
    unsigned overhead_tasks;   /* host threads and processes, likewise */
    unsigned boot_timeout_ms;  /* until the agent must have greeted */
    unsigned grace_ms;         /* how long past a deadline the agent may stay silent */
};

struct kernel_launcher {
    const char *name; /* the value of `isolation` */

    /* Once for each Sandbox; may block. Refuses by name whatever the tier or this host cannot give. */
    int (*open)(const struct options *options, void **state, struct kernel_traits *traits, struct error *err);

    /* Starts one kernel and returns without waiting for it to boot. Several may be alive at once. */
    int (*start)(void *state, const struct kernel_request *request, struct kernel_process *process,
                 struct error *err);

    /* Called once the process has been reaped. May be NULL. */
    void (*release)(void *state, struct kernel_process *process);

    /* Called after the last `release`. */
    void (*close)(void *state);
};

extern const struct kernel_launcher gvisor_launcher;
extern const struct kernel_launcher microvm_launcher;

#endif
