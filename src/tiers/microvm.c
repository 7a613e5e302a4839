/* The microvm tier's launcher. */
#include "tiers/microvm.h"

#include <stdlib.h>

/* The guest kernel, its initramfs and the agent. */
#define GUEST_OVERHEAD_BYTES (UINT64_C(160) << 20)
/* The monitor itself, with its translated code, and the disks' pages on the host. */
#define MONITOR_OVERHEAD_BYTES (UINT64_C(384) << 20)

struct microvm {
    struct microvm_parts parts;
    bool uses_kvm;
};

static bool may_emulate(const struct options *options)
{
    const char *variable = getenv("HUTCH_MICROVM_EMULATE");
    return options->emulate || (variable && text_equal(variable, "1"));
}

static int choose_accelerator(struct microvm *microvm, const struct options *options, struct error *err)
{
    struct error why;
    microvm->uses_kvm = kvm_probe(&microvm->parts, &why) == 0;
    if (microvm->uses_kvm || may_emulate(options))
        return 0;
    return error_set(err, ERROR_UNAVAILABLE,
                     "the microvm isolation needs KVM: %.600s. Software emulation is slow, and QEMU does not "
                     "support it as a security boundary; to accept that, pass --emulate or set "
                     "HUTCH_MICROVM_EMULATE=1",
                     why.text);
}

static void describe(const struct microvm *microvm, struct kernel_traits *traits)
{
    strings_add(&traits->layers, "microvm");
    strings_add(&traits->layers, microvm->uses_kvm ? "kvm" : "emulation");
    strings_add(&traits->layers, "confined_vmm");
    traits->overhead_bytes = GUEST_OVERHEAD_BYTES + MONITOR_OVERHEAD_BYTES;
    traits->overhead_tasks = 128; /* QEMU reads its disks with a pool of up to 64 threads */
    traits->boot_timeout_ms = microvm->uses_kvm ? 120 * 1000 : 600 * 1000;
    traits->grace_ms = microvm->uses_kvm ? 5 * 1000 : 20 * 1000;
    traits->stall_ms = 30 * 1000; /* a rare emulated boot hangs without a word */
}

static int open_tier(const struct kernel_setting *setting, void **state, struct kernel_traits *traits,
                     struct error *err)
{
#ifndef __x86_64__
    return error_set(err, ERROR_UNAVAILABLE, "the microvm isolation needs an x86-64 host; gvisor runs here");
#endif
    struct microvm *microvm = *state = calloc(1, sizeof *microvm);
    if (!microvm)
        return error_no_memory(err);
    if (parts_open(&microvm->parts, setting, err) < 0 ||
        choose_accelerator(microvm, setting->options, err) < 0)
        return -1;
    describe(microvm, traits);
    return 0;
}

static int start(void *state, const struct kernel_request *request, struct kernel_process *process,
                 struct error *err)
{
    const struct microvm *microvm = state;
    /* The guest kernel spends a sixty-fourth of its memory on describing the rest, and some more on tables.
     */
    const struct machine machine = {
        .parts = &microvm->parts,
        .uses_kvm = microvm->uses_kvm,
        .memory_bytes = request->memory_bytes + request->memory_bytes / 32 + GUEST_OVERHEAD_BYTES,
        .cpus = request->cpus,
    };
    process->pid = monitor_start(&machine, request, err);
    return process->pid < 0 ? -1 : 0;
}

static void close_tier(void *state)
{
    parts_close(&((struct microvm *)state)->parts);
    free(state);
}

const struct kernel_launcher microvm_launcher = { .open = open_tier, .start = start, .close = close_tier };
