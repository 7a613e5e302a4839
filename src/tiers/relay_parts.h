/* Shared by the relay's files, and private to them. */
#pragma once

#include "jail/cgroup.h"
#include "tiers/relay.h"
#include "wire/agent.h"

/* What a job may use, or a kernel can hold. */
struct room {
    uint64_t memory_bytes;
    uint64_t processes;
    uint64_t cpus_milli; /* not used up: jobs take turns on a kernel's CPUs */
};

struct relay {
    struct backend backend; /* first, so that a pointer to it is a pointer to this */
    struct sandbox *sandbox;
    struct event_base *events;
    const struct options *options;
    struct view view;
    const struct kernel_launcher *launcher;
    void *launcher_state;
    struct kernel_traits traits;
    struct cgroup_tree *cgroups; /* or NULL */
    bool exclusive;              /* each job has a kernel to itself */
    uint32_t kernels_made;
    TAILQ_HEAD(, kernel) kernels; /* oldest first */
};

struct kernel {
    struct relay *relay;
    enum {
        KERNEL_BOOTING,
        KERNEL_READY,
        KERNEL_ENDED
    } state;
    struct room room, taken;
    struct kernel_request request; /* its descriptors are open only while it may be started again */
    struct kernel_process process;
    struct cgroup *cgroup; /* or NULL */
    uint64_t memory_cap_bytes;
    struct link *link;
    struct event *timer, *log, *exit;
    struct buffer last_log;
    uint64_t started_us, boot_us, used_us;
    uint32_t tickets_made, strays_allowed;
    bool replaced;
    LIST_HEAD(, ticket) tickets;
    TAILQ_ENTRY(kernel) in_relay;
};

/* A job as one kernel knows it. It outlives a job that is given up, until the agent has let go too. */
struct ticket {
    struct kernel *kernel;
    struct job *job; /* or NULL */
    uint32_t id;
    bool is_session, cancelled;
    struct room room;
    struct strings tools;
    struct allowance allowance;
    struct tunnel *tunnel; /* NULL until its first connection */
    struct event *timer;
    uint64_t born_us, asked_us, paused_us;
    uint64_t span_us, extra_us; /* from `asked_us` to the deadline; `extra_us` was granted for bulk */
    LIST_ENTRY(ticket) in_kernel;
};

/* relay.c: which kernels there are. */
void relay_kernel_ready(struct relay *relay, struct record ready);
/* Starts a kernel ahead of demand, if no other could take the next job. */
void relay_refill(struct relay *relay);
bool relay_can_spare(const struct relay *relay, const struct kernel *kernel);
bool relay_has_preloads(const struct relay *relay);

/* relay_agent.c. */
int agent_open(struct kernel *kernel, struct error *err);

/* relay_kernel.c: the life of one. */
struct kernel *kernel_start(struct relay *relay, const struct room *room, struct error *err);
/*
 * Kills it, and answers its jobs: with `verdict` if the fault can only be theirs, else with an error.
 * `why` follows "the kernel". STATUS_OK stands for no verdict.
 */
void kernel_end(struct kernel *kernel, enum status verdict, const char *why);
/* Ends it, and returns false, if it has outgrown its memory. */
bool kernel_check_memory(struct kernel *kernel);
/* Waits for an ended kernel to be gone. */
void kernel_free(struct kernel *kernel);

/* relay_ticket.c: the jobs in one. */
int ticket_open(struct kernel *kernel, struct job *job, const struct room *room, struct error *err);
void ticket_deliver(struct ticket *ticket, const struct frame *frame);
void ticket_abandon(struct ticket *ticket);
/* Frees it, in a kernel that goes on. Returns its job, or NULL. */
struct job *ticket_close(struct ticket *ticket);
void ticket_tell(struct ticket *ticket, enum message type, const void *data, size_t size);
void ticket_start_clock(struct ticket *ticket, uint64_t span_us);
/* For a verdict that is the host's own. */
struct outcome ticket_outcome(const struct ticket *ticket, enum status status);
void tickets_allow_for_bulk(struct kernel *kernel, size_t bytes);
void tickets_start_clocks(struct kernel *kernel);
void tickets_settle(struct kernel *kernel, enum status verdict, const struct error *err);

/* relay_answer.c: the frames about those jobs. */
enum admission answer_admit(struct kernel *kernel, const struct frame_header *header);
void answer_take(struct kernel *kernel, const struct frame *frame);
