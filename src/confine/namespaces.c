#include "confine/namespaces.h"

#include "base/cleanup.h"
#include "base/files.h"
#include "base/strings.h"
#include "confine/capabilities.h"
#include "confine/mounts.h"
#include "protocol/layout.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/capability.h>
#include <sched.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifndef OPEN_TREE_CLONE /* glibc has these since 2.36 */
#define OPEN_TREE_CLONE 1
#define OPEN_TREE_CLOEXEC O_CLOEXEC
#endif

/* Any folder that every host has will do: only this mount namespace sees it covered. */
#define MOUNT_POINT "/dev"

/*
 * A process cannot change to another host user from inside a namespace that it made, so this comes first.
 * Ubuntu and some Debian hosts allow user namespaces only with CAP_SYS_ADMIN, so root keeps that if it has
 * it. If it cannot be kept and is needed, unshare() or mount() fails.
 */
static int become_user(struct identity user)
{
    (void)prctl(PR_SET_KEEPCAPS, 1, 0, 0, 0);
    if (identity_become(user) < 0)
        return -1;
    (void)capabilities_keep(UINT64_C(1) << CAP_SYS_ADMIN);
    return 0;
}

static int enter_empty_root(void)
{
    const unsigned long flags = MS_RDONLY | MS_NOSUID | MS_NODEV | MS_NOEXEC;
    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 ||
        mount("hutch", MOUNT_POINT, "tmpfs", flags, "mode=555") < 0 || chdir(MOUNT_POINT) < 0)
        return -1;
    return syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0 ? -1 : chdir("/");
}

/* An empty `path` means the folder that `fd` is now. */
static int detach(int fd, const char *path)
{
    struct stat before, after;
    AUTO_CLOSE int copy_fd =
        (int)syscall(SYS_open_tree, fd, path, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH);
    if (copy_fd < 0 || fstat(fd, &before) < 0 || fstat(copy_fd, &after) < 0)
        return -1;
    errno = ESTALE;
    return before.st_dev == after.st_dev && before.st_ino == after.st_ino ? dup3(copy_fd, fd, O_CLOEXEC) : -1;
}

/* Root can copy a mount where it is. Anyone else must find the folder again in the new namespace, by its
 * path. */
static int detach_or_find_paths(const struct fds *folders, struct strings *paths)
{
    bool may_clone = mounts_may_clone();
    for (size_t i = 0; i < folders->count; i++) {
        char path[PATH_MAX];
        if (may_clone ? detach(folders->fd[i], "") < 0 : file_path_of(folders->fd[i], path) < 0)
            return -1;
        if (!may_clone)
            strings_add(paths, path);
    }
    return paths->failed ? -1 : 0;
}

/* No id is mapped in the user namespace, so the process cannot make a further one. */
int namespaces_enter(struct identity user, const struct fds *folders)
{
    AUTO_STRINGS struct strings paths = { 0 };
    if ((folders->count > 0 && detach_or_find_paths(folders, &paths) < 0) || become_user(user) < 0 ||
        unshare(CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWIPC | CLONE_NEWUTS) < 0 ||
        sethostname(GUEST_HOSTNAME, strlen(GUEST_HOSTNAME)) < 0 || setdomainname("", 0) < 0)
        return -1;
    for (size_t i = 0; i < paths.count; i++)
        if (detach(folders->fd[i], paths.items[i]) < 0)
            return -1;
    return enter_empty_root();
}
