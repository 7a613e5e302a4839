/* The read-only root that all of a Sandbox's cells start from. */
#pragma once

#include "jail/identity.h"
#include "jail/plan.h"

/* One descriptor for each field of the plan that names a host path, in order. */
struct sources {
    int fd[PLAN_MAX_SOURCES];
    size_t count;
};

/*
 * Opens the host paths, unless that has been done. Needs CAP_SYS_ADMIN over the mount namespace.
 * `lend_to` is as for mounts_lend(), or NULL.
 */
int root_open_sources(struct record plan, struct sources *sources, const struct identity *lend_to,
                      struct error *err);
/* Leaves the host's file system for a new root, and fills it. Closes the sources. */
int root_enter(struct record plan, struct sources *sources, struct error *err);
/* Where share number `index` waits for the cells. */
void root_staging_path(size_t index, char *path, size_t size);
