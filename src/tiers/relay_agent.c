/* The agent: a supervisor inside a kernel, and the message that opens its Sandbox. */
#include "engine/supervisor.h"
#include "tiers/relay_parts.h"

#include <unistd.h>

/* Once the view is made, these are the host's business alone. */
static bool stays_outside(const char *option)
{
    static const char *const names[] = { "isolation", "cgroup_parent", "require", "image",
                                         "python",    "rootfs",        "mounts",  "preload" };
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
    record_add_text(&open, "_agent", "1");
    if (relay->exclusive)
        record_add_text(&open, "_single_use", "1");
    view_save(&relay->view, &open);
    if (saved.failed || open.failed)
        return error_no_memory(err);
    link_put(kernel->link, 0, MSG_OPEN, open.data, open.size);
    link_flush(kernel->link);
    return 0;
}

int agent_main(int argc, char **argv)
{
    (void)argc, (void)argv;
    return supervisor_serve_stream(STDIN_FILENO, STDOUT_FILENO);
}
