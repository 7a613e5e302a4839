/*
 * The gVisor tier. No other folder has code for it.
 *
 * On the host, runsc is itself confined, in namespaces and a root that hold only this:
 *
 *   /runsc/runsc                 the program
 *   /bundle/config.json
 *   /bundle/rootfs               the root of the gVisor kernel: the agent and its libraries, and
 *   /bundle/rootfs/guest         the same root that a container's guests get
 *
 *   launcher.c        in the supervisor: finds runsc, and describes the tier to the relay
 *   bundle.c          in the supervisor: the plan of that root, and runsc's command
 *   runsc.c           in the spawner: starts runsc there
 *   kernel_memory.c   in the spawner: what a kernel holds, on a host with no cgroup
 *
 * Inside the kernel, cells are made in another way than on Linux. See gvisor/inside.h.
 */
#pragma once

#include "spawner/spawner.h"
#include "supervisor/relay/relay.h"

#define GVISOR_BUNDLE "/bundle"
#define GVISOR_ROOTFS GVISOR_BUNDLE "/rootfs"
#define GVISOR_INNER_TIER "gvisor_cells"

/* The tiers: on the host, and in the agent. */
struct backend *gvisor_prepare(struct sandbox *sandbox, struct buffer *spawner_setup, struct error *err);
struct backend *gvisor_prepare_cells(struct sandbox *sandbox, struct buffer *spawner_setup,
                                     struct error *err);

/* The spawner's programs. The fields of "runsc" are `plan` and `runsc_plan`; "gvisor_factory" has `plan`. */
pid_t gvisor_spawn_runsc(struct spawn_setup *setup, const struct spawn_request *request,
                         const struct fds *fds, struct error *err);
int gvisor_measure_runsc(pid_t runsc, uint64_t *bytes);
pid_t gvisor_spawn_factory(struct spawn_setup *setup, const struct spawn_request *request,
                           const struct fds *fds, struct error *err);

extern const char *const gvisor_command[];
int gvisor_plan_bundle(struct buffer *plan, const char *runsc, struct record guest_plan, struct error *err);
