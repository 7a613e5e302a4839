/* The supervisor's state for landlock isolation, shared by driver.c and calls.c. */
#pragma once

#include "supervisor/cells/pool.h"

struct landlock_driver {
    struct cell_driver driver;
    struct pool *pool;
    uint64_t inherited_filters; /* those that hutch itself was started under */
    bool expects_proof;
    int proc_fd;
    struct event *broker;   /* the socket for calls; see broker.h */
    struct event *listener; /* of the filter that all guests and templates have */
};

struct landlock_cell {
    struct process_set processes;
    int guest_fd, folder_fd;
    struct fds held; /* from PACKET_CONFINED */

    uint64_t tasks_at_most, forks_refused;

    struct disk_use disk;
    bool has_many_files;
    struct disk_report reported; /* by the broker, last time */
    uint64_t next_walk_us, next_question_us, asked_us;

    struct event *sweep; /* looks for what is left of a killed cell */
    uint64_t sweep_gap_us;
};

struct cell_driver *landlock_driver_new(struct pool *pool, struct error *err);
/* In calls.c. Answers the call that waits on the listener. */
void landlock_take_call(struct landlock_driver *driver);
