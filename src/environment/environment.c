#include "environment/environment.h"

#include "base/cleanup.h"
#include "base/install.h"
#include "environment/proxy_port.h"
#include "environment/rootfs.h"
#include "environment/sizes.h"
#include "protocol/layout.h"
#include "untrusted/record.h"

void environment_add(struct environment *environment, const char *kind, const char *target,
                     const char *detail)
{
    record_add_pair(&environment->plan, kind, target, detail, strlen(detail));
}

static void carry_if_within(struct environment *environment, const char *target, const char *folder)
{
    char top[PATH_MAX];
    size_t size = strlen(folder);
    if (!path_within(target, folder) || !target[size])
        return;
    text_format(top, sizeof top, "%.*s", (int)(size + 1 + strcspn(target + size + 1, "/")), target);
    if (!strings_has(&environment->carried, top)) {
        strings_add(&environment->carried, top);
        record_add_text(&environment->plan, "carry", top);
    }
}

/* An interpreter may live under /tmp, which each cell covers with its own. */
static void carry_if_covered(struct environment *environment, const char *target)
{
    static const char *const scratch[] = GUEST_SCRATCH_FOLDERS;
    const char *innermost = "/";
    if (path_within(target, "/var/tmp")) /* a link to /tmp */
        target += strlen("/var");
    for (size_t i = 0; i < COUNT_OF(scratch) + environment->writable.count; i++) {
        const char *folder =
            i < COUNT_OF(scratch) ? scratch[i] : environment->writable.items[i - COUNT_OF(scratch)];
        if (path_within(target, folder) && strlen(folder) > strlen(innermost))
            innermost = folder;
    }
    if (innermost[1])
        carry_if_within(environment, target, innermost);
}

void environment_bind(struct environment *environment, const char *source, const char *target)
{
    environment_add(environment, "bind", target, source);
    strings_add(&environment->shown, target);
    carry_if_covered(environment, target);
}

void environment_show(struct environment *environment, const char *path)
{
    char real[PATH_MAX], source[PATH_MAX];
    for (size_t i = 0; i < environment->shown.count; i++)
        if (path_within(path, environment->shown.items[i]))
            return;
    if (rootfs_resolve(environment->root, path, real) < 0 ||
        text_format(source, sizeof source, "%s%s", environment->root, real) < 0)
        return;
    /* A link such as /lib stays one if it leads to something shown, which saves every cell a mount. */
    for (size_t i = 0; i < environment->shown.count; i++) {
        if (path_within(real, environment->shown.items[i])) {
            environment_add(environment, "link", path, real);
            strings_add(&environment->shown, path);
            return;
        }
    }
    environment_bind(environment, source, path);
}

void environment_variables(const struct environment *environment, const struct options *options,
                           uint64_t cpus_milli, struct strings *variables)
{
    /* Without these variables, libraries size their pools by the host's cores, and run into `processes` and
     * `cpus`. */
    static const char *const pools[] = { "OMP_NUM_THREADS",   "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS",
                                         "RAYON_NUM_THREADS", "POLARS_MAX_THREADS",   "LOKY_MAX_CPU_COUNT" };
    static const char *const fixed[] = {
        ("PATH=" GUEST_PATH), ("HOME=" GUEST_HOME),        "USER=guest",
        "LANG=C.UTF-8",       "PYTHONDONTWRITEBYTECODE=1", /* or __pycache__ would come back among the run's
                                                              files */
    };
    for (size_t i = 0; i < COUNT_OF(fixed); i++)
        strings_add(variables, fixed[i]);
    for (size_t i = 0; i < COUNT_OF(pools); i++)
        strings_addf(variables, "%s=%zu", pools[i],
                     (size_t)((cpus_milli + MILLI_PER_CPU - 1) / MILLI_PER_CPU));
    for (size_t i = 0; i < environment->variables.count; i++)
        strings_put_variable(variables, environment->variables.items[i]);
    proxy_port_variables(&options->allow_hosts, variables);
    for (size_t i = 0; i < options->env.count; i++)
        strings_put_variable(variables, options->env.items[i]);
}

static int choose_root(struct environment *environment, const struct options *options, struct error *err)
{
    const char *rootfs = options->rootfs      ? options->rootfs
                         : environment->image ? environment->image->rootfs
                                              : NULL;
    if (!rootfs)
        return 0;
    if (!realpath(rootfs, environment->root))
        return error_errno(err, ERROR_OPTION, "rootfs: cannot open %s", rootfs);
    if (text_equal(environment->root, "/"))
        environment->root[0] = '\0';
    return 0;
}

static int choose_interpreter(struct environment *environment, const struct options *options,
                              const char *fallback, struct error *err)
{
    char installed[PATH_MAX] = "python3";
    if (environment->image && (options->python || options->site_packages))
        return error_set(err, ERROR_OPTION, "an image brings its own interpreter and packages; leave out %s",
                         options->python ? "python" : "site_packages");
    if (!*environment->root && !fallback)
        install_python(installed);
    const char *command = environment->image ? environment->image->python : options->python;
    if (!command)
        command = fallback && !*environment->root ? fallback : installed;
    return interpreter_find(&environment->interpreter, environment->root, command, err);
}

int environment_build(struct environment *environment, const struct options *options,
                      const char *default_python, struct error *err)
{
    if (options->image && !(environment->image = image_open(options->image, err)))
        return -1;
    if (choose_root(environment, options, err) < 0 ||
        choose_interpreter(environment, options, default_python, err) < 0)
        return -1;
    if (environment->image)
        strings_extend(&environment->variables, &environment->image->variables);
    if (environment_add_folders(environment, options, err) < 0)
        return -1;
    environment_add_system(environment);
    environment_add_python(environment, options);
    if (environment_check_folders(environment, options, err) < 0 ||
        environment_add_mounts(environment, &options->mounts, err) < 0)
        return -1;
    sizes_plan(environment, options);
    bool failed = environment->plan.failed || environment->shown.failed || environment->carried.failed ||
                  environment->command.failed || environment->variables.failed;
    return failed ? error_no_memory(err) : 0;
}

void environment_save(const struct environment *environment, struct buffer *record)
{
    record_add(record, "_plan", environment->plan.data, environment->plan.size);
    record_add_texts(record, "_overlay", &environment->overlays);
    record_add_texts(record, "_command", &environment->command);
    record_add_texts(record, "_variable", &environment->variables);
}

bool environment_load(struct environment *environment, struct record record)
{
    struct field plan;
    record_texts(record, "_overlay", &environment->overlays);
    record_texts(record, "_command", &environment->command);
    record_texts(record, "_variable", &environment->variables);
    if (!record_find(&record, "_plan", &plan))
        return false;
    buffer_add(&environment->plan, plan.data, plan.size);
    environment->plan.failed |=
        environment->overlays.failed || environment->command.failed || environment->variables.failed;
    return true;
}

void environment_free(struct environment *environment)
{
    image_free(environment->image);
    buffer_free(&environment->plan);
    strings_free(&environment->shown);
    strings_free(&environment->carried);
    strings_free(&environment->writable);
    strings_free(&environment->overlays);
    strings_free(&environment->command);
    strings_free(&environment->layers);
    strings_free(&environment->variables);
    environment->image = NULL;
}
