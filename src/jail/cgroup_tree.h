/* Shared by the cgroup files, and private to them. */
#pragma once

#include "jail/cgroup.h"

#include <stddef.h>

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
};

/* Opens `parent`, or this process's own cgroup. */
int hierarchies_open(struct hierarchies *found, const char *parent, struct error *err);
void hierarchies_close(struct hierarchies *hierarchies);
