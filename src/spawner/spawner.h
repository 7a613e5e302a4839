/*
 * The spawner: the one process of a Sandbox that keeps the application's user and privileges. It starts the
 * cell factory, the proxy or a kernel when the confined supervisor asks, and cleans up when the supervisor
 * ends. It reads nothing from a guest, and only fixed-size requests from the supervisor: see
 * protocol/spawn.h.
 */
#pragma once

#include "confine/identity.h"
#include "limits/cgroup.h"
#include "protocol/spawn.h"
#include "untrusted/record.h"

/* What is fixed for the Sandbox's life. */
struct spawn_setup {
    struct record record;
    struct identity user;
    struct cgroup_tree *cgroups; /* or NULL */
    struct fds kept;             /* for a program to keep from one start to the next */
    pid_t mounter;               /* above 0 once it runs: see confine/overlay_mounter.h */
    int mounter_fd;
};

/* What SPAWN_BOUNDARY can start. */
struct spawn_program {
    const char *name; /* NULL ends a list */
    /* Returns a child whose death ends all that it started, unless there is a `clean_up`. */
    pid_t (*start)(struct spawn_setup *setup, const struct spawn_request *request, const struct fds *fds,
                   struct error *err);
    /* The host memory that it holds. May be NULL. */
    int (*measure)(pid_t pid, uint64_t *bytes);
    /* Called when that child has been reaped. It must leave the child `spared` alone. May be NULL. */
    void (*clean_up)(struct spawn_setup *setup, pid_t spared);
};

int spawner_serve(const struct spawn_program *programs);

/* The default program. Its fields in the set-up: `plan`, and `has_template` if it will start one. */
pid_t spawn_factory(struct spawn_setup *setup, const struct spawn_request *request, const struct fds *fds,
                    struct error *err);
