/* The message that opens the Sandbox of an agent, which is a supervisor inside a kernel. */
#include "supervisor/relay/private.h"
#include "untrusted/record.h"

#include <unistd.h>

/* Once the environment is planned, these are the host's business alone. */
static bool stays_outside(const char *option)
{
    static const char *const names[] = { "isolation", "cgroup_parent", "require", "image",    "python",
                                         "rootfs",    "mounts",        "preload", "overlays", "monitor" };
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (text_equal(option, names[i]))
            return true;
    return false;
}

int agent_open(struct kernel *kernel, struct error *err)
{
    const struct relay *relay = kernel->relay;
    AUTO_BUFFER struct buffer saved = { 0 };
    AUTO_BUFFER struct buffer open = { 0 };
    options_save(relay->options, &saved);
    struct record fields = record_of(&saved);
    for (struct field field; record_next(&fields, &field);)
        if (!stays_outside(field.name))
            record_add(&open, field.name, field.data, field.size);
    record_add_text(&open, "_agent", relay->traits.inner_tier);
    if (relay->exclusive)
        record_add_text(&open, "_single_use", "1");
    environment_save(&relay->environment, &open);
    if (saved.failed || open.failed)
        return error_no_memory(err);
    link_put(kernel->link, 0, MSG_OPEN, open.data, open.size);
    link_flush(kernel->link);
    return 0;
}
