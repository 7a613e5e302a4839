/* Which tier a Sandbox uses. hutch takes a weaker one than `container` only when it is told that it may. */
#include "base/cleanup.h"
#include "spawner/container.h"
#include "supervisor/sandbox.h"
#include "untrusted/option_text.h"
#include "untrusted/record.h"

/* Sets `*name` to what `auto` means here. A passing fault, such as a lack of memory, is an error. */
static int choose_automatically(struct sandbox *sandbox, const char **name, struct error *err)
{
    bool starts = container_probe(err) == 0;
    *name = starts ? "container" : "landlock";
    if (starts || err->kind != ERROR_UNAVAILABLE)
        return starts ? 0 : -1;
    strings_addf(
        &sandbox->notices,
        "the sandbox is made with landlock isolation, since container isolation does not start here: %.*s",
        (int)strcspn(err->text, ";"), err->text);
    return 0;
}

/* WebAssembly runs inside a cell, whose kind follows the default isolation. */
static int choose_name(struct sandbox *sandbox, const char **name, struct error *err)
{
    struct options *options = &sandbox->options;
    bool is_wasm = text_equal(options->isolation, "wasm");
    *name = is_wasm ? options_default_isolation() : options->isolation;
    if (text_equal(options->monitor, "firecracker") && !text_equal(options->isolation, "microvm"))
        return error_set(err, ERROR_OPTION, "monitor firecracker needs isolation microvm, not %s",
                         options->isolation);
    if (text_equal(*name, "auto") && (choose_automatically(sandbox, name, err) < 0 ||
                                      (!is_wasm && options_set(options, "isolation", *name, err) < 0)))
        return -1;
    if (is_wasm)
        *name = text_equal(*name, "landlock") ? WASM_ON_LANDLOCK_TIER : "wasm";
    return 0;
}

const struct tier *sandbox_choose_tier(struct sandbox *sandbox, struct error *err)
{
    const char *name = record_text(record_of(&sandbox->open_request), "_agent");
    if (!name && choose_name(sandbox, &name, err) < 0)
        return NULL;
    for (const struct tier *tier = sandbox->tiers; tier->name; tier++)
        if (text_equal(tier->name, name))
            return tier;
    error_set(err, ERROR_UNAVAILABLE, "the %s isolation is not part of this build", name);
    return NULL;
}
