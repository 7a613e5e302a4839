#include "jail/root.h"

#include "base/cleanup.h"
#include "base/files.h"
#include "jail/embedded.h"
#include "jail/layout.h"
#include "jail/mounts.h"
#include "jail/remedy.h"

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>

/* Any folder that every host has will do: only this mount namespace sees it covered. */
#define BUILDING_SITE "/dev"
#define COPY_MAX_BYTES ((size_t)16 << 20)

static int open_source(const struct field *field, const struct identity *lend_to, struct error *err)
{
    const char *path = plan_detail(field).data;
    bool is_copy = text_equal(field->name, "copy");
    AUTO_CLOSE int fd = is_copy ? open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC) : mounts_clone(path);
    if (fd < 0 || (!is_copy && mounts_seal(fd) < 0)) {
        error_errno(err, ERROR_UNAVAILABLE, "cannot show %s in the guest", path);
        return remedy_for_namespaces(err);
    }
    if (!is_copy && lend_to && mounts_lend(fd, *lend_to) < 0) {
        error_errno(err, ERROR_UNAVAILABLE, "cannot lend the private %s to the guest", path);
        return error_append(err, "; make it readable to others, with chmod -R o+rX");
    }
    return fd_take(&fd);
}

int root_open_sources(struct record plan, struct sources *sources, const struct identity *lend_to,
                      struct error *err)
{
    if (sources->count > 0)
        return 0;
    for (struct field field; record_next(&plan, &field);) {
        if (!plan_has_source(&field))
            continue;
        if (sources->count == PLAN_MAX_SOURCES)
            return error_set(err, ERROR_OPTION, "too many mounts");
        if ((sources->fd[sources->count++] = open_source(&field, lend_to, err)) < 0)
            return -1;
    }
    return 0;
}

/* The kernel mounts a new /proc only while another is in view, so that comes before the host's goes. */
static int leave_host(struct error *err)
{
    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 ||
        mount("hutch", BUILDING_SITE, "tmpfs", MS_NOSUID | MS_NODEV, "mode=755") < 0 ||
        chdir(BUILDING_SITE) < 0 || mkdir("proc", 0555) < 0) {
        error_errno(err, ERROR_UNAVAILABLE, "cannot mount the guest's root");
        return remedy_for_namespaces(err);
    }
    if (mount("proc", "proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) < 0) {
        error_errno(err, ERROR_UNAVAILABLE, "cannot mount /proc for the guest");
        return remedy_for_proc(err);
    }
    if (syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0 || chdir("/") < 0) {
        error_errno(err, ERROR_UNAVAILABLE, "cannot leave the host's root");
        return remedy_for_namespaces(err);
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

static int make_file(const char *path, int source_fd, const struct field *content)
{
    const int flags = O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC;
    AUTO_CLOSE int fd = open(path, flags, 0644);
    if (fd < 0 && errno == ENOENT && file_make_parents(path) == 0)
        fd = open(path, flags, 0644);
    if (fd < 0)
        return -1;
    if (source_fd >= 0)
        return sendfile(fd, source_fd, NULL, COPY_MAX_BYTES) < 0 ? -1 : 0;
    return file_write_all(fd, content->data, content->size);
}

static int make_embedded_file(const char *path, const char *name)
{
    for (const struct embedded_file *file = embedded_files; file->path; file++)
        if (text_equal(file->path, name))
            return make_file(path, -1, &(struct field){ .data = file->data, .size = file->size });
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

static int apply(const struct field *field, int source_fd, size_t *shares)
{
    const char *path = field->data;
    struct field detail = plan_detail(field);
    if (text_equal(field->name, "bind"))
        return mounts_attach(source_fd, path);
    if (text_equal(field->name, "share"))
        return stage_share(source_fd, path, (*shares)++);
    if (text_equal(field->name, "copy") || text_equal(field->name, "file"))
        return make_file(path, source_fd, &detail);
    if (text_equal(field->name, "embedded"))
        return make_embedded_file(path, detail.data);
    if (text_equal(field->name, "link"))
        return file_make_parents(path) < 0 ? -1 : symlink(detail.data, path);
    if (text_equal(field->name, "hide"))
        return mount(GUEST_EMPTY, path, NULL, MS_BIND, NULL);
    return 0;
}

int root_enter(struct record plan, struct sources *sources, struct error *err)
{
    size_t used = 0, shares = 0;
    umask(022);
    if (leave_host(err) < 0)
        return -1;
    if (make_fixed_folders() < 0)
        return error_errno(err, ERROR_SANDBOX, "cannot make the guest's folders");
    for (struct field field; record_next(&plan, &field);) {
        AUTO_CLOSE int source_fd = plan_has_source(&field) ? fd_take(&sources->fd[used++]) : -1;
        if (apply(&field, source_fd, &shares) < 0)
            return error_errno(err, text_equal(field.name, "share") ? ERROR_OPTION : ERROR_UNAVAILABLE,
                               "cannot make %s in the guest", field.data);
    }
    /* Without MS_BIND this is the file system itself, and so every later copy of the mount too. */
    if (mount(NULL, "/", NULL, MS_REMOUNT | MS_RDONLY | MS_NOSUID | MS_NODEV, NULL) < 0)
        return error_errno(err, ERROR_UNAVAILABLE, "cannot make the guest's root read-only");
    return 0;
}
