/* Cgroups, v2 or v1. A Sandbox has one tree, and each of its cells or kernels has a cgroup in that tree. */
#pragma once

#include "confine/identity.h"
#include "limits/limiter.h"
#include "protocol/record.h"

struct cgroup;

/*
 * Finds where the tree can go: beneath `parent`, or if that is NULL beneath this process's own cgroup. Under
 * v2 this process may move, and with `move_caller` so may the application, which adds a sentence to
 * `notices`. From this and cgroup_tree_make(), only ERROR_UNAVAILABLE means that the host has no cgroup to
 * give.
 */
struct cgroup_tree *cgroup_tree_locate(const char *parent, bool move_caller, struct strings *notices,
                                       struct error *err);
/* Makes the tree, and lets `user` make cgroups in it. First removes the trees that dead Sandboxes left. */
int cgroup_tree_make(struct cgroup_tree *tree, struct identity user, struct error *err);
/* Adds the tree's own folders, which stay the tree's. */
void cgroup_tree_folders(const struct cgroup_tree *tree, struct fds *folders);
/* Also removes the tree, unless it was handed over. */
void cgroup_tree_free(struct cgroup_tree *tree);

/* A confined supervisor cannot remove its tree, so it hands that duty, its lock and the parent's folders to
 * the spawner. */
void cgroup_tree_hand_over(struct cgroup_tree *tree, struct buffer *record, struct fds *fds);
/* The spawner's side. Takes the descriptors. Returns NULL if the record has no tree. */
struct cgroup_tree *cgroup_tree_take_over(struct record record, struct fds *fds);
/* Moves a process into the cgroup with this cgroup_id(), which must be `pausable`. */
int cgroup_tree_add_process(const struct cgroup_tree *tree, uint32_t id, pid_t pid);
/* Under v2, a guest may move only from one of the tree's cgroups to another, so its parent must start inside.
 */
int cgroup_tree_add_factory(const struct cgroup_tree *tree, pid_t pid);
/* Under v1, killed processes that are frozen die only after this. */
void cgroup_tree_thaw(const struct cgroup_tree *tree);

/* Adds to `join` the files to which a process writes "0" to enter. */
struct cgroup *cgroup_new(struct cgroup_tree *tree, const struct limit_values *limits, struct fds *join,
                          struct error *err);
uint32_t cgroup_id(const struct cgroup *cgroup);
/* Sets those of memory and CPU share that have changed. */
int cgroup_update(struct cgroup *cgroup, uint64_t memory_bytes, uint64_t cpus_milli, struct error *err);
/* Fails unless the process with this folder in /proc is a member under every controller. */
int cgroup_check_member(const struct cgroup *cgroup, int process_fd, struct error *err);
int cgroup_measure(struct cgroup *cgroup, struct usage *usage);
uint64_t cgroup_memory_limit(const struct cgroup *cgroup);
/* How far its socket buffers had taken it past that limit, when it was last measured. */
uint64_t cgroup_excess(const struct cgroup *cgroup);
/* Its memory now, without the cached files that the kernel could drop. */
int cgroup_held_memory(const struct cgroup *cgroup, uint64_t *bytes);
int cgroup_pause(struct cgroup *cgroup, bool paused);
/* Lets killed processes run, as they must in order to die. */
void cgroup_let_die(struct cgroup *cgroup);
/* Removes it, if its processes are gone. */
void cgroup_free(struct cgroup *cgroup);

/*
 * Like cgroup_new() and cgroup_free(), but cheaper under v1, where each controller has a folder of its own.
 * The empty pids, cpu and cpuacct folders of one cell go to a later one, and keep their name. The memory and
 * freezer folders are always new.
 */
struct cgroup *cgroup_take(struct cgroup_tree *tree, const struct limit_values *limits, struct fds *join,
                           struct error *err);
void cgroup_give_back(struct cgroup_tree *tree, struct cgroup *cgroup);

/* The lowest memory and task limits on this process's own cgroup and those above it. UINT64_MAX for none. */
void cgroup_own_limits(uint64_t *memory_bytes, uint64_t *tasks);
