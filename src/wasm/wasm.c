#include "wasm/wasm.h"

#include "base/cleanup.h"
#include "base/install.h"
#include "confine/plan.h"
#include "environment/environment.h"
#include "landlock/landlock.h"
#include "protocol/layout.h"
#include "supervisor/cells/backend.h"

#include <jansson.h>

#define RUNTIME_FORMAT 1
/* The same as in python/hutch/_tiers/wasm.py: guest/wasm/ is written against this build's imports. */
#define PYODIDE_VERSION "314.0.8"
#define WASM_HOME GUEST_PREFIX "/wasm"
#define WASM_PACKAGES WASM_HOME "/lib/python3.14/site-packages"
#define WASM_HOST GUEST_AGENT "/_hutch/wasm"
#define OWN_PASSWD GUEST_PREFIX "/passwd"
#define SET_UP "run `hutch setup wasm`"

/* What Node needs for itself: its threads, its heap, and machine code for the module. */
enum {
    NODE_TASKS = 16,
    NODE_MEMORY_BYTES = 96 << 20
};

static int refuse_unsupported(const struct options *options, struct error *err)
{
    const struct {
        bool given;
        const char *name, *reason;
    } unsupported[] = {
        { options->python != NULL, "python", "the interpreter is Pyodide's" },
        { options->rootfs != NULL, "rootfs", "the guest sees no system folders" },
        { options->site_packages, "site_packages", "put pure-Python packages in an image" },
        { options->allow_hosts.count > 0, "allow_hosts", "WebAssembly has no sockets" },
        { environment_folder_option(options) != NULL, environment_folder_option(options),
          "its folders are fixed; use container isolation" },
    };
    for (size_t i = 0; i < COUNT_OF(unsupported); i++)
        if (unsupported[i].given)
            return error_set(err, ERROR_OPTION, "%s cannot be used with wasm isolation: %s",
                             unsupported[i].name, unsupported[i].reason);
    return 0;
}

static const char *text_in(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

static int check_runtime(const json_t *runtime, const char *folder, struct error *err)
{
    if (!runtime)
        return error_set(err, ERROR_UNAVAILABLE, "wasm isolation needs Pyodide in %s; " SET_UP, folder);
    if (json_integer_value(json_object_get(runtime, "format")) > RUNTIME_FORMAT)
        return error_set(err, ERROR_UNAVAILABLE, "%s was made by a newer hutch; upgrade hutch", folder);
    if (!text_equal(text_in(runtime, "pyodide"), PYODIDE_VERSION))
        return error_set(err, ERROR_UNAVAILABLE, "%s does not hold Pyodide " PYODIDE_VERSION "; " SET_UP,
                         folder);
    if (access(text_in(runtime, "node"), X_OK) < 0)
        return error_set(err, ERROR_UNAVAILABLE, "Node.js is no longer at %s; " SET_UP,
                         text_in(runtime, "node"));
    return 0;
}

static void show_node(struct environment *environment, const json_t *runtime)
{
    const json_t *libraries = json_object_get(runtime, "node_libraries");
    environment_show(environment, text_in(runtime, "node"));
    for (size_t i = 0; i < json_array_size(libraries); i++)
        if (json_is_string(json_array_get(libraries, i)))
            environment_show(environment, json_string_value(json_array_get(libraries, i)));
}

/* `source` is a path in the cell. */
static int grant(json_t *grants, const char *target, const char *source, bool writable)
{
    return json_array_append_new(
        grants, json_pack("{ss ss sb}", "guest", target, "host", source, "writable", writable));
}

/* Where the cell has a path that is the same for every cell. */
static const char *in_cell(const struct environment *environment, const char *path, char real[PATH_MAX])
{
    text_format(real, PATH_MAX, "%s%s", path_within(path, GUEST_PREFIX) ? environment->folder : "", path);
    return real;
}

/* Far less than the cell shows. Above all not /proc, through which the guest could write to Node's memory. */
static int add_grants(json_t *grants, const struct environment *environment)
{
    /* The second path is for a cell of landlock isolation, from its workspace. */
    static const char *const scratch[][2] = {
        { GUEST_WORKSPACE, "." }, { GUEST_HOME, "../home" }, { "/dev/shm", "../shm" }, { "/tmp", "../tmp" }
    };
    static const char *const readable[] = { (WASM_HOME),           GUEST_AGENT, "/usr/share/zoneinfo",
                                            "/dev/urandom",        "/dev/zero", "/etc/mime.types",
                                            (GUEST_PREFIX "/home") };
    const bool has_own_root = !*environment->folder;
    char packages[PATH_MAX], real[PATH_MAX];
    int failed = grant(grants, "/dev/null", "/dev/null", true) |
                 grant(grants, "/var/tmp", has_own_root ? "/tmp" : "../tmp", true) |
                 grant(grants, "/etc/passwd",
                       in_cell(environment, has_own_root ? "/etc/passwd" : OWN_PASSWD, real), false);
    for (size_t i = 0; i < COUNT_OF(scratch); i++)
        failed |= grant(grants, scratch[i][0], scratch[i][!has_own_root], true);
    for (size_t i = 0; i < COUNT_OF(readable); i++)
        failed |= grant(grants, readable[i], in_cell(environment, readable[i], real), false);
    struct record plan = record_of(&environment->plan);
    for (struct field field; record_find(&plan, "share", &field);)
        failed |= grant(grants, field.data, has_own_root ? field.data : plan_detail(&field).data, false);
    text_format(packages, sizeof packages, GUEST_PREFIX "/lib/%s/site-packages",
                environment->interpreter.name);
    return failed |
           (environment->image ? grant(grants, WASM_PACKAGES, in_cell(environment, packages, real), false)
                               : 0);
}

static int add_texts(json_t *array, const struct strings *texts)
{
    int failed = 0;
    for (size_t i = 0; i < texts->count; i++)
        failed |= json_array_append_new(array, json_string(texts->items[i]));
    return failed;
}

/* The argument of guest/wasm/main.mjs. */
static char *write_plan(const struct environment *environment, const struct options *options)
{
    char module[PATH_MAX], snapshot[PATH_MAX];
    in_cell(environment, WASM_HOME "/pyodide.asm.wasm", module);
    in_cell(environment, WASM_HOME "/snapshot", snapshot);
    json_auto_t *plan =
        json_pack("{ss ss ss* ss s[s] ss s[iiiii] s[]}", "wasm", module, "home", WASM_HOME, "restore",
                  options->fresh ? NULL : snapshot, "code",
                  "exec(open('" WASM_HOST "/start.py', 'rb').read())", "argv", "start.py", "cwd",
                  GUEST_WORKSPACE, "descriptors", 0, 1, 2, GUEST_SPOOL_FD, GUEST_CONTROL_FD, "grants");
    json_t *argv = json_object_get(plan, "argv");
    if (!plan || add_grants(json_object_get(plan, "grants"), environment) < 0 ||
        (environment->image && add_texts(argv, &environment->image->preload) < 0) ||
        add_texts(argv, &options->preload) < 0)
        return NULL;
    return json_dumps(plan, JSON_COMPACT);
}

static int set_command(struct environment *environment, const char *node, const struct options *options,
                       struct error *err)
{
    static const char *const arguments[] = {
        "--disallow-code-generation-from-strings",
        "--wasm-lazy-validation", /* a function is checked when it is first called, and most never are */
        "--v8-pool-size=1",
        /* At the default, a start optimises dozens of functions that it barely uses, and waits for them. */
        "--wasm-tiering-budget=200000000",
    };
    char script[PATH_MAX];
    AUTO_FREE char *plan = write_plan(environment, options);
    if (!plan)
        return error_set(err, ERROR_OPTION,
                         "under wasm isolation, the names in preload and mounts must be UTF-8");
    strings_free(&environment->command);
    strings_add(&environment->command, node);
    for (size_t i = 0; i < COUNT_OF(arguments); i++)
        strings_add(&environment->command, arguments[i]);
    strings_add(&environment->command, in_cell(environment, WASM_HOST "/main.mjs", script));
    strings_add(&environment->command, plan);
    return environment->command.failed ? error_no_memory(err) : 0;
}

static int adapt(struct environment *environment, const struct options *options, struct error *err)
{
    char home[PATH_MAX], folder[PATH_MAX], manifest[PATH_MAX];
    if (*environment->root)
        return error_set(err, ERROR_OPTION, "an image built on a rootfs cannot be used with wasm isolation");
    if (install_home(home) < 0 || text_format(folder, sizeof folder, "%s/wasm", home) < 0 ||
        text_format(manifest, sizeof manifest, "%s/runtime.json", folder) < 0)
        return error_set(err, ERROR_UNAVAILABLE, "cannot tell where Pyodide is kept; set HUTCH_HOME");
    json_auto_t *runtime = json_load_file(manifest, 0, NULL);
    if (check_runtime(runtime, folder, err) < 0)
        return -1;
    show_node(environment, runtime);
    environment_bind(environment, folder, WASM_HOME);
    if (*environment->folder)
        environment_add(environment, "file", OWN_PASSWD, GUEST_PASSWD);
    strings_add(&environment->layers, "wasm");
    environment->host = (struct host_program){ "GUEST_", NODE_TASKS, NODE_MEMORY_BYTES };
    return set_command(environment, text_in(runtime, "node"), options, err);
}

struct backend *wasm_prepare(struct sandbox *sandbox, struct buffer *spawner_setup, struct error *err)
{
    if (refuse_unsupported(sandbox_options(sandbox), err) < 0)
        return NULL;
    return cells_prepare_variant(sandbox, &(struct cells_variant){ .adapt = adapt }, spawner_setup, err);
}

int wasm_choose_user_on_landlock(struct sandbox *sandbox, struct identity *user, struct error *err)
{
    return refuse_unsupported(sandbox_options(sandbox), err) < 0
               ? -1
               : landlock_choose_user_for(sandbox, adapt, user, err);
}

struct backend *wasm_prepare_on_landlock(struct sandbox *sandbox, struct buffer *spawner_setup,
                                         struct error *err)
{
    return landlock_prepare_for(sandbox, adapt, spawner_setup, err);
}
