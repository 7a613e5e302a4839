/* A child in new namespaces, with one unprivileged user and host paths for its new root: how every boundary
 * starts. */
#pragma once

#include "confine/root.h"
#include "limits/cgroup.h"

#include <sched.h>

#define CONTAINER_NAMESPACES                                                                                 \
    (CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS)
#define CONTAINER_ROOTS_MAX 2

struct container {
    uint64_t namespaces; /* without CLONE_NEWUSER, `inner_id` is an id of the host's */
    struct identity host_user;
    uid_t inner_id;                    /* its user and group inside */
    const struct cgroup_tree *cgroups; /* NULL to stay in this process's cgroup */
    uint32_t cgroup_id;
    bool shows_private_files; /* see mounts_idmap_private() */
    struct record plans[CONTAINER_ROOTS_MAX];
    struct sources sources[CONTAINER_ROOTS_MAX]; /* filled in by the functions below */
};

/* Like fork(). The child starts once its user is mapped and it is in its cgroup. */
pid_t container_fork(struct container *container, struct error *err);
/* Tries the first steps of a boundary in a child. The error is ERROR_UNAVAILABLE only if the host refuses
 * them. */
int container_probe(struct error *err);
/* In the child: opens the plans' host paths, and becomes the inner user. root_make() comes next. */
int container_become_user(struct container *container, struct error *err);
