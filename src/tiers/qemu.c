/* QEMU's command line and files. Another monitor, such as Firecracker, would need a file like this one. */
#include "base/cleanup.h"
#include "base/clock.h"
#include "tiers/microvm.h"

#include <inttypes.h>
#include <sys/param.h>

#define PARTS_FOLDER "/machine"
enum {
    CPUS_MAX = 128
};

/* clang-format off */
static const char *const fixed_arguments[] = {
    /* No PCI, USB, network, display or control socket: the guest can reach only the devices added below. */
    "-machine", "microvm,acpi=on,rtc=on,pit=on,pic=on,pcie=off,usb=off,x-option-roms=off,memory-backend=ram",
    "-nodefaults", "-no-user-config", "-nic", "none", "-display", "none", "-monitor", "none",
    "-sandbox", "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny",
    "-no-reboot",
    "-serial", "stdio",
    "-kernel", (PARTS_FOLDER "/kernel"),
    "-initrd", (PARTS_FOLDER "/initramfs"),
    "-chardev", "socket,id=stream,fd=3",
    "-device", "virtio-serial-device,max_ports=2",
    "-device", "virtserialport,chardev=stream,nr=1",
};
/* clang-format on */

_Static_assert(MONITOR_STREAM_FD == 3, "the command line names it");

static void add_argument(struct buffer *plan, const char *option, const char *value)
{
    record_add_text(plan, "arg", option);
    record_add_text(plan, "arg", value);
}

static void show(struct buffer *plan, const char *source, const char *target)
{
    if (access(source, F_OK) == 0)
        record_add_pair(plan, "bind", target, source, strlen(source));
}

/* Its libraries and firmware, which lie in the system's folders or beside its own. */
static void show_installation(struct buffer *plan, const char *program)
{
    static const char *const system[] = { "/lib",        "/lib64",           "/usr/lib",
                                          "/usr/lib64",  "/etc/ld.so.cache", "/dev/null",
                                          "/dev/urandom" };
    static const char *const own[] = { "lib", "share/qemu", "share/seabios" };
    char prefix[PATH_MAX], path[PATH_MAX];
    for (size_t i = 0; i < COUNT_OF(system); i++)
        show(plan, system[i], system[i]);
    text_format(prefix, sizeof prefix, "%s", program);
    path_cut_last(prefix);
    path_cut_last(prefix);
    for (size_t i = 0; i < COUNT_OF(own); i++)
        if (text_format(path, sizeof path, "%s/%s", prefix, own[i]) == 0 && !text_equal(path, "/usr/lib"))
            show(plan, path, path);
    show(plan, program, program);
}

static void add_part(const struct machine *machine, enum microvm_part part, struct buffer *plan)
{
    static const char *const names[] = MICROVM_PART_NAMES;
    const char *name = names[part];
    char text[160];
    text_format(text, sizeof text, PARTS_FOLDER "/%s", name);
    show(plan, machine->parts->path[part], text);
    if (part < PART_FIRST_DISK)
        return;
    text_format(text, sizeof text,
                "id=%s,file=" PARTS_FOLDER "/%s,if=none,format=raw,readonly=on,file.locking=off", name, name);
    add_argument(plan, "-drive", text);
    text_format(text, sizeof text, "virtio-blk-device,drive=%s,serial=%s", name, name);
    add_argument(plan, "-device", text);
}

/* Returns the count of cycles at `*now_us`, from a try that nothing interrupted for long. */
static uint64_t read_cycles(uint64_t *now_us)
{
    uint64_t cycles = 0;
    for (int attempt = 0; attempt < 100 && (attempt == 0 || clock_now_us() - *now_us > 2); attempt++) {
        *now_us = clock_now_us();
#ifdef __x86_64__
        cycles = __builtin_ia32_rdtsc();
#endif
    }
    return cycles;
}

static uint64_t measure_cycles_per_ms(void)
{
    uint64_t from_us = 0, to_us = 0;
    uint64_t from = read_cycles(&from_us);
    usleep(10 * US_PER_MS);
    uint64_t to = read_cycles(&to_us);
    return (to - from) * US_PER_MS / MAX(to_us - from_us, 1);
}

static void add_kernel_arguments(const struct machine *machine, struct buffer *plan)
{
    AUTO_BUFFER struct buffer line = { 0 };
    /* A panic or an oops stops the machine, and the relay replaces it. */
    buffer_add_text(&line, "console=ttyS0 loglevel=2 panic=-1 oops=panic reboot=t pci=off no_timer_check "
                           "edd=off cryptomgr.notests nowatchdog rcupdate.rcu_expedited=1");
    /* An emulated guest sees the host's cycle counter, but on a busy host it fails to measure its rate. */
    if (!machine->uses_kvm)
        buffer_printf(&line, " tsc=reliable tsc_early_khz=%" PRIu64, measure_cycles_per_ms());
    buffer_printf(&line, " -- " MICROVM_INIT_COMMAND " %s", machine->is_probe ? MICROVM_PROBE_ARGUMENT : "");
    plan->failed |= line.failed;
    add_argument(plan, "-append", buffer_text(&line));
}

static void add_processor_and_memory(const struct machine *machine, struct buffer *plan)
{
    char text[96];
    uint64_t mebibytes = machine->memory_bytes >> 20;
    add_argument(plan, "-accel", machine->uses_kvm ? "kvm" : "tcg,tb-size=128");
    /* No nested guests. Emulation offers x86-64-v2, which wheels assume, and a source of entropy. */
    add_argument(plan, "-cpu",
                 machine->uses_kvm ? "host,-vmx,-svm" : "qemu64,-svm,+ssse3,+sse4.1,+sse4.2,+popcnt,+rdrand");
    text_format(text, sizeof text, "%u", MIN(machine->cpus, (unsigned)CPUS_MAX));
    add_argument(plan, "-smp", text);
    text_format(text, sizeof text, "%" PRIu64 "M", mebibytes);
    add_argument(plan, "-m", text);
    /* Never merged with another guest's pages, which would tell one what the other holds. */
    text_format(text, sizeof text, "memory-backend-ram,id=ram,size=%" PRIu64 "M,reserve=off,merge=off",
                mebibytes);
    add_argument(plan, "-object", text);
}

void qemu_describe(const struct machine *machine, struct buffer *plan)
{
    const char *program = machine->parts->path[PART_MONITOR];
    show_installation(plan, program);
    record_add_text(plan, "arg", program);
    for (size_t i = 0; i < COUNT_OF(fixed_arguments); i++)
        record_add_text(plan, "arg", fixed_arguments[i]);
    add_processor_and_memory(machine, plan);
    add_kernel_arguments(machine, plan);
    for (enum microvm_part part = PART_KERNEL; part < (machine->is_probe ? PART_FIRST_DISK : PART_COUNT);
         part++)
        if (machine->parts->path[part][0])
            add_part(machine, part, plan);
}
