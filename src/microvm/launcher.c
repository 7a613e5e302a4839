/* The microvm tier's launcher. */
#include "microvm/microvm.h"

#include <stdlib.h>
#include <unistd.h>

/* The monitor itself, with its translated code, and the disks' pages on the host. */
#define MONITOR_OVERHEAD_BYTES (UINT64_C(384) << 20)
#define SLOWDOWN_MAX 1000

unsigned microvm_slowdown(void)
{
    const char *variable = getenv("HUTCH_MICROVM_SLOWDOWN");
    char *end;
    if (!variable || !*variable)
        return 1;
    unsigned long factor = strtoul(variable, &end, 10);
    return *end || factor > SLOWDOWN_MAX ? 0 : (unsigned)factor;
}

static bool may_emulate(const struct options *options)
{
    const char *variable = getenv("HUTCH_MICROVM_EMULATE");
    return options->emulate || (variable && text_equal(variable, "1"));
}

static int choose_accelerator(const struct microvm_paths *paths, bool *uses_kvm,
                              const struct options *options, struct error *err)
{
    const struct monitor *monitor = monitor_named(options->monitor);
    struct error why;
    *uses_kvm = kvm_probe(monitor, paths, &why) == 0;
    if (*uses_kvm || (monitor->can_emulate && may_emulate(options)))
        return 0;
    if (!monitor->can_emulate)
        return error_set(err, ERROR_UNAVAILABLE, "%s needs KVM: %.600s. Only the qemu monitor can emulate",
                         monitor->name, why.text);
    return error_set(err, ERROR_UNAVAILABLE,
                     "the microvm isolation needs KVM: %.600s. Software emulation is slow, and QEMU does not "
                     "support it as a security boundary; to accept that, pass --emulate or set "
                     "HUTCH_MICROVM_EMULATE=1",
                     why.text);
}

static void describe(bool uses_kvm, struct kernel_traits *traits)
{
    strings_add(&traits->layers, "microvm");
    strings_add(&traits->layers, uses_kvm ? "kvm" : "emulation");
    strings_add(&traits->layers, "confined_vmm");
    traits->inner_tier = "container";
    traits->overhead_bytes = MICROVM_GUEST_OVERHEAD_BYTES + MONITOR_OVERHEAD_BYTES;
    traits->overhead_tasks = 128; /* QEMU reads its disks with a pool of up to 64 threads */
    unsigned second_ms = 1000 * microvm_slowdown();
    traits->boot_timeout_ms = (uses_kvm ? 120 : 600) * second_ms;
    traits->grace_ms = (uses_kvm ? 5 : 20) * second_ms;
    traits->stall_ms = 30 * second_ms; /* for a boot that hangs before it prints anything */
}

static int prepare_kernel(const struct kernel_setting *setting, struct kernel_traits *traits,
                          struct error *err)
{
#ifndef __x86_64__
    return error_set(err, ERROR_UNAVAILABLE, "the microvm isolation needs an x86-64 host; gvisor runs here");
#endif
    if (microvm_slowdown() == 0)
        return error_set(err, ERROR_OPTION, "HUTCH_MICROVM_SLOWDOWN must be a whole number from 1 to %d",
                         SLOWDOWN_MAX);
    struct microvm_paths paths = { 0 };
    const char *mounts_disk = paths.path[PART_MOUNTS]; /* a copy of the user's own data, and so not kept */
    bool uses_kvm;
    if (parts_build(&paths, setting, &traits->held, err) < 0 ||
        choose_accelerator(&paths, &uses_kvm, setting->options, err) < 0) {
        if (*mounts_disk)
            unlink(mounts_disk);
        return -1;
    }
    describe(uses_kvm, traits);
    if (monitor_named(setting->options->monitor) == &firecracker_monitor)
        strings_add(&traits->layers, "firecracker");
    if (*paths.path[PART_JAILER])
        strings_add(&traits->layers, "jailer");
    record_add_text(setting->spawner_setup, "program", "monitor");
    record_add_text(setting->spawner_setup, "monitor", setting->options->monitor);
    record_add(setting->spawner_setup, "paths", &paths, sizeof paths);
    if (uses_kvm)
        record_add_text(setting->spawner_setup, "kvm", "");
    if (*mounts_disk)
        record_add_text(setting->spawner_setup, "remove", mounts_disk);
    return 0;
}

struct backend *microvm_prepare(struct sandbox *sandbox, struct buffer *spawner_setup, struct error *err)
{
    return relay_prepare(sandbox, prepare_kernel, spawner_setup, err);
}
