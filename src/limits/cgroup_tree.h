/* Shared by the cgroup files, and private to them. */
#pragma once

#include "limits/cgroup.h"

#include <stddef.h>

/* Where the processes of a delegated v2 cgroup are moved to. A process in it works beneath its parent. */
#define V2_LEAF "hutch-caller"

enum controller {
    MEMORY,
    PIDS,
    CPU,
    CPUACCT,
    FREEZER,
    CONTROLLER_COUNT
};

/* A folder in each hierarchy: one for v2, and for v1 one for each set of controllers mounted together. */
struct hierarchies {
    int version;
    int fd[CONTROLLER_COUNT];
    size_t count;
    size_t of[CONTROLLER_COUNT]; /* a controller's index in `fd` */
};

struct cgroup_tree {
    struct hierarchies parent, own;
    char name[48];
    bool caps_cpu;
    uint32_t cgroups_made;
    struct cgroup *unused[8]; /* from cgroup_give_back() */
    size_t unused_count;
};

/* By errno: ERROR_UNAVAILABLE if the host gives us no cgroup, or ERROR_SANDBOX for any other failure. */
enum error_kind cgroup_error_kind(void);

/* Opens `parent`, or this process's own cgroup. */
int hierarchies_open(struct hierarchies *found, const char *parent, struct error *err);
void hierarchies_close(struct hierarchies *hierarchies);

/* Makes `found`, this process's own cgroup, able to have children with limits. Another may take its place. */
int v2_prepare_own(struct hierarchies *found, bool move_caller, struct strings *notices, struct error *err);
/* The same for a cgroup that the user named, from which no process is moved. */
int v2_prepare_named(int fd, struct error *err);
/* Passes memory and pids on to the cgroup's children, and cpu too if it has that. */
int v2_enable_controllers(int fd);

bool systemd_is_running(void);
/* Moves this process to a new cgroup that is delegated to it. */
int systemd_enter_scope(struct error *err);
