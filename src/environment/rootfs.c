#include "environment/rootfs.h"

#include "base/buffer.h"
#include "base/cleanup.h"

#include <fcntl.h>
#include <glob.h>
#include <linux/openat2.h>
#include <sys/syscall.h>

int rootfs_resolve(const char *root, const char *path, char real[PATH_MAX])
{
    char link[32], whole[PATH_MAX] = "";
    if (!*root)
        return realpath(path, real) ? 0 : -1;
    struct open_how how = { .flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS };
    AUTO_CLOSE int root_fd = open(root, O_PATH | O_CLOEXEC);
    AUTO_CLOSE int fd = -1;
    /* The kernel asks for another try if anything on the host was mounted or renamed meanwhile. */
    for (int attempt = 0; attempt < 100 && fd < 0 && (attempt == 0 || errno == EAGAIN); attempt++)
        fd = (int)syscall(SYS_openat2, root_fd, path, &how, sizeof how);
    text_format(link, sizeof link, "/proc/self/fd/%d", fd);
    if (fd < 0 || readlink(link, whole, sizeof whole - 1) < 0 || !path_within(whole, root))
        return -1;
    return text_format(real, PATH_MAX, "%s", whole[strlen(root)] ? whole + strlen(root) : "/");
}

bool rootfs_has(const char *root, const char *path)
{
    char real[PATH_MAX];
    return *root ? rootfs_resolve(root, path, real) == 0 : access(path, F_OK) == 0;
}

static void add_escaped(struct buffer *pattern, const char *literal)
{
    for (; *literal; literal++) {
        buffer_add(pattern, "\\", strchr("*?[]{}\\", *literal) ? 1 : 0);
        buffer_add(pattern, literal, 1);
    }
}

void rootfs_glob(const char *root, const char *folder, const char *pattern, struct strings *found)
{
    AUTO_BUFFER struct buffer whole = { 0 };
    char real[PATH_MAX];
    glob_t matches;
    add_escaped(&whole, root);
    add_escaped(&whole, folder);
    buffer_printf(&whole, "/%s", pattern);
    found->failed |= whole.failed;
    if (whole.failed || glob(whole.data, GLOB_BRACE, NULL, &matches) != 0)
        return;
    for (size_t i = 0; i < matches.gl_pathc; i++)
        if (rootfs_resolve(root, matches.gl_pathv[i] + strlen(root), real) == 0 && !strings_has(found, real))
            strings_add(found, real);
    globfree(&matches);
}
