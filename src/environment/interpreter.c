#include "environment/interpreter.h"

#include "base/buffer.h"
#include "base/cleanup.h"
#include "base/files.h"
#include "base/process.h"
#include "environment/rootfs.h"

#include <fcntl.h>
#include <sys/wait.h>

#define SYSTEM_PATH "/usr/local/bin:/usr/bin:/bin"
enum {
    OLDEST_MINOR = 10,
    CONFIG_BYTES = 4096
};

static int read_start(const char *root, const char *path, char *text, size_t size)
{
    char real[PATH_MAX], whole[PATH_MAX];
    text[0] = '\0';
    if (rootfs_resolve(root, path, real) < 0 || text_format(whole, sizeof whole, "%s%s", root, real) < 0)
        return -1;
    AUTO_CLOSE int fd = open(whole, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    return fd < 0 ? -1 : file_reread(fd, text, size);
}

static int locate(const char *root, const char *command, char path[PATH_MAX])
{
    const char *folders = *root ? NULL : getenv("PATH");
    if (!folders)
        folders = SYSTEM_PATH;
    if (strchr(command, '/'))
        return text_format(path, PATH_MAX, "%s", command) == 0 && rootfs_has(root, path) ? 0 : -1;
    for (int size; *folders; folders += size + (folders[size] == ':')) {
        size = (int)strcspn(folders, ":");
        if (size > 0 && text_format(path, PATH_MAX, "%.*s/%s", size, folders, command) == 0 &&
            rootfs_has(root, path))
            return 0;
    }
    errno = ENOENT;
    return -1;
}

/* A shim, as pyenv and asdf make, is the user's own script, and only it knows which interpreter it means. */
static int ask_shim(char path[PATH_MAX], struct error *err)
{
    char *argv[] = { path, "-I", "-S", "-c", "import sys; print(sys.executable, end='')", NULL };
    AUTO_BUFFER struct buffer answer = { 0 };
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, ERROR_SANDBOX, "cannot make a pipe");
    AUTO_CLOSE int answer_fd = ends[0];
    pid_t pid = process_spawn(path, argv, environ, &(struct fds){ { -1, ends[1], -1 }, 3 }, err);
    close(ends[1]);
    if (pid < 0)
        return -1;
    buffer_read_all(&answer, answer_fd, PATH_MAX);
    fd_close(&answer_fd);
    waitpid(pid, NULL, 0);
    if (buffer_text(&answer)[0] != '/' || answer.size >= PATH_MAX)
        return error_set(err, ERROR_OPTION, "python: the script %s did not start an interpreter", path);
    return text_format(path, PATH_MAX, "%s", answer.data);
}

/* The value of `key` in a pyvenv.cfg. */
static bool config_value(const char *config, const char *key, char value[PATH_MAX])
{
    for (const char *line = config; *line; line += strcspn(line, "\n"), line += *line == '\n') {
        if (!text_starts(line, key))
            continue;
        const char *rest = line + strlen(key) + strspn(line + strlen(key), " ");
        if (*rest != '=')
            continue;
        rest += 1 + strspn(rest + 1, " ");
        return text_format(value, PATH_MAX, "%.*s", (int)strcspn(rest, "\r\n"), rest) == 0;
    }
    return false;
}

/* Finds the standard library that matches the executable's name, or else the only one under its prefix. */
static int find_library(struct interpreter *found, const char *root)
{
    AUTO_STRINGS struct strings landmarks = { 0 };
    const char *own = strrchr(found->executable, '/') + 1;
    char pattern[96];
    int size = text_starts(own, "python3.") ? 8 + (int)strspn(own + 8, "0123456789t") : 0;
    text_format(found->prefix, PATH_MAX, "%s", found->executable);
    path_cut_last(found->prefix);
    path_cut_last(found->prefix);
    text_format(pattern, sizeof pattern, "{lib,lib64}/%.*s%s/os.py", size, own, size ? "" : "python[23].*");
    rootfs_glob(root, found->prefix, pattern, &landmarks);
    /* conda's free-threaded build has no "t" in the name of its executable. */
    if (landmarks.count == 0 && text_format(pattern, sizeof pattern, "lib/%.*st/os.py", size, own) == 0)
        rootfs_glob(root, found->prefix, pattern, &landmarks);
    if (landmarks.count != 1 || !text_starts(own, "python"))
        return -1;
    path_cut_last(landmarks.items[0]);
    return text_format(found->name, sizeof found->name, "%s", strrchr(landmarks.items[0], '/') + 1);
}

/* In an environment made with --copies, only pyvenv.cfg leads back to the base. */
static int find_through_config(struct interpreter *found, const char *root, const char *config)
{
    char home[PATH_MAX], version[PATH_MAX], path[PATH_MAX];
    if (!config_value(config, "home", home) ||
        !(config_value(config, "version", version) || config_value(config, "version_info", version)) ||
        !text_starts(version, "3."))
        return -1;
    if (text_format(path, sizeof path, "%s/python3.%ld", home, strtol(version + 2, NULL, 10)) < 0 ||
        rootfs_resolve(root, path, found->executable) < 0)
        return -1;
    return find_library(found, root);
}

static int examine(struct interpreter *found, const char *root, const char *path)
{
    char folder[PATH_MAX], venv[PATH_MAX], other[PATH_MAX], config[CONFIG_BYTES] = "";
    text_format(folder, sizeof folder, "%s", path);
    path_cut_last(folder);
    if (rootfs_resolve(root, path, found->executable) < 0 ||
        rootfs_resolve(root, *folder ? folder : "/", venv) < 0)
        return -1;
    path_cut_last(venv);
    if (text_format(other, sizeof other, "%s/pyvenv.cfg", venv) == 0)
        read_start(root, other, config, sizeof config);
    if (find_library(found, root) < 0 && find_through_config(found, root, config) < 0)
        return -1;
    if (*config &&
        text_format(found->venv_packages, PATH_MAX, "%s/lib/%s/site-packages", venv, found->name) < 0)
        return -1;
    found->venv_sees_base =
        config_value(config, "include-system-site-packages", other) && text_equal(other, "true");
    return 0;
}

int interpreter_find(struct interpreter *found, const char *root, const char *command, struct error *err)
{
    char path[PATH_MAX], start[3];
    found->venv_packages[0] = '\0';
    if (locate(root, command, path) < 0)
        return error_errno(err, ERROR_OPTION, "python: cannot find %s%s", command,
                           *root ? " in the rootfs" : "");
    if (!*root && read_start(root, path, start, sizeof start) == 0 && text_equal(start, "#!") &&
        ask_shim(path, err) < 0)
        return -1;
    if (examine(found, root, path) < 0)
        return error_set(err, ERROR_OPTION,
                         "python: %s is not an installed CPython; there is no standard library beside it",
                         path);
    if (!text_starts(found->name, "python3.") ||
        strtol(found->name + strlen("python3."), NULL, 10) < OLDEST_MINOR)
        return error_set(err, ERROR_OPTION, "python: %s is %s; hutch needs 3.10 or later", path, found->name);
    return 0;
}
