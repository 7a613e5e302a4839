/* Turning a child of a template, or of the cell factory, into a confined guest. */
#pragma once

#include "protocol/packet.h"

/*
 * Acts on PACKET_FORK. The parent tells the supervisor and returns false. The child returns true, confined,
 * and holding only the guest's descriptors and those in `kept`, which ascend from 3 and stay below
 * GUEST_PACKETS_FD. If any step fails, the supervisor is told and no child lives on.
 */
bool enter_fork(int packets_fd, const struct packet *packet, const struct fds *fds, const struct fds *kept);
/* After enter_fork(), a parent's children go to that cell's PID namespace. This undoes that. */
int enter_restore_pid_namespace(void);

/* Writes this process into each cgroup file from `first` on. */
int enter_cgroups(const struct fds *fds, size_t first);

/* The parts of enter_fork(), for another kind of cell that has its own list of steps. */
struct entry {
    int packets_fd;
    const struct packet *packet;
    const struct fds *fds, *kept;
    struct fds reported; /* the descriptors for PACKET_CONFINED */
};

struct entry_step {
    const char *what; /* follows "cannot". NULL ends the list */
    int (*run)(struct entry *entry);
};

/* Returns only if every step succeeded. */
void enter_run_steps(struct entry *entry, const struct entry_step *step);
int enter_arrange_descriptors(struct entry *entry);
int enter_drop_privileges(struct entry *entry);
int enter_report_confined(struct entry *entry);
int enter_limit_resources(struct entry *entry);
/* Tells the supervisor what fork() gave a parent. */
void enter_report_fork(int packets_fd, const struct packet *packet, pid_t pid);
