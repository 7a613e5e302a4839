/* What guests are given under landlock isolation: their user, their folder, and the host's paths in place of
 * a root. */
#include "base/cleanup.h"
#include "base/install.h"
#include "confine/landlock.h"
#include "confine/plan.h"
#include "landlock/driver.h"
#include "landlock/landlock.h"
#include "landlock/layout.h"
#include "protocol/layout.h"

#include <fcntl.h>
#include <sys/random.h>
#include <sys/statvfs.h>

#define NOT_WITH_LANDLOCK " cannot be used with landlock isolation: "
#define NO_OWN_ROOT "a guest sees the host's own root"

/* Other tiers make up or leave out these files. Here a program that finds one but cannot read it would fail.
 */
static const char *const also_readable[] = { "/etc/ssl/openssl.cnf", "/proc/cpuinfo", "/proc/loadavg",
                                             "/proc/meminfo",        "/proc/stat",    "/proc/uptime" };

static int check_host_and_options(const struct options *options, struct error *err)
{
    if (landlock_version() == 0)
        return error_set(err, ERROR_UNAVAILABLE,
                         "landlock isolation needs Linux 5.19 or later, booted with landlock in lsm=, and no "
                         "seccomp filter that hides its calls");
    if (options->rootfs)
        return error_set(err, ERROR_OPTION, "rootfs" NOT_WITH_LANDLOCK NO_OWN_ROOT);
    if (environment_folder_option(options))
        return error_set(err, ERROR_OPTION,
                         "%s" NOT_WITH_LANDLOCK NO_OWN_ROOT ", where hutch can mount nothing; use container "
                         "isolation, or pass files and use relative paths",
                         environment_folder_option(options));
    return options->explain ? error_set(err, ERROR_OPTION,
                                        "explain" NOT_WITH_LANDLOCK
                                        "Linux gives a process one seccomp listener, which is in use")
                            : 0;
}

static int check_mounts(struct record plan, struct error *err)
{
    char real[PATH_MAX];
    for (struct field share; record_find(&plan, "share", &share);) {
        const char *source = plan_detail(&share).data;
        if (!realpath(share.data, real) || !text_equal(real, source))
            return error_set(
                err, ERROR_OPTION,
                "mounts: landlock isolation cannot show %s at %s; give its own path as the guest path",
                source, share.data);
    }
    return 0;
}

/* The host path that would show `folder` to guests, or NULL. */
static const char *shown_by(struct record plan, const char *folder)
{
    for (struct field field; record_next(&plan, &field);)
        if (plan_has_source(&field) &&
            (text_equal(plan_detail(&field).data, "/") || path_within(folder, plan_detail(&field).data)))
            return plan_detail(&field).data;
    return NULL;
}

/* A path in LD_PRELOAD or PATH can hold no space or colon. */
static bool is_usable(const char *folder)
{
    return access(folder, W_OK | X_OK) == 0 && !strpbrk(folder, " :$") && !text_equal(folder, "/");
}

/* Other Sandboxes may have their folders in any of the places, so guests are shown none of them. */
static int choose_folder(struct environment *environment, struct error *err)
{
    const char *const parents[] = { getenv("TMPDIR"), "/tmp", "/var/tmp", "/dev/shm" };
    char parent[PATH_MAX];
    uint64_t chance;
    if (getrandom(&chance, sizeof chance, 0) != sizeof chance)
        return error_errno(err, ERROR_SANDBOX, "cannot name the Sandbox's folder");
    for (size_t i = 0; i < COUNT_OF(parents); i++) {
        if (!parents[i] || !realpath(parents[i], parent))
            continue;
        const char *shown = shown_by(record_of(&environment->plan), parent);
        if (shown)
            return error_set(err, ERROR_OPTION,
                             "mounts: landlock isolation cannot show %s, since runs keep their files in %s",
                             shown, parent);
        if (!*environment->folder && is_usable(parent) &&
            text_format(environment->folder, sizeof environment->folder, "%s/hutch-%012" PRIx64, parent,
                        chance >> 16) < 0)
            return error_errno(err, ERROR_UNAVAILABLE, "cannot make a folder in TMPDIR");
    }
    record_add_text(&environment->plan, "folder", environment->folder);
    return *environment->folder
               ? 0
               : error_set(
                     err, ERROR_UNAVAILABLE,
                     "landlock isolation needs a writable folder for its guests' files; name one in TMPDIR");
}

static void parent_of(const struct environment *environment, char parent[PATH_MAX])
{
    text_format(parent, PATH_MAX, "%s", environment->folder);
    path_cut_last(parent);
}

/* Where the Sandbox's folder is mounted noexec, as /dev/shm is in a container, guests use the installed
 * libraries. */
static int link_libraries(struct environment *environment, struct error *err)
{
    static const char *const libraries[] = { GUEST_AGENT "/_hutch/_native.so",
                                             GUEST_AGENT "/" PRELOAD_LIBRARY };
    char parent[PATH_MAX], installed[PATH_MAX];
    struct statvfs file_system;
    parent_of(environment, parent);
    if (statvfs(parent, &file_system) < 0 || !(file_system.f_flag & ST_NOEXEC))
        return 0;
    for (size_t i = 0; i < COUNT_OF(libraries); i++) {
        if (install_guest_library(strrchr(libraries[i], '/') + 1, installed) < 0)
            return error_set(
                err, ERROR_UNAVAILABLE,
                "%s is mounted noexec, and hutch is not installed in full; name another folder in TMPDIR",
                parent);
        environment_bind(environment, installed, libraries[i]);
    }
    return 0;
}

static void add_readable_files(struct environment *environment)
{
    char path[PATH_MAX];
    for (size_t i = 0; i < COUNT_OF(also_readable); i++)
        environment_show(environment, also_readable[i]);
    text_format(path, sizeof path, "/etc/%s/sitecustomize.py", environment->interpreter.name);
    environment_show(environment, path);
}

/* The agent replaces the template's folder in these by the cell's own. */
static void set_command(struct environment *environment)
{
    const char *top = environment->folder;
    struct strings *variables = &environment->variables, given = environment->command;
    environment->command = (struct strings){ .failed = given.failed };
    for (size_t i = 0; i < given.count && !given.failed; i++)
        strings_addf(&environment->command, "%s%s", path_within(given.items[i], GUEST_PREFIX) ? top : "",
                     given.items[i]);
    strings_free(&given);
    strings_addf(variables, "PATH=%s" GUEST_PATH, top);
    strings_addf(variables, "HOME=%s/" TAG_FORMAT "/home", top, TEMPLATE_TAG);
    strings_addf(variables, "TMPDIR=%s/" TAG_FORMAT "/tmp", top, TEMPLATE_TAG);
    strings_addf(variables, "LD_PRELOAD=%s" GUEST_AGENT "/" PRELOAD_LIBRARY, top);
    strings_add(variables, "TZ=UTC");
}

/* A program that hosts the interpreter maps the guest's paths itself. */
static int place(struct environment *environment, const struct options *options, bool is_hosted,
                 struct error *err)
{
    if (*environment->root)
        return error_set(err, ERROR_OPTION,
                         "an image with its own root file system" NOT_WITH_LANDLOCK NO_OWN_ROOT);
    if (choose_folder(environment, err) < 0)
        return -1;
    add_readable_files(environment);
    if (is_hosted)
        return 0;
    environment_ensure_venv(environment, options);
    environment_add(environment, "embedded", GUEST_AGENT "/" PRELOAD_LIBRARY, PRELOAD_LIBRARY);
    set_command(environment);
    if (environment->command.failed || environment->variables.failed)
        return error_no_memory(err);
    return check_mounts(record_of(&environment->plan), err) < 0 ? -1 : link_libraries(environment, err);
}

/* Sets `path` to the first that guests need and that the user we act as cannot reach. */
static bool finds_closed_path(const struct environment *environment, char path[PATH_MAX])
{
    struct record plan = record_of(&environment->plan);
    parent_of(environment, path);
    if (faccessat(AT_FDCWD, path, W_OK | X_OK, AT_EACCESS) < 0)
        return true;
    for (struct field field; record_next(&plan, &field);)
        if (plan_has_source(&field) && text_format(path, PATH_MAX, "%s", plan_detail(&field).data) == 0 &&
            faccessat(AT_FDCWD, path, R_OK, AT_EACCESS) < 0)
            return true;
    return false;
}

/* With no mounts, nothing can show a private folder, such as an interpreter in /root, to another user. */
int landlock_choose_user_for(struct sandbox *sandbox, cells_adapter *adapt, struct identity *user,
                             struct error *err)
{
    __attribute__((cleanup(environment_free))) struct environment environment = { 0 };
    const struct identity caller = { geteuid(), getegid() };
    char path[PATH_MAX], why[PATH_MAX + 64] = "hutch may not change its user here";
    *user = caller;
    if (check_host_and_options(sandbox_options(sandbox), err) < 0)
        return -1;
    if (caller.uid != 0)
        return 0;
    if (cells_plan(&environment, sandbox, &(struct cells_variant){ adapt, .place = place }, err) < 0)
        return -1;
    if (identity_may_change() && identity_choose(user, err) == 0 && user->uid != 0 &&
        identity_leave_groups(*user) == 0) {
        identity_act_as(*user);
        bool is_closed = finds_closed_path(&environment, path);
        identity_act_as(caller);
        if (!is_closed)
            return 0;
        text_format(why, sizeof why, "only root can use %s", path);
    }
    *user = caller;
    strings_addf(sandbox_notices(sandbox), "guests run as root, with no capabilities, because %s", why);
    return 0;
}

static int choose_parts(struct pool *pool, struct error *err)
{
    if (sandbox_user(pool->sandbox).uid != geteuid())
        strings_add(&pool->environment.layers, "separate_user");
    return cells_choose_limiter(pool, err) == 0 && (pool->driver = landlock_driver_new(pool, err)) ? 0 : -1;
}

struct backend *landlock_prepare_for(struct sandbox *sandbox, cells_adapter *adapt,
                                     struct buffer *spawner_setup, struct error *err)
{
    return cells_prepare_variant(sandbox, &(struct cells_variant){ adapt, choose_parts, place },
                                 spawner_setup, err);
}

int landlock_choose_user(struct sandbox *sandbox, struct identity *user, struct error *err)
{
    return landlock_choose_user_for(sandbox, NULL, user, err);
}

struct backend *landlock_prepare(struct sandbox *sandbox, struct buffer *spawner_setup, struct error *err)
{
    return landlock_prepare_for(sandbox, NULL, spawner_setup, err);
}
