#include "view/view.h"

#include "base/cleanup.h"
#include "base/install.h"
#include "egress/doorway.h"
#include "jail/layout.h"
#include "view/rootfs.h"

void view_add(struct view *view, const char *kind, const char *target, const char *detail)
{
    record_add_pair(&view->plan, kind, target, detail, strlen(detail));
}

/* An interpreter may live under /tmp, which each cell covers with its own. */
static void carry_if_covered(struct view *view, const char *target)
{
    static const char *const scratch[] = GUEST_SCRATCH_FOLDERS;
    char top[PATH_MAX];
    if (path_within(target, "/var/tmp")) /* a link to /tmp */
        target += strlen("/var");
    for (size_t i = 0; i < COUNT_OF(scratch); i++) {
        size_t size = strlen(scratch[i]);
        if (!path_within(target, scratch[i]) || !target[size])
            continue;
        text_format(top, sizeof top, "%.*s", (int)(size + 1 + strcspn(target + size + 1, "/")), target);
        if (!strings_has(&view->carried, top)) {
            strings_add(&view->carried, top);
            record_add_text(&view->plan, "carry", top);
        }
    }
}

void view_bind(struct view *view, const char *source, const char *target)
{
    view_add(view, "bind", target, source);
    strings_add(&view->shown, target);
    carry_if_covered(view, target);
}

void view_show(struct view *view, const char *path)
{
    char real[PATH_MAX], source[PATH_MAX];
    for (size_t i = 0; i < view->shown.count; i++)
        if (path_within(path, view->shown.items[i]))
            return;
    if (rootfs_resolve(view->root, path, real) < 0 ||
        text_format(source, sizeof source, "%s%s", view->root, real) < 0)
        return;
    /* A link such as /lib stays one if it leads to something shown, which saves every cell a mount. */
    for (size_t i = 0; i < view->shown.count; i++) {
        if (path_within(real, view->shown.items[i])) {
            view_add(view, "link", path, real);
            strings_add(&view->shown, path);
            return;
        }
    }
    view_bind(view, source, path);
}

void view_variables(const struct options *options, uint64_t cpus_milli, struct strings *variables)
{
    /* Left alone, these size their pools by the host's cores, and run into `processes` and `cpus`. */
    static const char *const pools[] = { "OMP_NUM_THREADS",   "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS",
                                         "RAYON_NUM_THREADS", "POLARS_MAX_THREADS",   "LOKY_MAX_CPU_COUNT" };
    static const char *const fixed[] = {
        ("PATH=" GUEST_PREFIX "/bin:/usr/local/bin:/usr/bin:/bin"),
        ("HOME=" GUEST_HOME),
        "USER=guest",
        "LANG=C.UTF-8",
        "PYTHONDONTWRITEBYTECODE=1", /* or __pycache__ would come back among the run's files */
    };
    for (size_t i = 0; i < COUNT_OF(fixed); i++)
        strings_add(variables, fixed[i]);
    for (size_t i = 0; i < COUNT_OF(pools); i++)
        strings_addf(variables, "%s=%zu", pools[i],
                     (size_t)((cpus_milli + MILLI_PER_CPU - 1) / MILLI_PER_CPU));
    doorway_variables(&options->allow_hosts, variables);
    for (size_t i = 0; i < options->env.count; i++)
        strings_put_variable(variables, options->env.items[i]);
}

static int choose_root(struct view *view, const struct options *options, struct error *err)
{
    const char *rootfs = options->rootfs ? options->rootfs : view->image ? view->image->rootfs : NULL;
    if (!rootfs)
        return 0;
    if (!realpath(rootfs, view->root))
        return error_errno(err, ERROR_OPTION, "rootfs: cannot open %s", rootfs);
    if (text_equal(view->root, "/"))
        view->root[0] = '\0';
    return 0;
}

static int choose_interpreter(struct view *view, const struct options *options, const char *fallback,
                              struct error *err)
{
    char installed[PATH_MAX] = "python3";
    if (view->image && (options->python || options->site_packages))
        return error_set(err, ERROR_OPTION, "an image brings its own interpreter and packages; leave out %s",
                         options->python ? "python" : "site_packages");
    if (!*view->root && !fallback)
        install_python(installed);
    const char *command = view->image ? view->image->python : options->python;
    if (!command)
        command = fallback && !*view->root ? fallback : installed;
    return interpreter_find(&view->interpreter, view->root, command, err);
}

int view_build(struct view *view, const struct options *options, const char *default_python,
               struct error *err)
{
    if (options->image && !(view->image = image_open(options->image, err)))
        return -1;
    if (choose_root(view, options, err) < 0 || choose_interpreter(view, options, default_python, err) < 0)
        return -1;
    view_add_system(view);
    view_add_python(view, options);
    if (view_add_mounts(view, &options->mounts, err) < 0)
        return -1;
    bool failed = view->plan.failed || view->shown.failed || view->carried.failed || view->command.failed;
    return failed ? error_no_memory(err) : 0;
}

void view_save(const struct view *view, struct buffer *record)
{
    record_add(record, "_plan", view->plan.data, view->plan.size);
    record_add_texts(record, "_command", &view->command);
}

bool view_load(struct view *view, struct record record)
{
    struct field plan;
    record_texts(record, "_command", &view->command);
    if (!record_find(&record, "_plan", &plan))
        return false;
    buffer_add(&view->plan, plan.data, plan.size);
    view->plan.failed |= view->command.failed;
    return true;
}

void view_free(struct view *view)
{
    image_free(view->image);
    buffer_free(&view->plan);
    strings_free(&view->shown);
    strings_free(&view->carried);
    strings_free(&view->command);
    strings_free(&view->layers);
    view->image = NULL;
}
