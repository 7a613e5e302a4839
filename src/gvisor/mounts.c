/* A cell's files inside gVisor: a copy of the guests' root, with the cell's own writable folders and devices.
 */
#include "confine/mounts.h"
#include "base/cleanup.h"
#include "base/files.h"
#include "confine/folders.h"
#include "confine/overlay.h"
#include "confine/scratch.h"
#include "gvisor/inside.h"
#include "protocol/layout.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

enum {
    FIRST_USER = 100000,
    USER_COUNT = 1 << 30
};

/*
 * gVisor sees the caller's files as its root's, and cannot show them as another's. So where some are private,
 * every cell is that user, without its capabilities, as every cell of a container is one user of the host.
 */
static bool shares_user(const struct cell_mounts *mounts)
{
    return mounts->id == 0 || record_text(record_of(mounts->plan), "private_files") != NULL;
}

uid_t cell_mounts_user(const struct cell_mounts *mounts)
{
    return shares_user(mounts) ? 0 : FIRST_USER + mounts->id % USER_COUNT;
}

static int make_owned(const struct cell_mounts *mounts, int dir_fd, const char *name)
{
    return mkdirat(dir_fd, name, 0755) < 0
               ? -1
               : fchownat(dir_fd, name, cell_mounts_user(mounts), cell_mounts_user(mounts), 0);
}

/* One capped tmpfs holds the writable folders, and the place where the guest's root is mounted. */
static int mount_scratch(struct cell_mounts *mounts, uint64_t disk_bytes)
{
    char top[64], root[64], writable[64], settings[48];
    gvisor_cell_path(top, sizeof top, mounts->id, "");
    gvisor_cell_path(root, sizeof root, mounts->id, GVISOR_CELL_ROOT);
    gvisor_cell_path(writable, sizeof writable, mounts->id, GVISOR_CELL_WRITABLE);
    text_format(settings, sizeof settings, "mode=755,size=%" PRIu64, disk_bytes);
    if (mkdir(top, 0755) < 0 || mount("scratch", top, "tmpfs", MS_NOSUID, settings) < 0 ||
        mkdir(root, 0755) < 0 || mount(GVISOR_GUEST_ROOT, root, NULL, MS_BIND, NULL) < 0 ||
        make_owned(mounts, AT_FDCWD, writable) < 0)
        return -1;
    return (mounts->writable_fd = open(writable, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0 ? -1 : 0;
}

/* The upper layer is kept with the other writable folders, where its files are counted. */
static int mount_layers(const struct cell_mounts *mounts, size_t index)
{
    struct overlay_paths paths;
    char name[48], stored[96], upper[96];
    text_format(paths.host, sizeof paths.host, GVISOR_OVERLAYS "/%zu", index);
    text_format(paths.copies, sizeof paths.copies, GVISOR_GUEST_ROOT "%s", overlay_paths_of(index).copies);
    text_format(name, sizeof name, GVISOR_CELL_LAYERS "/%zu", index);
    gvisor_cell_path(paths.folder, sizeof paths.folder, mounts->id, name);
    text_format(name, sizeof name, GVISOR_CELL_WRITABLE "/upper-%zu", index);
    gvisor_cell_path(stored, sizeof stored, mounts->id, name);
    text_format(upper, sizeof upper, "%s/upper", paths.folder);
    if (overlay_make_folders(&paths) < 0 || make_owned(mounts, AT_FDCWD, stored) < 0 ||
        mount(stored, upper, NULL, MS_BIND, NULL) < 0 || overlay_mount_lower(&paths) < 0)
        return -1;
    return overlay_mount_merged(&paths, "");
}

/* The template sees an empty folder in the place of each. */
static int prepare_overlays(struct cell_mounts *mounts)
{
    struct record plan = record_of(mounts->plan);
    char layers[64];
    size_t count = 0;
    for (struct field field; mounts->id > 0 && record_find(&plan, "overlay", &field); count++)
        if (mount_layers(mounts, count) < 0)
            return -1;
    gvisor_cell_path(layers, sizeof layers, mounts->id, GVISOR_CELL_LAYERS);
    return count > 0 && (mounts->layers_fd = open(layers, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0 ? -1 : 0;
}

/* Each cell has nodes of its own, so that not even their times pass from one to another. */
static int make_devices(const struct cell_mounts *mounts)
{
    static const struct {
        const char *path, *link;
        unsigned minor;
    } devices[] = {
        { "dev/null", NULL, 3 },
        { "dev/full", NULL, 7 },
        { "dev/zero", NULL, 7 }, /* reads the same, and cannot be mapped into memory that no one is charged */
        { "dev/urandom", NULL, 9 },
        { "dev/random", "urandom", 0 },
        { "dev/ptmx", "pts/ptmx", 0 },
        { "dev/fd", "/proc/self/fd", 0 },
        { "dev/stdin", "/proc/self/fd/0", 0 },
        { "dev/stdout", "/proc/self/fd/1", 0 },
        { "dev/stderr", "/proc/self/fd/2", 0 },
    };
    int dir_fd = mounts->writable_fd;
    mode_t mask = umask(0);
    int result = mkdirat(dir_fd, "dev", 0755) < 0 ? -1 : mkdirat(dir_fd, "dev/pts", 0755);
    for (size_t i = 0; i < COUNT_OF(devices) && result == 0; i++)
        result = devices[i].link
                     ? symlinkat(devices[i].link, dir_fd, devices[i].path)
                     : mknodat(dir_fd, devices[i].path, S_IFCHR | 0666, makedev(1, devices[i].minor));
    umask(mask);
    return result < 0 ? -1 : make_owned(mounts, dir_fd, "dev/shm");
}

/* In the functions from here to fill_root(), the root is the cell's, and the working folder is the kernel's.
 */
static int bind_writable(const struct cell_mounts *mounts, const char *name, const char *target)
{
    char source[64];
    text_format(source, sizeof source, "." GVISOR_CELLS "/%u/" GVISOR_CELL_WRITABLE "/%s", mounts->id, name);
    return mount(source, target, NULL, MS_BIND, NULL);
}

static int bind_folders(const struct cell_mounts *mounts)
{
    static const char *const folders[] = GUEST_SCRATCH_FOLDERS;
    if (make_devices(mounts) < 0 || bind_writable(mounts, "dev", "/dev") < 0)
        return -1;
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        const char *name = strrchr(folders[i], '/') + 1;
        if (!path_within(folders[i], "/dev") && (make_owned(mounts, mounts->writable_fd, name) < 0 ||
                                                 bind_writable(mounts, name, folders[i]) < 0))
            return -1;
    }
    /* The kernel has one set of terminals, and only their owners keep one cell from another's. */
    return shares_user(mounts) ? 0 : mount("./dev/pts", "/dev/pts", NULL, MS_BIND, NULL);
}

static int bind_added_folders(const struct cell_mounts *mounts)
{
    struct record writable = record_of(mounts->plan), overlays = writable;
    struct field field;
    char name[64];
    for (size_t i = 0; record_find(&writable, "writable", &field); i++) {
        text_format(name, sizeof name, "added-%zu", i);
        if (make_owned(mounts, mounts->writable_fd, name) < 0 || bind_writable(mounts, name, field.data) < 0)
            return -1;
    }
    for (size_t i = 0; record_find(&overlays, "overlay", &field); i++) {
        text_format(name, sizeof name, "." GVISOR_CELLS "/%u/" GVISOR_CELL_LAYERS "/%zu/merged", mounts->id,
                    i);
        if (file_make_folders(field.data, 0755) < 0 ||
            (mounts->layers_fd >= 0 && mount(name, field.data, NULL, MS_BIND, NULL) < 0))
            return -1;
    }
    return 0;
}

static int make_subfolders(const struct cell_mounts *mounts, struct error *err)
{
    if (!record_text(record_of(mounts->plan), "subfolder"))
        return 0;
    const uid_t user = cell_mounts_user(mounts);
    const struct identity agent = identity_act_as((struct identity){ user, user });
    int result = scratch_make_subfolders(record_of(mounts->plan), err);
    identity_act_as(agent);
    return result;
}

static int bind_source(const char *source, const char *target)
{
    AUTO_CLOSE int fd = open(source, O_PATH | O_CLOEXEC);
    if (fd < 0 || (access(target, F_OK) < 0 && mounts_make_target(fd, target) < 0))
        return -1;
    return mount(source, target, NULL, MS_BIND, NULL);
}

static int bind_covered(struct record plan, struct error *err)
{
    char source[PATH_MAX];
    size_t shares = 0;
    for (struct field field; record_next(&plan, &field);) {
        if (text_equal(field.name, "share"))
            text_format(source, sizeof source, "." GVISOR_SHARES "/%zu", shares++);
        else if (text_equal(field.name, "carry"))
            text_format(source, sizeof source, "." GVISOR_GUEST_ROOT "%s", field.data);
        else
            continue;
        if (bind_source(source, field.data) < 0)
            return error_errno(err, ERROR_UNAVAILABLE, "cannot show %s in the guest", field.data);
    }
    return 0;
}

static int mount_inside(struct cell_mounts *mounts, struct error *err)
{
    struct folders folders;
    if (bind_folders(mounts) < 0 || bind_added_folders(mounts) < 0)
        return error_errno(err, ERROR_UNAVAILABLE, "cannot mount a cell's folders");
    if (make_subfolders(mounts, err) < 0 || bind_covered(record_of(mounts->plan), err) < 0)
        return -1;
    if (folders_read(&folders) < 0 ||
        (mounts->workdir_fd = open(folders.list, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        return error_errno(err, ERROR_UNAVAILABLE, "cannot open a cell's working folder");
    return 0;
}

/* From inside, so that a link on the way to a mount point leads where it does for the guest. */
static int fill_root(struct cell_mounts *mounts, struct error *err)
{
    char root[64];
    gvisor_cell_path(root, sizeof root, mounts->id, GVISOR_CELL_ROOT);
    if (fchdir(mounts->kernel_root_fd) < 0 || chroot(root) < 0)
        return error_errno(err, ERROR_UNAVAILABLE, "cannot enter a cell's root");
    int result = mount_inside(mounts, err);
    if (chroot(".") < 0)
        abort(); /* every later path would be a guest's to redirect */
    return result;
}

int cell_mounts_build(struct cell_mounts *mounts, uint64_t disk_bytes, struct error *err)
{
    if (mount_scratch(mounts, disk_bytes) < 0)
        return error_errno(err, ERROR_UNAVAILABLE, "cannot mount a cell's scratch space in gVisor");
    if (prepare_overlays(mounts) < 0)
        return error_errno(err, ERROR_UNAVAILABLE, "overlays: this release of gVisor cannot mount one");
    return fill_root(mounts, err);
}

void cell_mounts_remove(struct cell_mounts *mounts)
{
    char path[64];
    fd_close(&mounts->writable_fd);
    fd_close(&mounts->workdir_fd);
    fd_close(&mounts->layers_fd);
    gvisor_cell_path(path, sizeof path, mounts->id, "");
    umount2(path, MNT_DETACH);
    rmdir(path);
}
