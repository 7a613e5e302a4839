/* Shared by the relay's files, and private to them. */
#pragma once

#include "limits/cgroup.h"
#include "supervisor/relay/relay.h"
#include "supervisor/spawner_link.h"
#include "untrusted/vm_frames.h"

/* What a job may use, or a kernel can hold. */
struct capacity {
    uint64_t memory_bytes;
    uint64_t processes;
    uint64_t cpus_milli; /* not used up: jobs take turns on a kernel's CPUs */
};

struct relay {
    struct backend backend; /* first, so that a pointer to it is a pointer to this */
    struct sandbox *sandbox;
    struct event_base *events;
    const struct options *options;
    struct environment environment;
    struct spawner_link *spawner;
    struct kernel_traits traits;
    struct cgroup_tree *cgroups;  /* or NULL */
    bool exclusive;               /* each job has a kernel to itself */
    TAILQ_HEAD(, kernel) kernels; /* oldest first */
};

struct kernel {
    struct relay *relay;
    enum {
        KERNEL_BOOTING,
        KERNEL_READY,
        KERNEL_ENDED
    } state;
    struct capacity capacity, taken;
    struct spawn_request request;
    struct fds far_ends; /* enum kernel_fd; open only while it may be started again */
    pid_t pid;
    struct cgroup *cgroup; /* or NULL */
    uint64_t memory_cap_bytes;
    struct link *link;
    struct event *timer, *log, *exit;
    struct buffer last_log;
    uint64_t started_us, boot_us, used_us;
    uint32_t vm_jobs_made, late_answers_allowed;
    bool replaced;
    LIST_HEAD(, vm_job) vm_jobs;
    TAILQ_ENTRY(kernel) in_relay;
};

/* A job as one kernel knows it. If the client abandons the job, this stays until the agent has ended it too.
 */
struct vm_job {
    struct kernel *kernel;
    struct job *job; /* or NULL */
    uint32_t id;
    bool is_session, is_operation, cancelled;
    bool has_started_process; /* then only the agent can tell when the session is idle */
    uint32_t session_id;      /* of an operation */
    struct capacity capacity;
    struct strings tools;
    struct allowance allowance;
    struct tunnel *tunnel; /* NULL until its first connection */
    struct event *timer;
    uint64_t born_us, asked_us, paused_us;
    uint64_t span_us,
        extra_us; /* from `asked_us` to the deadline; `extra_us` was added for large transfers */
    LIST_ENTRY(vm_job) in_kernel;
};

/* relay.c: which kernels there are. */
void relay_kernel_ready(struct relay *relay, struct record ready);
/* Starts a kernel ahead of demand, if no other could take the next job. */
void relay_refill(struct relay *relay);
bool relay_can_spare(const struct relay *relay, const struct kernel *kernel);
bool relay_has_preloads(const struct relay *relay);

/* agent.c. */
int agent_open(struct kernel *kernel, struct error *err);

/* kernel.c: the life of one. */
struct kernel *kernel_start(struct relay *relay, const struct capacity *capacity, struct error *err);
/*
 * Kills it, and answers its jobs: with `verdict` if the fault can only be theirs, else with an error.
 * `why` follows "the kernel". STATUS_OK stands for no verdict.
 */
void kernel_end(struct kernel *kernel, enum status verdict, const char *why);
/* Ends it, and returns false, if it has outgrown its memory. */
bool kernel_check_memory(struct kernel *kernel);
/* Waits for an ended kernel to be gone. */
void kernel_free(struct kernel *kernel);

/* vm_job.c: the jobs in one. */
int vm_job_open(struct kernel *kernel, struct job *job, const struct capacity *capacity, struct error *err);
/* An operation goes to its session's kernel, and takes none of its capacity. */
int vm_job_open_operation(struct job *job, struct error *err);
/* An operation's session, or NULL. */
struct vm_job *vm_job_session(const struct vm_job *vm_job);
void vm_job_deliver(struct vm_job *vm_job, const struct frame *frame);
void vm_job_abandon(struct vm_job *vm_job);
/* Frees it, in a kernel that goes on. Returns its job, or NULL. */
struct job *vm_job_close(struct vm_job *vm_job);
void vm_job_tell(struct vm_job *vm_job, enum message type, const void *data, size_t size);
void vm_job_start_clock(struct vm_job *vm_job, uint64_t span_us);
/* For a session with no request outstanding. */
void vm_job_start_idle_clock(struct vm_job *vm_job);
/* For a verdict that is the host's own. */
struct outcome vm_job_outcome(const struct vm_job *vm_job, enum status status);
void vm_jobs_allow_for_transfer(struct kernel *kernel, size_t bytes);
void vm_jobs_start_clocks(struct kernel *kernel);
void vm_jobs_settle(struct kernel *kernel, enum status verdict, const struct error *err);

/* answers.c: the frames about those jobs. */
enum admission answer_admit(struct kernel *kernel, const struct frame_header *header);
void answer_take(struct kernel *kernel, const struct frame *frame);
