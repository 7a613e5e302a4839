/* The functions of hutch.h for options, sandboxes and runs. */
#include "client/library.h"

#include "untrusted/option_text.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

_Static_assert((int)HUTCH_E_SESSION_ENDED == (int)ERROR_SESSION_ENDED &&
                   (int)HUTCH_E_NO_SUCH_CHECKPOINT == (int)ERROR_NO_SUCH_CHECKPOINT,
               "the numbers of errors are public");

hutch_code library_publish(int result, const struct error *err, hutch_error *error)
{
    if (result >= 0)
        return HUTCH_OK;
    hutch_code code = err->kind <= HUTCH_E_NO_SUCH_CHECKPOINT ? (hutch_code)err->kind : HUTCH_E_SANDBOX;
    if (error) {
        error->code = code;
        text_format(error->message, sizeof error->message, "%s", err->text);
    }
    return code;
}

/* The program that was installed with this library: in bin/, beside lib/ or the folder above it. */
static const char *find_program(char path[PATH_MAX])
{
    static const char anchor;
    char folder[PATH_MAX];
    Dl_info library;
    const char *named = secure_getenv("HUTCH_PROGRAM");
    if (named)
        return named;
    if (dladdr(&anchor, &library) && realpath(library.dli_fname, folder)) {
        for (int level = 0; level < 3; level++) {
            path_cut_last(folder);
            if (text_format(path, PATH_MAX, "%s/bin/hutch", folder) == 0 && access(path, X_OK) == 0)
                return path;
        }
    }
    return "hutch";
}

hutch_options *hutch_options_new(void)
{
    hutch_options *options = calloc(1, sizeof *options);
    if (options)
        options_init(&options->options);
    return options;
}

hutch_code hutch_options_set(hutch_options *options, const char *name, const char *value, hutch_error *error)
{
    struct error err;
    return library_publish(options_set(&options->options, name, value, &err), &err, error);
}

void hutch_options_free(hutch_options *options)
{
    if (options)
        options_free(&options->options);
    free(options);
}

hutch_code hutch_sandbox_open(const hutch_options *options, hutch_sandbox **sandbox, hutch_error *error)
{
    const struct options unset = { 0 };
    char path[PATH_MAX];
    struct error err;
    const struct launcher launcher = { .program = find_program(path) };
    return library_publish(client_open(options ? &options->options : &unset, &launcher, false, sandbox, &err),
                           &err, error);
}

hutch_code hutch_run(hutch_sandbox *sandbox, hutch_job *job, hutch_result **result, hutch_error *error)
{
    struct error err;
    return library_publish(client_run(sandbox, job, result, &err), &err, error);
}
