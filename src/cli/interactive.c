#include "cli/interactive.h"

#include "base/clock.h"
#include "base/process.h"
#include "options/quantity.h"
#include "supervisor/totals.h"
#include "untrusted/record.h"

#include <sys/param.h>

#define MIB (UINT64_C(1) << 20)
#define MEMORY_BYTES (4096 * MIB)
#define DISK_BYTES (1024 * MIB)
#define TIMEOUT_US (600 * US_PER_S)
#define DAY_US (86400 * US_PER_S)

enum {
    PROCESSES = 512,
    CPUS = 4,
    LIFETIME_DAYS = 30,
};

/* Never below the usual default. Returns the value that applies. */
static uint64_t settle(const struct options *options, const char *name, uint64_t wanted, struct buffer *given)
{
    const struct option_spec *spec = option_find(name);
    char text[QUANTITY_TEXT_BYTES];
    if (record_text(record_of(given), name))
        return options_number(options, spec);
    wanted = MAX(wanted, spec->default_amount);
    quantity_format(spec->type, wanted, text);
    record_add_text(given, name, text);
    return wanted;
}

/* Half of the Sandbox's totals leaves room for an ended session's files, while they go to the next. */
void interactive_add_defaults(const struct options *options, struct buffer *given)
{
    struct totals totals;
    totals_init(&totals, options, true);
    const struct holding caps = totals_caps(&totals, &(struct limits){ 0 });
    uint64_t memory_bytes =
        settle(options, "memory", MIN(MEMORY_BYTES, caps.memory_bytes / 2 / MIB * MIB), given);
    settle(options, "disk", MIN(DISK_BYTES, memory_bytes / 2 / MIB * MIB), given);
    settle(options, "processes", MIN(PROCESSES, caps.processes / 2), given);
    settle(options, "cpus", MIN(CPUS, process_cores()) * MILLI_PER_CPU, given);
    settle(options, "timeout", TIMEOUT_US, given);
    /* The session ends with its user's client or terminal, and expiring would lose its files. */
    settle(options, "idle_timeout", LIFETIME_DAYS * DAY_US, given);
    settle(options, "lifetime", LIFETIME_DAYS * DAY_US, given);
}
