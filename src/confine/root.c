#include "confine/root.h"

#include "base/cleanup.h"
#include "base/files.h"
#include "confine/advice.h"
#include "confine/embedded.h"
#include "confine/foreign_files.h"
#include "confine/mounts.h"
#include "confine/overlay.h"
#include "protocol/layout.h"

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>

/* Any folder that every host has will do: only this mount namespace sees it covered. */
#define TEMPORARY_MOUNT_POINT "/dev"
#define COPY_MAX_BYTES ((size_t)16 << 20)

static int open_source(const struct field *field, const struct identity *idmap_to, struct error *err)
{
    const char *path = plan_detail(field).data;
    bool is_copy = text_equal(field->name, "copy");
    AUTO_CLOSE int fd = is_copy ? open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC) : mounts_clone(path);
    if (fd < 0 || (!is_copy && mounts_seal(fd) < 0)) {
        error_errno(err, ERROR_UNAVAILABLE, "cannot show %s in the guest", path);
        return advice_for_namespaces(err);
    }
    /* Where the file system has no ID-mapped mounts, an overlay's files are copied as another user's. */
    if (idmap_to && text_equal(field->name, "overlay") && mounts_idmap(fd, *idmap_to) == 0)
        return fd_take(&fd);
    if (!is_copy && idmap_to && mounts_idmap_private(fd, *idmap_to) < 0) {
        error_errno(err, ERROR_UNAVAILABLE, "cannot mount %s, which only its owner may read", path);
        return error_append(err, "; make it readable to others, with chmod -R o+rX");
    }
    return fd_take(&fd);
}

int root_open_sources(struct record plan, struct sources *sources, const struct identity *idmap_to,
                      struct error *err)
{
    if (sources->count > 0)
        return 0;
    for (struct field field; record_next(&plan, &field);) {
        if (!plan_has_source(&field))
            continue;
        if (sources->count == PLAN_MAX_SOURCES)
            return error_set(err, ERROR_OPTION, "too many mounts");
        if ((sources->fd[sources->count++] = open_source(&field, idmap_to, err)) < 0)
            return -1;
    }
    return 0;
}

/* The kernel mounts a new /proc only while another is visible, so that comes before the host's root is
 * dropped. */
int root_make(struct error *err)
{
    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 ||
        mount("hutch", TEMPORARY_MOUNT_POINT, "tmpfs", MS_NOSUID | MS_NODEV, "mode=755") < 0 ||
        chdir(TEMPORARY_MOUNT_POINT) < 0 || mkdir("proc", 0555) < 0) {
        error_errno(err, ERROR_UNAVAILABLE, "cannot mount the guest's root");
        return advice_for_namespaces(err);
    }
    if (mount("proc", "proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) < 0) {
        error_errno(err, ERROR_UNAVAILABLE, "cannot mount /proc for the guest");
        return advice_for_proc(err);
    }
    if (syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0 || chdir("/") < 0) {
        error_errno(err, ERROR_UNAVAILABLE, "cannot leave the host's root");
        return advice_for_namespaces(err);
    }
    return 0;
}

static int make_fixed_folders(void)
{
    static const char *const scratch[] = GUEST_SCRATCH_FOLDERS;
    for (size_t i = 0; i < COUNT_OF(scratch); i++)
        if (file_make_folders(scratch[i], 0755) < 0)
            return -1;
    return file_make_folders("/dev/pts", 0755) < 0 ? -1 : file_make_folders(GUEST_EMPTY, 0755);
}

int root_make_file(const char *path, int source_fd, const struct field *content)
{
    const int flags = O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC;
    const mode_t mode =
        source_fd < 0 && content->size > 2 && memcmp(content->data, "#!", 2) == 0 ? 0755 : 0644;
    AUTO_CLOSE int fd = open(path, flags, mode);
    if (fd < 0 && errno == ENOENT && file_make_parents(path) == 0)
        fd = open(path, flags, mode);
    if (fd < 0)
        return -1;
    if (source_fd >= 0)
        return sendfile(fd, source_fd, NULL, COPY_MAX_BYTES) < 0 ? -1 : 0;
    return file_write_all(fd, content->data, content->size);
}

int root_make_embedded_file(const char *path, const char *name)
{
    for (const struct embedded_file *file = embedded_files; file->path; file++)
        if (text_equal(file->path, name))
            return root_make_file(path, -1, &(struct field){ .data = file->data, .size = file->size });
    errno = ENOENT;
    return -1;
}

void root_staging_path(size_t index, char *path, size_t size)
{
    text_format(path, size, GUEST_STAGING "/%zu", index);
}

static int stage_share(int source_fd, const char *target, size_t index)
{
    char staged[32];
    root_staging_path(index, staged, sizeof staged);
    return mounts_attach(source_fd, staged) < 0 ? -1 : mounts_make_target(source_fd, target);
}

struct filling {
    size_t shares, overlays;
    uint64_t disk_bytes;
};

static int stage_overlay(int source_fd, const char *target, struct filling *filling)
{
    const struct overlay_paths paths = overlay_paths_of(filling->overlays++);
    if (mounts_attach(source_fd, paths.host) < 0 || file_make_folders(target, 0755) < 0)
        return -1;
    return foreign_files_copy(paths.host, paths.copies, filling->disk_bytes);
}

static int apply(const struct field *field, int source_fd, struct filling *filling)
{
    const char *path = field->data;
    struct field detail = plan_detail(field);
    if (text_equal(field->name, "bind"))
        return mounts_attach(source_fd, path);
    if (text_equal(field->name, "share"))
        return stage_share(source_fd, path, filling->shares++);
    if (text_equal(field->name, "overlay"))
        return stage_overlay(source_fd, path, filling);
    if (text_equal(field->name, "writable") || text_equal(field->name, "subfolder"))
        return file_make_folders(path, 0755);
    if (text_equal(field->name, "disk") && field->size == sizeof filling->disk_bytes)
        memcpy(&filling->disk_bytes, field->data, field->size);
    if (text_equal(field->name, "copy") || text_equal(field->name, "file"))
        return root_make_file(path, source_fd, &detail);
    if (text_equal(field->name, "embedded"))
        return root_make_embedded_file(path, detail.data);
    if (text_equal(field->name, "link"))
        return file_make_parents(path) < 0 ? -1 : symlink(detail.data, path);
    if (text_equal(field->name, "hide"))
        return mount(GUEST_EMPTY, path, NULL, MS_BIND, NULL);
    return 0;
}

static int explain_failure(const struct field *field, struct error *err)
{
    if (text_equal(field->name, "overlay") && errno == ENOSPC)
        return error_set(err, ERROR_OPTION,
                         "overlays: the files in %s that have another user or group must be copied, and they "
                         "do not fit; raise disk, or change their owner with chown -R",
                         plan_detail(field).data);
    return error_errno(err, text_equal(field->name, "share") ? ERROR_OPTION : ERROR_UNAVAILABLE,
                       "cannot make %s in the guest", field->data);
}

int root_fill(struct record plan, struct sources *sources, struct error *err)
{
    struct filling filling = { 0 };
    size_t used = 0;
    umask(022);
    if (make_fixed_folders() < 0)
        return error_errno(err, ERROR_SANDBOX, "cannot make the guest's folders");
    for (struct field field; record_next(&plan, &field);) {
        AUTO_CLOSE int source_fd = plan_has_source(&field) ? fd_take(&sources->fd[used++]) : -1;
        if (apply(&field, source_fd, &filling) < 0)
            return explain_failure(&field, err);
    }
    /* Without MS_BIND this makes the file system itself read-only, and so every later copy of the mount too.
     */
    if (mount(NULL, "/", NULL, MS_REMOUNT | MS_RDONLY | MS_NOSUID | MS_NODEV, NULL) < 0)
        return error_errno(err, ERROR_UNAVAILABLE, "cannot make the guest's root read-only");
    return 0;
}
