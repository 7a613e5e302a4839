#include "confine/scratch.h"

#include "base/cleanup.h"
#include "base/files.h"
#include "confine/advice.h"
#include "confine/mounts.h"
#include "confine/overlay.h"
#include "confine/overlay_mounter.h"
#include "confine/root.h"
#include "protocol/layout.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/mount.h>
#include <sys/stat.h>

/* What the scratch folders are about to cover. */
struct covered {
    int fd[PLAN_MAX_SOURCES];
    size_t count;
};

static void covered_close(struct covered *covered)
{
    while (covered->count > 0)
        fd_close(&covered->fd[--covered->count]);
}

static bool is_covered(const struct field *field)
{
    return text_equal(field->name, "carry") || text_equal(field->name, "share");
}

static int open_covered(struct record plan, struct covered *covered)
{
    size_t shares = 0;
    char staged[32];
    for (struct field field; record_next(&plan, &field);) {
        if (!is_covered(&field))
            continue;
        bool is_share = text_equal(field.name, "share");
        if (is_share)
            root_staging_path(shares++, staged, sizeof staged);
        int fd = is_share ? open(staged, O_PATH | O_CLOEXEC) : mounts_clone(field.data);
        if (fd < 0 || covered->count == COUNT_OF(covered->fd))
            return -1;
        covered->fd[covered->count++] = fd;
    }
    return 0;
}

static int mount_space(uint64_t disk_bytes)
{
    char settings[96];
    text_format(settings, sizeof settings, "size=%" PRIu64 ",nr_inodes=%" PRIu64, disk_bytes,
                scratch_max_files(disk_bytes));
    return mount("scratch", "/tmp", "tmpfs", MS_NOSUID | MS_NODEV, settings);
}

static int bind_folder(size_t number, const char *target)
{
    char source[32];
    text_format(source, sizeof source, "/tmp/%zu", number);
    return mkdir(source, 0755) < 0 ? -1 : mount(source, target, NULL, MS_BIND, NULL);
}

static int bind_folders(struct record plan)
{
    static const char *const folders[] = GUEST_SCRATCH_FOLDERS;
    size_t number = COUNT_OF(folders);
    for (struct field field; record_find(&plan, "writable", &field);)
        if (bind_folder(number++, field.data) < 0)
            return -1;
    for (size_t i = 0; i < COUNT_OF(folders); i++)
        if (bind_folder(i, folders[i]) < 0)
            return -1;
    return 0;
}

static int mount_layers(size_t index, int mounter_fd)
{
    const struct overlay_paths paths = overlay_paths_of(index);
    if (overlay_make_folders(&paths) < 0 || overlay_mount_lower(&paths) < 0)
        return -1;
    return mounter_fd >= 0 ? overlay_mounter_ask(mounter_fd, index)
                           : overlay_mount_merged(&paths, ",userxattr");
}

/* Before the writable folders cover both the host's folders and the layers. */
static int prepare_overlays(struct record plan, struct scratch_overlays *overlays, struct error *err)
{
    size_t count = 0;
    for (struct field field; record_find(&plan, "overlay", &field); count++) {
        AUTO_CLOSE int host_fd = open(overlay_paths_of(count).host, O_PATH | O_CLOEXEC);
        if (mount_layers(count, overlays->mounter_fd) < 0) {
            error_errno(err, ERROR_UNAVAILABLE, "overlays: cannot mount %s at %s", plan_detail(&field).data,
                        field.data);
            return advice_for_overlay(host_fd, err);
        }
    }
    if (count > 0 && (overlays->layers_fd = open(OVERLAY_LAYERS, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        return error_errno(err, ERROR_UNAVAILABLE, "cannot open the overlays' layers");
    return 0;
}

static int show_overlays(struct record plan, int layers_fd, struct error *err)
{
    struct field field;
    for (size_t i = 0; record_find(&plan, "overlay", &field); i++) {
        char merged[64];
        text_format(merged, sizeof merged, "%s/%zu/merged", file_link_to(layers_fd).path, i);
        if (file_make_folders(field.data, 0755) < 0 ||
            (layers_fd >= 0 && mount(merged, field.data, NULL, MS_BIND, NULL) < 0))
            return error_errno(err, ERROR_UNAVAILABLE, "cannot show %s in the guest", field.data);
    }
    return 0;
}

int scratch_make_subfolders(struct record plan, struct error *err)
{
    for (struct field field; record_find(&plan, "subfolder", &field);) {
        AUTO_CLOSE int fd =
            file_make_folders(field.data, 0755) < 0 ? -1 : open(field.data, O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (fd < 0)
            return error_errno(err, ERROR_OPTION, "cannot make the folder %s in the guest", field.data);
    }
    return 0;
}

/*
 * Through a read-only bind, a guest could still connect to a host's socket or open its FIFO. An overlay has
 * inodes of its own, which prevents that and keeps locks private. Each cell gets a new one, since an overlay
 * does not notice changes beneath it.
 */
static int mount_share(int source_fd, const char *target)
{
    char source[32], settings[96];
    struct stat top;
    text_format(source, sizeof source, "/proc/self/fd/%d", source_fd);
    text_format(settings, sizeof settings, "lowerdir=%s:" GUEST_EMPTY, source);
    if (fstat(source_fd, &top) < 0 || mounts_make_target(source_fd, target) < 0)
        return -1;
    if (!S_ISDIR(top.st_mode))
        return mount(source, target, NULL, MS_BIND, NULL);
    return mount("shared", target, "overlay", MS_RDONLY | MS_NOSUID | MS_NODEV, settings);
}

static int uncover(struct record plan, const struct covered *covered, struct error *err)
{
    size_t used = 0;
    for (struct field field; used < covered->count && record_next(&plan, &field);) {
        if (!is_covered(&field))
            continue;
        int fd = covered->fd[used++];
        if (text_equal(field.name, "carry") && mounts_attach(fd, field.data) < 0)
            return error_errno(err, ERROR_UNAVAILABLE, "cannot show %s in the guest", field.data);
        if (text_equal(field.name, "share") && mount_share(fd, field.data) < 0) {
            error_errno(err, ERROR_UNAVAILABLE, "cannot mount %s at %s", plan_detail(&field).data,
                        field.data);
            return advice_for_overlay(fd, err);
        }
    }
    return 0;
}

int scratch_mount(struct record plan, const struct cell_config *config, struct scratch_overlays *overlays,
                  struct error *err)
{
    __attribute__((cleanup(covered_close))) struct covered covered = { .count = 0 };
    if (open_covered(plan, &covered) < 0 || mount_space(config->disk_bytes) < 0)
        return error_errno(err, ERROR_UNAVAILABLE, "cannot mount the guest's scratch space");
    if (overlays && prepare_overlays(plan, overlays, err) < 0)
        return -1;
    if (bind_folders(plan) < 0)
        return error_errno(err, ERROR_UNAVAILABLE, "cannot mount the guest's scratch space");
    /* A shared mapping of /dev/zero is memory that sampling cannot see. /dev/full reads the same. */
    if (config->sampled && mount("/dev/full", "/dev/zero", NULL, MS_BIND, NULL) < 0)
        return error_errno(err, ERROR_UNAVAILABLE, "cannot hide the guest's /dev/zero");
    if (show_overlays(plan, overlays ? overlays->layers_fd : -1, err) < 0 ||
        scratch_make_subfolders(plan, err) < 0)
        return -1;
    return uncover(plan, &covered, err);
}
