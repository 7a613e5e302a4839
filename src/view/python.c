/* Python's part of the guest's root: the interpreter, the packages it may have, and our agent. */
#include "base/cleanup.h"
#include "jail/embedded.h"
#include "jail/layout.h"
#include "view/rootfs.h"
#include "view/view.h"
#include "wire/warm_sets.h"

#define VENV_PYTHON GUEST_PREFIX "/bin/python"

static void show_installation(struct view *view)
{
    static const char *const parts[] = { "lib", "lib64", "include", "share/zoneinfo", "ssl/cert.pem" };
    char path[PATH_MAX];
    view_show(view, view->interpreter.executable);
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (text_format(path, sizeof path, "%s/%s", view->interpreter.prefix, parts[i]) == 0)
            view_show(view, path);
}

/* Debian's standard library links to this file. The host's own is its administrator's, so ours is empty. */
static void make_sitecustomize(struct view *view)
{
    char path[PATH_MAX], real[PATH_MAX];
    text_format(path, sizeof path, "/etc/%s/sitecustomize.py", view->interpreter.name);
    if (text_equal(view->interpreter.prefix, "/usr") && rootfs_resolve(view->root, path, real) == 0)
        view_add(view, "file", path, "");
}

/* Where the base interpreter looks for packages. Distributions add /usr/local, and Debian a shared folder. */
static void find_base_packages(const struct view *view, struct strings *folders)
{
    const struct interpreter *python = &view->interpreter;
    char pattern[96];
    text_format(pattern, sizeof pattern, "{lib,lib64}/{%s,python3}/{site,dist}-packages", python->name);
    rootfs_glob(view->root, python->prefix, pattern, folders);
    if (text_equal(python->prefix, "/usr"))
        rootfs_glob(view->root, "/usr/local", pattern, folders);
}

/* Installed packages, of any interpreter, lie inside the library folders that are shown. */
static void hide_packages(struct view *view, const struct strings *wanted)
{
    AUTO_STRINGS struct strings all = { 0 };
    const char *const prefixes[] = { "/usr", view->interpreter.prefix, "/usr/local" };
    for (size_t i = 0; i < (*view->root ? 3 : 2); i++)
        rootfs_glob(view->root, prefixes[i], "{lib,lib64}/python*/{site,dist}-packages", &all);
    view->plan.failed |= all.failed;
    for (size_t i = 0; i < all.count; i++)
        for (size_t j = 0; j < view->shown.count && !strings_has(wanted, all.items[i]); j++)
            if (path_within(all.items[i], view->shown.items[j])) {
                record_add_text(&view->plan, "hide", all.items[i]);
                break;
            }
}

/* A virtual environment is how a subprocess, too, finds the packages. */
static void make_venv(struct view *view, const char *packages, bool sees_base)
{
    AUTO_BUFFER struct buffer config = { 0 };
    char home[PATH_MAX], target[PATH_MAX];
    text_format(home, sizeof home, "%s", view->interpreter.executable);
    path_cut_last(home);
    buffer_printf(&config, "home = %s\ninclude-system-site-packages = %s\n", home,
                  sees_base ? "true" : "false");
    view_add(view, "file", GUEST_PREFIX "/pyvenv.cfg", buffer_text(&config));
    text_format(target, sizeof target, GUEST_PREFIX "/lib/%s/site-packages", view->interpreter.name);
    view_bind(view, packages, target);
}

/* Returns true if the packages need the made-up virtual environment. Adds their host folders to `folders`. */
static bool add_packages(struct view *view, bool site_packages, struct strings *folders)
{
    const struct interpreter *python = &view->interpreter;
    AUTO_STRINGS struct strings base = { 0 };
    char real[PATH_MAX], source[PATH_MAX] = "";
    bool sees_base = site_packages && (!*python->venv_packages || python->venv_sees_base);
    if (sees_base)
        find_base_packages(view, &base);
    for (size_t i = 0; i < base.count; i++) {
        view_show(view, base.items[i]);
        strings_addf(folders, "%s%s", view->root, base.items[i]);
    }
    hide_packages(view, &base);
    if (view->image)
        text_format(source, sizeof source, "%s/site-packages", view->image->folder);
    else if (site_packages && *python->venv_packages &&
             rootfs_resolve(view->root, python->venv_packages, real) == 0)
        text_format(source, sizeof source, "%s%s", view->root, real);
    if (!*source)
        return false;
    make_venv(view, source, sees_base);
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

static void add_warm_sets(struct view *view, const struct strings *folders)
{
    for (unsigned set = 0; set < WARM_SET_COUNT; set++)
        if (!warm_sets[set].package || is_installed(warm_sets[set].package, folders))
            record_add(&view->plan, "warm", &(uint8_t){ (uint8_t)set }, 1);
}

uint32_t view_warm_sets(const struct view *view)
{
    struct record plan = record_of(&view->plan);
    uint32_t sets = 0;
    for (struct field field; record_find(&plan, "warm", &field);)
        sets |= WARM_BIT((uint8_t)field.data[0] % WARM_SET_COUNT);
    return sets;
}

static void add_agent(struct view *view, bool with_wasm, bool with_warm)
{
    char path[PATH_MAX];
    for (const struct embedded_file *file = embedded_files; file->path; file++) {
        if ((!with_wasm && text_starts(file->path, "_hutch/wasm/")) ||
            (!with_warm && text_starts(file->path, "_hutch/warm/")))
            continue;
        text_format(path, sizeof path, GUEST_AGENT "/%s", file->path);
        view_add(view, "embedded", path, file->path);
    }
    if (view->image && text_format(path, sizeof path, "%s/home", view->image->folder) == 0 &&
        access(path, F_OK) == 0)
        view_bind(view, path, GUEST_PREFIX "/home");
}

void view_add_python(struct view *view, const struct options *options)
{
    AUTO_STRINGS struct strings folders = { 0 };
    bool is_wasm = text_equal(options->isolation, "wasm");
    bool is_warm = options->warm && !options->fresh && !is_wasm;
    show_installation(view);
    make_sitecustomize(view);
    bool in_venv = add_packages(view, options->site_packages, &folders);
    if (is_warm)
        add_warm_sets(view, &folders);
    view_add(view, "link", VENV_PYTHON, view->interpreter.executable);
    view_add(view, "link", VENV_PYTHON "3", view->interpreter.executable);
    add_agent(view, is_wasm, is_warm);
    strings_add(&view->command, in_venv ? VENV_PYTHON : view->interpreter.executable);
    strings_add(&view->command, GUEST_AGENT "/boot.py");
    if (view->image)
        strings_extend(&view->command, &view->image->preload);
    strings_extend(&view->command, &options->preload);
}
