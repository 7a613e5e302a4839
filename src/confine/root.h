/* The read-only root that all of a Sandbox's cells start from. */
#pragma once

#include "confine/identity.h"
#include "confine/plan.h"

/* One descriptor for each field of the plan that names a host path, in order. */
struct sources {
    int fd[PLAN_MAX_SOURCES];
    size_t count;
};

/*
 * Opens the host paths, unless that has been done. Needs CAP_SYS_ADMIN over the mount namespace.
 * `idmap_to` is as for mounts_idmap_private(), or NULL.
 */
int root_open_sources(struct record plan, struct sources *sources, const struct identity *idmap_to,
                      struct error *err);
/* Leaves the host's file system for a new, empty root. */
int root_make(struct error *err);
/* Fills that root as the plan says, and makes it read-only. Closes the sources. */
int root_fill(struct record plan, struct sources *sources, struct error *err);
/* Where share number `index` waits for the cells. */
void root_staging_path(size_t index, char *path, size_t size);

/* These make a new file, and the folders above it. The first copies `source_fd`, unless that is -1. */
int root_make_file(const char *path, int source_fd, const struct field *content);
int root_make_embedded_file(const char *path, const char *name);
