/* The user's `workdir`, `writable` and `overlays`. */
#include "confine/folders.h"

#include "base/cleanup.h"
#include "confine/plan.h"
#include "environment/environment.h"
#include "environment/rootfs.h"
#include "untrusted/option_text.h"

#include <sys/stat.h>

static const char *const usual_folders[] = GUEST_SCRATCH_FOLDERS;

static bool overlap(const char *a, const char *b)
{
    return path_within(a, b) || path_within(b, a);
}

static const char *place_fault(const char *path)
{
    static const char *const reserved[] = { "/proc", "/dev", "/etc", "/var/tmp", GUEST_PREFIX };
    for (size_t i = 0; i < COUNT_OF(reserved); i++)
        if (overlap(path, reserved[i]))
            return "is in or above a folder that hutch needs";
    return path_within(GUEST_HOME, path) && !text_equal(path, GUEST_HOME)
               ? "would cover the guest's home; name a folder inside it"
               : NULL;
}

static int check_place(const char *option, const char *path, struct error *err)
{
    const char *fault = place_fault(path);
    return fault ? error_set(err, ERROR_OPTION, "%s: the guest path \"%s\" %s", option, path, fault) : 0;
}

static int check_overlay_target(const struct environment *environment, const char *target, struct error *err)
{
    const char *expected = option_folder_fault(target);
    if (expected)
        return error_set(err, ERROR_OPTION, "overlays: cannot use the guest path \"%.200s\"; give %s", target,
                         expected);
    for (size_t i = 0; i < environment->overlays.count; i++)
        if (overlap(target, environment->overlays.items[i]))
            return error_set(err, ERROR_OPTION,
                             "overlays: the guest paths \"%s\" and \"%s\" overlap; put them side by side",
                             environment->overlays.items[i], target);
    return check_place("overlays", target, err);
}

static int add_overlay(struct environment *environment, const char *overlay, struct error *err)
{
    char given[PATH_MAX], source[PATH_MAX];
    struct stat folder;
    if (text_format(given, sizeof given, "%s", overlay) < 0)
        return error_errno(err, ERROR_OPTION, "overlays: cannot use %.80s", overlay);
    char *target = strrchr(given, ':');
    *target++ = '\0';
    path_cut_final_slashes(target);
    if (check_overlay_target(environment, target, err) < 0)
        return -1;
    if (!realpath(given, source) || stat(source, &folder) < 0 ||
        (S_ISDIR(folder.st_mode) && access(source, R_OK | X_OK) < 0))
        return error_errno(err, ERROR_OPTION, "overlays: cannot open %s", given);
    if (!S_ISDIR(folder.st_mode))
        return error_set(err, ERROR_OPTION, "overlays: %s is not a folder; give one file in files or mounts",
                         given);
    environment_add(environment, "overlay", target, source);
    strings_add(&environment->overlays, target);
    return 0;
}

/* Whether `path` is in a writable folder other than itself. */
static bool is_inside_another(const char *path, const struct strings *added)
{
    for (size_t i = 0; i < COUNT_OF(usual_folders); i++)
        if (path_within(path, usual_folders[i]))
            return true;
    for (size_t i = 0; i < added->count; i++)
        if (path_within(path, added->items[i]) && !text_equal(path, added->items[i]))
            return true;
    return false;
}

/* Only the outermost need a mount of their own. */
static void plan_writable(struct environment *environment)
{
    const struct strings *added = &environment->writable;
    for (size_t i = 0; i < added->count; i++) {
        const char *path = added->items[i];
        if (!strings_has(&environment->overlays, path))
            record_add_text(&environment->plan, is_inside_another(path, added) ? "subfolder" : "writable",
                            path);
    }
}

static void plan_list(struct environment *environment, const char *workdir)
{
    AUTO_BUFFER struct buffer list = { 0 };
    buffer_add(&list, workdir, strlen(workdir) + 1);
    for (size_t i = 0; i < environment->writable.count; i++)
        buffer_add(&list, environment->writable.items[i], strlen(environment->writable.items[i]) + 1);
    record_add_pair(&environment->plan, "file", FOLDERS_FILE, list.data, list.size);
    environment->plan.failed |= list.failed;
}

static int add_writable(struct environment *environment, const char *option, const char *path,
                        struct error *err)
{
    if (!strings_has(&environment->writable, path))
        strings_add(&environment->writable, path);
    return check_place(option, path, err);
}

const char *environment_folder_option(const struct options *options)
{
    return options->overlays.count > 0                      ? "overlays"
           : options->writable.count > 0                    ? "writable"
           : !text_equal(options->workdir, GUEST_WORKSPACE) ? "workdir"
                                                            : NULL;
}

int environment_add_folders(struct environment *environment, const struct options *options, struct error *err)
{
    if (!environment_folder_option(options))
        return 0;
    if (options->writable.count > FOLDERS_MAX || options->overlays.count > FOLDERS_MAX)
        return error_set(err, ERROR_OPTION, "%s: there are more than %d",
                         options->writable.count > FOLDERS_MAX ? "writable" : "overlays", FOLDERS_MAX);
    record_add(&environment->plan, "disk", &options->limits.disk_bytes, sizeof options->limits.disk_bytes);
    for (size_t i = 0; i < options->overlays.count; i++)
        if (add_overlay(environment, options->overlays.items[i], err) < 0)
            return -1;
    strings_extend(&environment->writable, &environment->overlays);
    for (size_t i = 0; i < options->writable.count; i++)
        if (add_writable(environment, "writable", options->writable.items[i], err) < 0)
            return -1;
    if (add_writable(environment, "workdir", options->workdir, err) < 0)
        return -1;
    plan_writable(environment);
    plan_list(environment, options->workdir);
    environment->plan.failed |= environment->writable.failed || environment->overlays.failed;
    return 0;
}

/*
 * An interpreter outside /usr shows through a writable folder. A `rootfs` shows all of /usr and /opt, and a
 * folder that it has there can be mounted over.
 */
static const char *system_fault(const struct environment *environment, const char *path, const char *shown)
{
    if (!path_within(path, shown))
        return path_within(shown, path) && path_within(shown, "/usr") ? "would cover" : NULL;
    bool is_in_rootfs = *environment->root && !text_equal(path, shown) && rootfs_has(environment->root, path);
    return is_in_rootfs ? NULL : "is in the read-only folder";
}

int environment_check_folders(const struct environment *environment, const struct options *options,
                              struct error *err)
{
    for (size_t i = 0; i < environment->writable.count; i++) {
        const char *path = environment->writable.items[i];
        const char *option = strings_has(&environment->overlays, path) ? "overlays"
                             : text_equal(path, options->workdir)      ? "workdir"
                                                                       : "writable";
        for (size_t j = 0; j < environment->carried.count; j++)
            if (path_within(path, environment->carried.items[j]))
                return error_set(
                    err, ERROR_OPTION,
                    "%s: the guest path \"%s\" is in %s, which holds the interpreter; choose another", option,
                    path, environment->carried.items[j]);
        for (size_t j = 0; j < environment->shown.count; j++) {
            const char *shown = environment->shown.items[j], *fault = system_fault(environment, path, shown);
            if (fault)
                return error_set(err, ERROR_OPTION, "%s: the guest path \"%s\" %s %s; choose another", option,
                                 path, fault, shown);
        }
    }
    return 0;
}
