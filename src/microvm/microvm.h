/*
 * The microvm tier.
 *
 *   launcher.c, parts.c, kvm_probe.c   in the supervisor: the machine's files, and whether KVM works
 *   monitor.c, vsock.c                 in the spawner: the monitor's confinement, and Firecracker's stream
 *   machine.c, qemu.c, firecracker.c   in the spawner: the monitor's command and files
 *   init.c                             in the guest kernel
 */
#pragma once

#include "confine/seccomp.h"
#include "spawner/spawner.h"
#include "supervisor/relay/relay.h"

/* The guest kernel, its initramfs and the agent. */
#define MICROVM_GUEST_OVERHEAD_BYTES (UINT64_C(160) << 20)

struct backend *microvm_prepare(struct sandbox *sandbox, struct buffer *spawner_setup, struct error *err);
/* The spawner's program "monitor". Its fields: `monitor`, `paths`, and `kvm` unless it emulates. */
pid_t microvm_spawn_monitor(struct spawn_setup *setup, const struct spawn_request *request,
                            const struct fds *fds, struct error *err);

/* PID 1 of the guest kernel. */
#define MICROVM_PROBE_ARGUMENT "probe"
#define MICROVM_PROBE_ANSWER "booted"
/* Its variables, from the kernel's command line. If set, the channel is vsock and not a virtio port. */
#define MICROVM_VSOCK_VARIABLE "HUTCH_VSOCK"
#define MICROVM_VSOCK_PORT 1
/* If set, the disks' names in order, with commas between. Otherwise a disk's name is its serial number. */
#define MICROVM_DISKS_VARIABLE "HUTCH_DISKS"
int microvm_init_main(int argc, char **argv);

/* A disk's name is also its folder beneath MICROVM_DISKS in the guest kernel. */
enum microvm_part {
    PART_MONITOR,
    PART_JAILER,
    PART_KERNEL,
    PART_INITRAMFS,
    PART_SYSTEM,
    PART_IMAGE,
    PART_MOUNTS,
    PART_COUNT
};
extern const char *const microvm_part_names[PART_COUNT];
#define MICROVM_DISKS "/disks"
#define PART_FIRST_DISK PART_SYSTEM

/* The files that a Sandbox's microVMs are made of. */
struct microvm_paths {
    char folder[PATH_MAX];           /* the tier's, under HUTCH_HOME */
    char path[PART_COUNT][PATH_MAX]; /* empty for a part that is not needed */
    bool needs_one_thread;           /* this QEMU may hang if it emulates each CPU on a thread of its own */
};

/* Builds what is not cached yet, and points the plan at the disks. While `locks` are held, no file is pruned.
 */
int parts_build(struct microvm_paths *paths, const struct kernel_setting *setting, struct fds *locks,
                struct error *err);

struct machine {
    const struct monitor *monitor;
    const struct microvm_paths *paths;
    bool uses_kvm;
    bool is_probe; /* it answers on its channel, and stops */
    uint64_t memory_bytes;
    unsigned cpus;
    struct identity user; /* the monitor's, on the host. monitor_start() chooses it */
};

/* All that is particular to one monitor. */
struct monitor {
    const char *name;
    bool can_emulate;
    enum filter filter;
    /* Adds to a plan the files that it needs beside the parts and, as `arg` fields, its command. */
    void (*describe)(const struct machine *machine, struct buffer *plan);
    /* In its root, before it starts: returns a vsock_listen() socket. NULL if it takes MONITOR_STREAM_FD. */
    int (*listen_for_guest)(const struct machine *machine);
};

extern const struct monitor qemu_monitor, firecracker_monitor;
const struct monitor *monitor_named(const char *name);

/* Where the monitor finds the kernel, the initramfs and the disks. */
#define MACHINE_FOLDER "/machine"
bool machine_has(const struct machine *machine, enum microvm_part part);
/* These add to the monitor's plan. A source that does not exist is left out. */
void machine_show(struct buffer *plan, const char *source, const char *target);
void machine_show_parts(const struct machine *machine, struct buffer *plan);
/* Ends a kernel's command line, which begins with the monitor's own arguments. */
void machine_finish_kernel_line(const struct machine *machine, struct buffer *line);

/* `device_path` is the socket of Firecracker's vsock device. */
int vsock_listen(const char *device_path);
/* Returns, in two processes, when the guest, the monitor or the supervisor has gone. They may then only exit.
 */
int vsock_forward(int listener_fd, pid_t monitor, int stream_fd);

/* The monitor's descriptors. Its standard output and error are the log. */
enum {
    MONITOR_STREAM_FD = 3
};

/* Returns a child that is PID 1 of the monitor's namespaces. `cgroups` may be NULL. `given` is an enum
 * kernel_fd. */
pid_t monitor_start(struct machine *machine, const struct cgroup_tree *cgroups, uint32_t cgroup_id,
                    const int *given, struct error *err);

/* HUTCH_MICROVM_SLOWDOWN, by which hutch's own waits for a machine are multiplied. 0 if it is not valid. */
unsigned microvm_slowdown(void);

/* Succeeds if a guest really boots under KVM here; else says why not. */
int kvm_probe(const struct monitor *monitor, const struct microvm_paths *paths, struct error *why);
