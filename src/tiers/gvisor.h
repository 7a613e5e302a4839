/*
 * The gVisor tier's launcher. runsc is itself confined, in namespaces and a root that hold only this:
 *
 *   /runsc/runsc                 the program
 *   /bundle/config.json          gvisor_bundle.c
 *   /bundle/rootfs               the root of the gVisor kernel: the agent and its libraries, and
 *   /bundle/rootfs/guest         the same root that a container's guests get
 *
 *   gvisor.c          finding runsc, and what the relay asks of a launcher
 *   gvisor_bundle.c   the plan of that root, and runsc's command
 *   gvisor_start.c    starting it there
 *   gvisor_memory.c   what a kernel holds, on a host with no cgroup
 */
#pragma once

#include "jail/identity.h"
#include "tiers/kernel.h"

#define GVISOR_BUNDLE "/bundle"
#define GVISOR_ROOTFS GVISOR_BUNDLE "/rootfs"

struct gvisor {
    struct identity host;
    const struct buffer *guest_plan;
    struct buffer runsc_plan;
};

extern const char *const gvisor_command[];

int gvisor_plan_bundle(struct buffer *plan, const char *runsc, struct record guest_plan, struct error *err);
/* Returns the pid of runsc, which is PID 1 of its namespace, or -1. */
pid_t gvisor_start(const struct gvisor *gvisor, const struct kernel_request *request, struct error *err);

struct gvisor_memory {
    int pages_fd, status_fd; /* -1 until the kernel's process has been found */
};

uint64_t gvisor_memory_measure(struct gvisor_memory *memory, pid_t runsc);
