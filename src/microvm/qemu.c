/* QEMU's command line and files. */
#include "base/cleanup.h"
#include "base/clock.h"
#include "microvm/microvm.h"

#include <inttypes.h>
#include <sys/param.h>

enum {
    CPUS_MAX = 128
};

/* clang-format off */
static const char *const fixed_arguments[] = {
    /* No PCI, USB, network, display or control socket: the guest can reach only the devices added below. */
    "-machine", "microvm,acpi=on,rtc=on,pit=on,pic=on,pcie=off,usb=off,x-option-roms=off,memory-backend=ram",
    /* With ACPI the default firmware is SeaBIOS, which cannot load a kernel without an option ROM. */
    "-bios", "qboot.rom",
    "-nodefaults", "-no-user-config", "-nic", "none", "-display", "none", "-monitor", "none",
    "-sandbox", "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny",
    "-no-reboot",
    "-serial", "stdio",
    "-kernel", (MACHINE_FOLDER "/kernel"),
    "-initrd", (MACHINE_FOLDER "/initramfs"),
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

/* Its libraries and firmware, which lie in the system's folders or beside its own. */
static void show_installation(struct buffer *plan, const char *program)
{
    static const char *const system[] = { "/lib", "/lib64", "/usr/lib", "/usr/lib64", "/etc/ld.so.cache" };
    static const char *const own[] = { "lib", "share/qemu", "share/seabios" };
    char prefix[PATH_MAX], path[PATH_MAX];
    for (size_t i = 0; i < COUNT_OF(system); i++)
        machine_show(plan, system[i], system[i]);
    text_format(prefix, sizeof prefix, "%s", program);
    path_cut_last(prefix);
    path_cut_last(prefix);
    for (size_t i = 0; i < COUNT_OF(own); i++)
        if (text_format(path, sizeof path, "%s/%s", prefix, own[i]) == 0 && !text_equal(path, "/usr/lib"))
            machine_show(plan, path, path);
    machine_show(plan, program, program);
}

static void add_disk(const char *name, struct buffer *plan)
{
    char text[160];
    text_format(text, sizeof text,
                "id=%s,file=" MACHINE_FOLDER "/%s,if=none,format=raw,readonly=on,file.locking=off", name,
                name);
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
    buffer_add_text(&line, "reboot=t");
    /* An emulated guest sees the host's cycle counter, but on a busy host it fails to measure its rate. */
    if (!machine->uses_kvm)
        buffer_printf(&line, " tsc=reliable tsc_early_khz=%" PRIu64, measure_cycles_per_ms());
    machine_finish_kernel_line(machine, &line);
    plan->failed |= line.failed;
    add_argument(plan, "-append", buffer_text(&line));
}

static void add_processor_and_memory(const struct machine *machine, struct buffer *plan)
{
    char text[96];
    uint64_t mebibytes = machine->memory_bytes >> 20;
    const char *emulator =
        machine->paths->needs_one_thread ? "tcg,tb-size=128,thread=single" : "tcg,tb-size=128";
    add_argument(plan, "-accel", machine->uses_kvm ? "kvm" : emulator);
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

static void describe(const struct machine *machine, struct buffer *plan)
{
    const char *program = machine->paths->path[PART_MONITOR];
    show_installation(plan, program);
    record_add_text(plan, "arg", program);
    for (size_t i = 0; i < COUNT_OF(fixed_arguments); i++)
        record_add_text(plan, "arg", fixed_arguments[i]);
    add_processor_and_memory(machine, plan);
    add_kernel_arguments(machine, plan);
    for (enum microvm_part part = PART_FIRST_DISK; part < PART_COUNT; part++)
        if (machine_has(machine, part))
            add_disk(microvm_part_names[part], plan);
}

const struct monitor qemu_monitor = {
    .name = "qemu",
    .can_emulate = true,
    .filter = FILTER_MONITOR,
    .describe = describe,
};
