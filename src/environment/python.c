/* Python's part of the guest's root: the interpreter, the packages it may have, and our agent. */
#include "base/cleanup.h"
#include "confine/embedded.h"
#include "environment/environment.h"
#include "environment/rootfs.h"
#include "protocol/layout.h"
#include "protocol/warm_sets.h"
#include "untrusted/record.h"

#define VENV_PYTHON GUEST_PREFIX "/bin/python"

static void show_installation(struct environment *environment)
{
    static const char *const parts[] = { "lib", "lib64", "include", "share/zoneinfo", "ssl/cert.pem" };
    char path[PATH_MAX];
    environment_show(environment, environment->interpreter.executable);
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (text_format(path, sizeof path, "%s/%s", environment->interpreter.prefix, parts[i]) == 0)
            environment_show(environment, path);
}

/* Debian's standard library links to this file. The host's copy is the administrator's code, so the guest
 * gets an empty one. */
static void make_sitecustomize(struct environment *environment)
{
    char path[PATH_MAX], real[PATH_MAX];
    text_format(path, sizeof path, "/etc/%s/sitecustomize.py", environment->interpreter.name);
    if (text_equal(environment->interpreter.prefix, "/usr") &&
        rootfs_resolve(environment->root, path, real) == 0)
        environment_add(environment, "file", path, "");
}

/* Where the base interpreter looks for packages. Distributions add /usr/local, and Debian a shared folder. */
static void find_base_packages(const struct environment *environment, struct strings *folders)
{
    const struct interpreter *python = &environment->interpreter;
    char pattern[96];
    text_format(pattern, sizeof pattern, "{lib,lib64}/{%s,python3}/{site,dist}-packages", python->name);
    rootfs_glob(environment->root, python->prefix, pattern, folders);
    if (text_equal(python->prefix, "/usr"))
        rootfs_glob(environment->root, "/usr/local", pattern, folders);
}

/* Installed packages, of any interpreter, lie inside the library folders that are shown. */
static void hide_packages(struct environment *environment, const struct strings *wanted)
{
    AUTO_STRINGS struct strings all = { 0 };
    const char *const prefixes[] = { "/usr", environment->interpreter.prefix, "/usr/local" };
    for (size_t i = 0; i < (*environment->root ? 3 : 2); i++)
        rootfs_glob(environment->root, prefixes[i], "{lib,lib64}/python*/{site,dist}-packages", &all);
    environment->plan.failed |= all.failed;
    for (size_t i = 0; i < all.count; i++)
        for (size_t j = 0; j < environment->shown.count && !strings_has(wanted, all.items[i]); j++)
            if (path_within(all.items[i], environment->shown.items[j])) {
                record_add_text(&environment->plan, "hide", all.items[i]);
                break;
            }
}

/* Reads the Sandbox's packages from `folder`, beside site-packages, and then the user's site folder. */
static void add_path_file(struct environment *environment, const char *folder)
{
    AUTO_BUFFER struct buffer line = { 0 };
    char path[PATH_MAX];
    const char *python = environment->interpreter.name;
    buffer_printf(&line,
                  "import site, sys; site.addsitedir(sys.prefix + '/lib/%s/%s'); "
                  "site.ENABLE_USER_SITE = not sys.flags.no_user_site; site.addusersitepackages(None)\n",
                  python, folder);
    text_format(path, sizeof path, GUEST_PREFIX "/lib/%s/site-packages/hutch.pth", python);
    environment_add(environment, "file", path, buffer_text(&line));
}

/*
 * The packages are in a virtual environment, so that a subprocess finds them too. `packages` may be NULL.
 *
 * What a session installs goes in the user's site folder, which Python reads only together with the base's
 * packages. That is harmless where hide_packages() has emptied those. Landlock can only make them unreadable,
 * which breaks imports, so there a .pth file does it.
 */
static void make_venv(struct environment *environment, const struct options *options, const char *packages,
                      bool sees_base)
{
    AUTO_BUFFER struct buffer config = { 0 };
    char home[PATH_MAX], target[PATH_MAX];
    bool uses_path_file = options->install && !sees_base && text_equal(options->isolation, "landlock");
    const char *folder = uses_path_file ? "fixed-packages" : "site-packages";
    text_format(home, sizeof home, "%s", environment->interpreter.executable);
    path_cut_last(home);
    buffer_printf(&config, "home = %s\ninclude-system-site-packages = %s\n", home,
                  sees_base || (options->install && !uses_path_file) ? "true" : "false");
    environment_add(environment, "file", GUEST_PREFIX "/pyvenv.cfg", buffer_text(&config));
    if (uses_path_file)
        add_path_file(environment, folder);
    if (!packages)
        return;
    text_format(target, sizeof target, GUEST_PREFIX "/lib/%s/%s", environment->interpreter.name, folder);
    environment_bind(environment, packages, target);
    environment_add_scripts(environment, packages, folder);
}

/* Returns true if the packages need the made-up virtual environment. Adds their host folders to `folders`. */
static bool add_packages(struct environment *environment, const struct options *options,
                         struct strings *folders)
{
    bool site_packages = options->site_packages;
    const struct interpreter *python = &environment->interpreter;
    AUTO_STRINGS struct strings base = { 0 };
    char real[PATH_MAX], source[PATH_MAX] = "";
    bool sees_base = site_packages && (!*python->venv_packages || python->venv_sees_base);
    if (sees_base)
        find_base_packages(environment, &base);
    if (environment->image)
        strings_extend(&base, &environment->image->folders);
    for (size_t i = 0; i < base.count; i++) {
        environment_show(environment, base.items[i]);
        strings_addf(folders, "%s%s", environment->root, base.items[i]);
    }
    hide_packages(environment, &base);
    if (environment->image)
        text_format(source, sizeof source, "%s/site-packages", environment->image->folder);
    else if (site_packages && *python->venv_packages &&
             rootfs_resolve(environment->root, python->venv_packages, real) == 0)
        text_format(source, sizeof source, "%s%s", environment->root, real);
    if (!*source)
        return false;
    make_venv(environment, options, source, sees_base);
    strings_add(folders, source);
    return true;
}

static bool is_installed(const char *package, const struct strings *folders)
{
    char path[PATH_MAX];
    for (size_t i = 0; i < folders->count; i++)
        if (text_format(path, sizeof path, "%s/%s", folders->items[i], package) == 0 &&
            access(path, F_OK) == 0)
            return true;
    return false;
}

static void add_warm_sets(struct environment *environment, const struct strings *folders)
{
    for (unsigned set = 0; set < WARM_SET_COUNT; set++)
        if (!warm_sets[set].package || is_installed(warm_sets[set].package, folders))
            record_add(&environment->plan, "warm", &(uint8_t){ (uint8_t)set }, 1);
}

uint32_t environment_warm_sets(const struct environment *environment)
{
    struct record plan = record_of(&environment->plan);
    uint32_t sets = 0;
    for (struct field field; record_find(&plan, "warm", &field);)
        sets |= WARM_BIT((uint8_t)field.data[0] % WARM_SET_COUNT);
    return sets;
}

/* A wheel has bytecode for several versions of Python, and a root needs only its own interpreter's. */
static bool is_bytecode_of_another_version(const char *path, const struct interpreter *interpreter)
{
    const char *tag = strstr(path, ".cpython-3");
    return tag && strtol(tag + strlen(".cpython-3"), NULL, 10) !=
                      strtol(interpreter->name + strlen("python3."), NULL, 10);
}

static void add_agent(struct environment *environment, bool with_wasm, bool with_warm)
{
    char path[PATH_MAX];
    for (const struct embedded_file *file = embedded_files; file->path; file++) {
        if (text_starts(file->path, "_hutch/landlock") ||
            (!with_wasm && text_starts(file->path, "_hutch/wasm/")) ||
            (!with_warm && text_starts(file->path, "_hutch/warm/")) ||
            is_bytecode_of_another_version(file->path, &environment->interpreter))
            continue;
        text_format(path, sizeof path, GUEST_AGENT "/%s", file->path);
        environment_add(environment, "embedded", path, file->path);
    }
    if (environment->image && text_format(path, sizeof path, "%s/home", environment->image->folder) == 0 &&
        access(path, F_OK) == 0)
        environment_bind(environment, path, GUEST_PREFIX "/home");
}

void environment_add_python(struct environment *environment, const struct options *options)
{
    AUTO_STRINGS struct strings folders = { 0 };
    bool is_wasm = text_equal(options->isolation, "wasm");
    bool is_warm = options->warm && !options->fresh && !is_wasm;
    show_installation(environment);
    make_sitecustomize(environment);
    bool in_venv = add_packages(environment, options, &folders);
    if (is_warm)
        add_warm_sets(environment, &folders);
    environment_add(environment, "link", VENV_PYTHON, environment->interpreter.executable);
    environment_add(environment, "link", VENV_PYTHON "3", environment->interpreter.executable);
    add_agent(environment, is_wasm, is_warm);
    strings_add(&environment->command, in_venv ? VENV_PYTHON : environment->interpreter.executable);
    strings_add(&environment->command, GUEST_AGENT "/boot.py");
    if (environment->image)
        strings_extend(&environment->command, &environment->image->preload);
    strings_extend(&environment->command, &options->preload);
}

void environment_ensure_venv(struct environment *environment, const struct options *options)
{
    struct strings *command = &environment->command;
    if (options->site_packages || command->count == 0 || text_equal(command->items[0], VENV_PYTHON))
        return;
    make_venv(environment, options, NULL, false);
    free(command->items[0]);
    command->failed |= !(command->items[0] = strdup(VENV_PYTHON));
}
