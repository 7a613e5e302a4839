#include "server/e2b/templates.h"

#include "protocol/layout.h"
#include "server/e2b/e2b.h"
#include "untrusted/option_text.h"

#define HOME "/home/user"

enum {
    DEFAULT_SUPERVISOR = 1
};

const char *e2b_home(const struct options *given)
{
    /* These have, or may turn out to have, no folders of their own to choose from. */
    bool is_fixed = text_equal(given->isolation, "landlock") || text_equal(given->isolation, "auto") ||
                    text_equal(given->isolation, "wasm");
    return is_fixed || !text_equal(given->workdir, GUEST_WORKSPACE) ? given->workdir : HOME;
}

static bool sets_home(const struct options *options)
{
    for (size_t i = 0; i < options->env.count; i++)
        if (text_starts(options->env.items[i], "HOME="))
            return true;
    return false;
}

int e2b_make_options(const struct options *given, const char *image, struct options *made, struct error *err)
{
    AUTO_BUFFER struct buffer record = { 0 };
    options_save(given, &record);
    if (image)
        record_add_text(&record, "image", image);
    /* Most of a first snippet's time would go to loading this. Other Sandboxes leave it out for their plain
     * runs' sake. */
    if (!text_equal(given->isolation, "wasm"))
        record_add_text(&record, "preload", "_hutch.session");
    record_add_text(&record, "workdir", e2b_home(given));
    if (text_equal(e2b_home(given), HOME) && !sets_home(given))
        record_add_text(&record, "env", "HOME=" HOME);
    options_init(made);
    return record.failed ? error_no_memory(err) : options_load(made, record_of(&record), err);
}

int e2b_find_template(const struct config *config, const char *name, size_t *supervisor, struct error *err)
{
    const struct strings *templates = &config->templates;
    for (size_t i = 0; i < templates->count; i++) {
        *supervisor = DEFAULT_SUPERVISOR + 1 + i;
        if (text_equal(templates->items[i], name))
            return 0;
    }
    *supervisor = DEFAULT_SUPERVISOR;
    /* The SDKs send one of the first two if the caller names none. */
    if (text_equal(name, "base") || text_equal(name, "code-interpreter-v1") ||
        (config->options.image && text_equal(name, config->options.image)))
        return 0;
    return error_set(err, ERROR_OPTION,
                     "there is no template or snapshot called \"%.80s\"; a template is an image, which the "
                     "server's operator builds with `hutch image build` and offers with --template",
                     name);
}
