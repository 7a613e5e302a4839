/* What every monitor is given: the machine's files, and its kernel's command line. */
#include "base/cleanup.h"
#include "microvm/microvm.h"
#include "protocol/commands.h"

const char *const microvm_part_names[PART_COUNT] = {
    "monitor", "jailer", "kernel", "initramfs", "system", "image", "mounts",
};

bool machine_has(const struct machine *machine, enum microvm_part part)
{
    return machine->paths->path[part][0] && !(machine->is_probe && part >= PART_FIRST_DISK);
}

void machine_show(struct buffer *plan, const char *source, const char *target)
{
    if (access(source, F_OK) == 0)
        record_add_pair(plan, "bind", target, source, strlen(source));
}

void machine_show_parts(const struct machine *machine, struct buffer *plan)
{
    machine_show(plan, "/dev/null", "/dev/null");
    machine_show(plan, "/dev/urandom", "/dev/urandom");
    for (enum microvm_part part = PART_KERNEL; part < PART_COUNT; part++) {
        char target[32];
        text_format(target, sizeof target, MACHINE_FOLDER "/%s", microvm_part_names[part]);
        if (machine_has(machine, part))
            machine_show(plan, machine->paths->path[part], target);
    }
}

void machine_finish_kernel_line(const struct machine *machine, struct buffer *line)
{
    /* A panic or an oops stops the machine, and the relay replaces it. */
    buffer_add_text(line, " console=ttyS0 loglevel=2 panic=-1 oops=panic pci=off no_timer_check edd=off "
                          "cryptomgr.notests nowatchdog rcupdate.rcu_expedited=1 -- " MICROVM_INIT_COMMAND);
    if (machine->is_probe)
        buffer_add_text(line, " " MICROVM_PROBE_ARGUMENT);
}
