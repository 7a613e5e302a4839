#include "confine/mounts.h"

#include "base/cleanup.h"
#include "base/files.h"
#include "base/process.h"
#include "base/strings.h"

#include <fcntl.h>
#include <linux/mount.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#ifndef AT_RECURSIVE /* not in the glibc of the manylinux wheel */
#define AT_RECURSIVE 0x8000
#endif

int mounts_clone(const char *path)
{
    return (int)syscall(SYS_open_tree, AT_FDCWD, path, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE);
}

/* The kernel checks privilege before it looks up the path. A real copy would be slow to close. */
bool mounts_may_clone(void)
{
    return mounts_clone("") < 0 && errno == ENOENT;
}

static int set_attributes(int tree_fd, struct mount_attr attributes)
{
    return (int)syscall(SYS_mount_setattr, tree_fd, "", AT_EMPTY_PATH | AT_RECURSIVE, &attributes,
                        sizeof attributes);
}

int mounts_seal(int tree_fd)
{
    struct stat top;
    if (fstat(tree_fd, &top) < 0)
        return -1;
    uint64_t flags = MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID | (S_ISCHR(top.st_mode) ? 0U : MOUNT_ATTR_NODEV);
    return set_attributes(tree_fd, (struct mount_attr){ .attr_set = flags, .propagation = MS_PRIVATE });
}

/* The kernel takes an ID mapping only as a user namespace, and a namespace needs a process to create it. */
static int open_mapping(struct identity owner, struct identity guest)
{
    char path[64];
    pid_t holder = process_clone(CLONE_NEWUSER);
    if (holder == 0) {
        sleep(60);
        _exit(0);
    }
    if (holder < 0)
        return -1;
    text_format(path, sizeof path, "/proc/%d/ns/user", holder);
    int fd = identity_map(holder, owner, guest) < 0 ? -1 : open(path, O_RDONLY | O_CLOEXEC);
    kill(holder, SIGKILL);
    waitpid(holder, NULL, 0);
    return fd;
}

int mounts_idmap(int tree_fd, struct identity guest)
{
    struct stat top;
    if (fstat(tree_fd, &top) < 0)
        return -1;
    if (top.st_uid == guest.uid && top.st_gid == guest.gid)
        return 0;
    AUTO_CLOSE int mapping_fd = open_mapping((struct identity){ top.st_uid, top.st_gid }, guest);
    if (mapping_fd < 0)
        return -1;
    return set_attributes(
        tree_fd, (struct mount_attr){ .attr_set = MOUNT_ATTR_IDMAP, .userns_fd = (unsigned)mapping_fd });
}

int mounts_idmap_private(int tree_fd, struct identity guest)
{
    struct stat top;
    if (fstat(tree_fd, &top) < 0)
        return -1;
    mode_t needed = S_ISDIR(top.st_mode) ? S_IROTH | S_IXOTH : S_IROTH;
    return (top.st_mode & needed) == needed ? 0 : mounts_idmap(tree_fd, guest);
}

int mounts_make_target(int like_fd, const char *target)
{
    struct stat like;
    if (fstat(like_fd, &like) < 0 || file_make_parents(target) < 0)
        return -1;
    int made = S_ISDIR(like.st_mode) ? mkdir(target, 0755) : mknod(target, S_IFREG | 0644, 0);
    return made < 0 && errno != EEXIST ? -1 : 0;
}

int mounts_attach(int tree_fd, const char *target)
{
    if (mounts_make_target(tree_fd, target) < 0)
        return -1;
    return (int)syscall(SYS_move_mount, tree_fd, "", AT_FDCWD, target,
                        MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_SYMLINKS);
}
