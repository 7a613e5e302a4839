/* The microvm tier's own parts. Its launcher is declared in tiers/kernel.h. */
#pragma once

#include "tiers/kernel.h"

/* The program that confines and starts the monitor, which is QEMU. */
#define MONITOR_COMMAND "internal-monitor"
int monitor_main(int argc, char **argv);

/* PID 1 of the guest kernel. */
#define MICROVM_INIT_COMMAND "internal-microvm-init"
#define MICROVM_PROBE_ARGUMENT "probe"
#define MICROVM_PROBE_ANSWER "booted"
int microvm_init_main(int argc, char **argv);

/* A disk's name is its serial number, and its folder beneath MICROVM_DISKS in the guest kernel. */
enum microvm_part {
    PART_MONITOR,
    PART_KERNEL,
    PART_INITRAMFS,
    PART_SYSTEM,
    PART_IMAGE,
    PART_MOUNTS,
    PART_COUNT
};
#define MICROVM_PART_NAMES                                                                                   \
    {                                                                                                        \
        "monitor", "kernel", "initramfs", "system", "image", "mounts"                                        \
    }
#define MICROVM_DISKS "/disks"
#define PART_FIRST_DISK PART_SYSTEM

/* The files that a Sandbox's microVMs are made of. */
struct microvm_parts {
    char folder[PATH_MAX];           /* the tier's, under HUTCH_HOME */
    char path[PART_COUNT][PATH_MAX]; /* empty for a disk that is not needed */
    struct fds locks;                /* while they are held, no file is pruned */
};

/* Builds what is not cached yet, and points the plan at the disks. Call parts_close() even if it fails. */
int parts_open(struct microvm_parts *parts, const struct kernel_setting *setting, struct error *err);
void parts_close(struct microvm_parts *parts);

struct machine {
    const struct microvm_parts *parts;
    bool uses_kvm;
    bool is_probe; /* it answers on its channel, and stops */
    uint64_t memory_bytes;
    unsigned cpus;
};

/* The monitor's descriptors. Its standard output and error are the log. */
enum {
    MONITOR_STREAM_FD = 3
};

/* All that is particular to QEMU: adds to a plan the files that it needs and, as `arg` fields, its command.
 */
void qemu_describe(const struct machine *machine, struct buffer *plan);

/* Returns the pid of a child that is PID 1 of the monitor's namespaces, or -1. */
pid_t monitor_start(const struct machine *machine, const struct kernel_request *request, struct error *err);

/* Succeeds if a guest really boots under KVM here; else says why not. */
int kvm_probe(const struct microvm_parts *parts, struct error *why);
