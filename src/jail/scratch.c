#include "jail/scratch.h"

#include "base/cleanup.h"
#include "jail/layout.h"
#include "jail/mounts.h"
#include "jail/root.h"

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

static int mount_folders(uint64_t disk_bytes)
{
    static const char *const folders[] = GUEST_SCRATCH_FOLDERS;
    char settings[96], source[16];
    text_format(settings, sizeof settings, "size=%" PRIu64 ",nr_inodes=%" PRIu64, disk_bytes,
                scratch_max_files(disk_bytes));
    if (mount("scratch", "/tmp", "tmpfs", MS_NOSUID | MS_NODEV, settings) < 0)
        return -1;
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        text_format(source, sizeof source, "/tmp/%zu", i);
        if (mkdir(source, 0755) < 0 || mount(source, folders[i], NULL, MS_BIND, NULL) < 0)
            return -1;
    }
    return 0;
}

/*
 * A socket or FIFO in a read-only bind still leads to whoever listens on the host. An overlay has inodes of
 * its own, so there they lead nowhere, and locks are not shared. Each cell gets a new one, since an overlay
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
            return error_append(err, "; the kernel needs overlayfs, and the folder may hold no other mount");
        }
    }
    return 0;
}

int scratch_mount(struct record plan, const struct cell_terms *terms, struct error *err)
{
    __attribute__((cleanup(covered_close))) struct covered covered = { .count = 0 };
    if (open_covered(plan, &covered) < 0 || mount_folders(terms->disk_bytes) < 0)
        return error_errno(err, ERROR_UNAVAILABLE, "cannot mount the guest's scratch space");
    /* A shared mapping of /dev/zero is memory that sampling cannot see. /dev/full reads the same. */
    if (terms->sampled && mount("/dev/full", "/dev/zero", NULL, MS_BIND, NULL) < 0)
        return error_errno(err, ERROR_UNAVAILABLE, "cannot hide the guest's /dev/zero");
    return uncover(plan, &covered, err);
}
