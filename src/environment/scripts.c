/* The commands that an image's packages install, such as pytest, on the guest's PATH. */
#include "base/cleanup.h"
#include "base/files.h"
#include "environment/environment.h"
#include "protocol/layout.h"

#include <fcntl.h>

#define LAUNCHER_NAME ".run-script"

enum {
    SCRIPTS_MAX = 1000
};

static bool is_python_script(int folder_fd, const char *name)
{
    char start[PATH_MAX];
    if (file_read_at(folder_fd, name, start, sizeof start) < 0)
        return false;
    start[strcspn(start, "\n")] = '\0';
    return text_starts(start, "#!") && strstr(start, "python");
}

/*
 * A script's first line names the host's interpreter, which in the guest sees no packages. So each is linked
 * to a launcher that uses the guest's own. Paths are relative, since landlock isolation moves the prefix.
 */
void environment_add_scripts(struct environment *environment, const char *packages, const char *folder)
{
    AUTO_BUFFER struct buffer launcher = { 0 };
    char path[PATH_MAX], scripts[PATH_MAX], script[PATH_MAX];
    size_t count = 0;
    AUTO_CLOSEDIR DIR *dir =
        text_format(path, sizeof path, "%s/bin", packages) < 0 ? NULL : file_list_at(AT_FDCWD, path);
    if (!dir)
        return;
    text_format(scripts, sizeof scripts, "../lib/%s/%s/bin", environment->interpreter.name, folder);
    buffer_printf(&launcher, "#!/bin/sh\nexec \"${0%%/*}/python\" \"${0%%/*}/%s/${0##*/}\" \"$@\"\n",
                  scripts);
    environment_add(environment, "file", GUEST_PREFIX "/bin/" LAUNCHER_NAME, buffer_text(&launcher));
    for (const struct dirent *entry; count++ < SCRIPTS_MAX && (entry = file_list_next(dir));) {
        const char *name = entry->d_name;
        if (name[0] == '.' || text_equal(name, "python") || text_equal(name, "python3") ||
            entry->d_type == DT_DIR)
            continue;
        text_format(path, sizeof path, GUEST_PREFIX "/bin/%s", name);
        text_format(script, sizeof script, "%s/%s", scripts, name);
        environment_add(environment, "link", path,
                        is_python_script(dirfd(dir), name) ? LAUNCHER_NAME : script);
    }
}
