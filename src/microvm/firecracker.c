/* Firecracker's configuration and command, and the folder that it or its jailer starts in. */
#include "base/cleanup.h"
#include "base/files.h"
#include "microvm/microvm.h"

#include <inttypes.h>
#include <sys/mount.h>
#include <sys/param.h>

#define PROGRAM "/firecracker"
#define JAILER "/jailer"
#define CONFIGURATION MACHINE_FOLDER "/firecracker.json"
#define CPU_TEMPLATE MACHINE_FOLDER "/cpu.json"
/* The one folder that Landlock lets the monitor write to, and in which it makes its socket. */
#define SCRATCH "/tmp"
#define VSOCK_PATH SCRATCH "/vsock"
#define JAIL_ID "hutch"
/* The jailer derives this from its arguments, and makes it Firecracker's root. */
#define JAIL SCRATCH PROGRAM "/" JAIL_ID "/root"
enum {
    CPUS_MAX = 32,
    SCRATCH_BYTES = 64 * 1024,
};

/* No nested guests: this clears the VMX and SVM bits of CPUID. */
static const char cpu_template[] =
    "{\"cpuid_modifiers\": ["
    "{\"leaf\": \"0x1\", \"subleaf\": \"0x0\", \"flags\": 0, \"modifiers\": "
    "[{\"register\": \"ecx\", \"bitmap\": \"0bxxxxxxxxxxxxxxxxxxxxxxxxxx0xxxxx\"}]},"
    "{\"leaf\": \"0x80000001\", \"subleaf\": \"0x0\", \"flags\": 0, \"modifiers\": "
    "[{\"register\": \"ecx\", \"bitmap\": \"0bxxxxxxxxxxxxxxxxxxxxxxxxxxxxx0xx\"}]}]}";

/* Firecracker's disks cannot be given serial numbers, so the guest's init is told their order. */
static void add_disks(const struct machine *machine, struct buffer *drives, struct buffer *kernel_line)
{
    buffer_add_text(kernel_line, " " MICROVM_DISKS_VARIABLE "=");
    for (enum microvm_part part = PART_FIRST_DISK; part < PART_COUNT; part++) {
        const char *name = microvm_part_names[part], *comma = drives->size ? "," : "";
        if (!machine_has(machine, part))
            continue;
        buffer_printf(kernel_line, "%s%s", comma, name);
        buffer_printf(drives,
                      "%s{\"drive_id\": \"%s\", \"path_on_host\": \"" MACHINE_FOLDER "/%s\", "
                      "\"is_root_device\": false, \"is_read_only\": true}",
                      comma, name, name);
    }
}

/* Every text in it is a constant of ours, so none needs quoting. */
static void add_configuration(const struct machine *machine, struct buffer *plan)
{
    AUTO_BUFFER struct buffer line = { 0 }, drives = { 0 }, json = { 0 };
    /* Firecracker's keyboard controller exists only to stop the machine. */
    buffer_add_text(&line, "reboot=k i8042.noaux i8042.nomux i8042.dumbkbd " MICROVM_VSOCK_VARIABLE "=1");
    add_disks(machine, &drives, &line);
    machine_finish_kernel_line(machine, &line);
    buffer_printf(&json,
                  "{\"boot-source\": {\"kernel_image_path\": \"" MACHINE_FOLDER "/kernel\", "
                  "\"initrd_path\": \"" MACHINE_FOLDER "/initramfs\", \"boot_args\": \"%s\"},"
                  "\"drives\": [%s], \"machine-config\": {\"vcpu_count\": %u, \"mem_size_mib\": %" PRIu64 "},"
                  "\"cpu-config\": \"" CPU_TEMPLATE "\","
                  "\"vsock\": {\"guest_cid\": 3, \"uds_path\": \"" VSOCK_PATH "\"}}",
                  buffer_text(&line), buffer_text(&drives), MIN(machine->cpus, (unsigned)CPUS_MAX),
                  machine->memory_bytes >> 20);
    plan->failed |= line.failed || drives.failed || json.failed;
    record_add_pair(plan, "file", CONFIGURATION, buffer_text(&json), json.size);
    record_add_pair(plan, "file", CPU_TEMPLATE, cpu_template, strlen(cpu_template));
}

static void add_arguments(struct buffer *plan, const char *const *arguments)
{
    for (; *arguments; arguments++)
        record_add_text(plan, "arg", *arguments);
}

/* Under version 1 and with no --cgroup, the jailer leaves the process in the cgroup that hutch made. */
static void add_jailer(const struct machine *machine, struct buffer *plan)
{
    char uid[16], gid[16];
    text_format(uid, sizeof uid, "%u", machine->user.uid);
    text_format(gid, sizeof gid, "%u", machine->user.gid);
    machine_show(plan, machine->paths->path[PART_JAILER], JAILER);
    add_arguments(plan,
                  (const char *[]){ JAILER, "--id", JAIL_ID, "--exec-file", PROGRAM, "--uid", uid, "--gid",
                                    gid, "--chroot-base-dir", SCRATCH, "--cgroup-version", "1", "--", NULL });
}

static void describe(const struct machine *machine, struct buffer *plan)
{
    machine_show(plan, machine->paths->path[PART_MONITOR], PROGRAM);
    add_configuration(machine, plan);
    if (machine_has(machine, PART_JAILER))
        add_jailer(machine, plan);
    else
        record_add_text(plan, "arg", PROGRAM);
    add_arguments(plan,
                  (const char *[]){ "--no-api", "--config-file", (CONFIGURATION), "--level", "Error", NULL });
}

/* The jailer copies the program into the jail, and makes the device files there. */
static int make_jail(struct identity user)
{
    struct stat program;
    char options[64];
    if (stat(PROGRAM, &program) < 0)
        return -1;
    text_format(options, sizeof options, "size=%lld,nr_inodes=32,mode=755",
                (long long)program.st_size + SCRATCH_BYTES);
    if (mount("hutch", SCRATCH, "tmpfs", MS_NOSUID, options) < 0 ||
        file_make_folders(JAIL MACHINE_FOLDER, 0755) < 0 || file_make_folders(JAIL SCRATCH, 0755) < 0 ||
        chown(JAIL SCRATCH, user.uid, user.gid) < 0)
        return -1;
    return mount(MACHINE_FOLDER, JAIL MACHINE_FOLDER, NULL, MS_BIND | MS_REC, NULL);
}

static int listen_for_guest(const struct machine *machine)
{
    if (machine_has(machine, PART_JAILER))
        return make_jail(machine->user) < 0 ? -1 : vsock_listen(JAIL VSOCK_PATH);
    if (mount("hutch", SCRATCH, "tmpfs", MS_NOSUID | MS_NODEV | MS_NOEXEC, "size=4k,nr_inodes=4,mode=700") <
        0)
        return -1;
    return vsock_listen(VSOCK_PATH);
}

const struct monitor firecracker_monitor = {
    .name = "firecracker",
    .filter = FILTER_FIRECRACKER,
    .describe = describe,
    .listen_for_guest = listen_for_guest,
};
