/* Limits by cgroup, v2 or v1. A Sandbox has one tree, and each cell a cgroup in it. */
#pragma once

#include "base/error.h"
#include "base/fds.h"
#include "jail/usage.h"

struct cgroup_tree;
struct cgroup;

struct cgroup_limits {
    uint64_t memory_bytes;
    uint64_t processes;
    uint64_t cpus_milli; /* 0: no cap */
    bool pausable;
};

/* Beneath `parent`, or if that is NULL beneath this process's own cgroup, which under systemd may become a
 * new scope. Sweeps there first. Only ERROR_UNAVAILABLE means that the host has no cgroup to give. */
struct cgroup_tree *cgroup_tree_new(const char *parent, struct error *err);
/* The two halves of cgroup_tree_new(). Only the first can move this process. */
struct cgroup_tree *cgroup_tree_locate(const char *parent, struct error *err);
int cgroup_tree_make(struct cgroup_tree *tree, struct error *err);
int cgroup_tree_version(const struct cgroup_tree *tree);
/* False without the cpu controller. A CPU share is then for the caller to keep. */
bool cgroup_tree_caps_cpu(const struct cgroup_tree *tree);
/* Also removes any cgroup left in it. */
void cgroup_tree_free(struct cgroup_tree *tree);
/* Removes the trees of supervisors that were killed. A `parent` of "none" does nothing. */
void cgroup_sweep(const char *parent);

/* Adds to `join` the files to which a process writes "0" to enter. */
struct cgroup *cgroup_new(const struct cgroup_tree *tree, uint32_t id, const struct cgroup_limits *limits,
                          struct fds *join, struct error *err);
/* Sets those of memory and CPU share that have changed. */
int cgroup_update(struct cgroup *cgroup, uint64_t memory_bytes, uint64_t cpus_milli, struct error *err);
bool cgroup_is_entered(const struct cgroup *cgroup);
int cgroup_measure(struct cgroup *cgroup, struct usage *usage);
int cgroup_pause(struct cgroup *cgroup, bool paused);
/* Lets killed processes run, as they must in order to die. */
void cgroup_release(struct cgroup *cgroup);
/* Removes it, if its processes are gone. */
void cgroup_free(struct cgroup *cgroup);

/*
 * Like cgroup_new() and cgroup_free(), but cheaper under v1, where each controller has a folder of its own.
 * The empty pids, cpu and cpuacct folders of one cell go to a later one, and keep their name. The memory and
 * freezer folders are always new.
 */
struct cgroup *cgroup_take(struct cgroup_tree *tree, uint32_t id, const struct cgroup_limits *limits,
                           struct fds *join, struct error *err);
void cgroup_give_back(struct cgroup_tree *tree, struct cgroup *cgroup);
