#include "container/slot.h"

#include "base/cleanup.h"
#include "base/files.h"
#include "base/process.h"
#include "jail/layout.h"
#include "jail/mounts.h"
#include "jail/plan.h"
#include "jail/slotted.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#define TEMPLATE_DISK_BYTES (UINT64_C(128) << 20)
/* A name that gVisor has cached keeps a dead cell's processes and network in its memory. */
#define SMALL_CACHE "dentry_cache_limit=32"
enum {
    FIRST_USER = 100000,
    USER_COUNT = 1 << 30
};

/*
 * The two controllers that gVisor implements; its memory and cpu ones accept limits and ignore them. They
 * share a hierarchy because Debian 12's release charges a fork to only one of a task's cgroups, picked at
 * random.
 */
#define CONTROLLERS "pids,cpuacct"
#define GROUPS SLOTTED_CELLS "/groups"

/*
 * gVisor sees the caller's files as its root's, and cannot show them as another's. So where some are private,
 * every cell is that user, without its capabilities, as every cell of a container is one user of the host.
 */
static bool shares_user(const struct slot *slot)
{
    return slot->id == 0 || record_text(record_of(slot->slots->plan), "lent") != NULL;
}

static uid_t user_of(const struct slot *slot)
{
    return shares_user(slot) ? 0 : FIRST_USER + slot->id % USER_COUNT;
}

static int make_owned(const struct slot *slot, int dir_fd, const char *name)
{
    return mkdirat(dir_fd, name, 0755) < 0 ? -1 : fchownat(dir_fd, name, user_of(slot), user_of(slot), 0);
}

/* One capped tmpfs holds the writable folders, and the place where the guest's root is mounted. */
static int mount_scratch(struct slot *slot)
{
    char top[64], root[64], writable[64], settings[48];
    slotted_path(top, sizeof top, slot->id, "");
    slotted_path(root, sizeof root, slot->id, SLOT_ROOT);
    slotted_path(writable, sizeof writable, slot->id, SLOT_WRITABLE);
    text_format(settings, sizeof settings, "mode=755,size=%" PRIu64, slot->terms.disk_bytes);
    if (mkdir(top, 0755) < 0 || mount("scratch", top, "tmpfs", MS_NOSUID, settings) < 0 ||
        mkdir(root, 0755) < 0 || mount(SLOTTED_GUEST_ROOT, root, NULL, MS_BIND, NULL) < 0 ||
        make_owned(slot, AT_FDCWD, writable) < 0)
        return -1;
    return (slot->writable_fd = open(writable, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0 ? -1 : 0;
}

/* Each cell has nodes of its own, so that not even their times pass from one to another. */
static int make_devices(const struct slot *slot)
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
    int dir_fd = slot->writable_fd;
    mode_t mask = umask(0);
    int result = mkdirat(dir_fd, "dev", 0755) < 0 ? -1 : mkdirat(dir_fd, "dev/pts", 0755);
    for (size_t i = 0; i < COUNT_OF(devices) && result == 0; i++)
        result = devices[i].link
                     ? symlinkat(devices[i].link, dir_fd, devices[i].path)
                     : mknodat(dir_fd, devices[i].path, S_IFCHR | 0666, makedev(1, devices[i].minor));
    umask(mask);
    return result < 0 ? -1 : make_owned(slot, dir_fd, "dev/shm");
}

/* In the functions from here to furnish(), the root is the slot's, and the working folder is the kernel's. */
static int bind_writable(const struct slot *slot, const char *name, const char *target)
{
    char source[64];
    text_format(source, sizeof source, "." SLOTTED_CELLS "/%u/" SLOT_WRITABLE "/%s", slot->id, name);
    return mount(source, target, NULL, MS_BIND, NULL);
}

static int bind_folders(const struct slot *slot)
{
    static const char *const folders[] = GUEST_SCRATCH_FOLDERS;
    if (make_devices(slot) < 0 || bind_writable(slot, "dev", "/dev") < 0)
        return -1;
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        const char *name = strrchr(folders[i], '/') + 1;
        if (!path_within(folders[i], "/dev") &&
            (make_owned(slot, slot->writable_fd, name) < 0 || bind_writable(slot, name, folders[i]) < 0))
            return -1;
    }
    /* The kernel has one set of terminals, and only their owners keep one cell from another's. */
    return shares_user(slot) ? 0 : mount("./dev/pts", "/dev/pts", NULL, MS_BIND, NULL);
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
            text_format(source, sizeof source, "." SLOTTED_SHARES "/%zu", shares++);
        else if (text_equal(field.name, "carry"))
            text_format(source, sizeof source, "." SLOTTED_GUEST_ROOT "%s", field.data);
        else
            continue;
        if (bind_source(source, field.data) < 0)
            return error_errno(err, ERROR_UNAVAILABLE, "cannot show %s in the guest", field.data);
    }
    return 0;
}

/* From inside, so that a link on the way to a mount point leads where it does for the guest. */
static int furnish(const struct slot *slot, struct error *err)
{
    char root[64];
    slotted_path(root, sizeof root, slot->id, SLOT_ROOT);
    if (fchdir(slot->slots->root_fd) < 0 || chroot(root) < 0)
        return error_errno(err, ERROR_UNAVAILABLE, "cannot enter a cell's root");
    int result = bind_folders(slot) < 0 ? error_errno(err, ERROR_UNAVAILABLE, "cannot mount a cell's folders")
                                        : bind_covered(record_of(slot->slots->plan), err);
    if (chroot(".") < 0)
        abort(); /* every later path would be a guest's to redirect */
    return result;
}

static void group_path(const struct slot *slot, const char *file, char path[64])
{
    text_format(path, 64, GROUPS "/%u/%s", slot->id, file);
}

static int open_in_group(const struct slot *slot, const char *file, int flags)
{
    char path[64];
    group_path(slot, file, path);
    return open(path, flags | O_CLOEXEC);
}

static int limit_tasks(const struct slot *slot, uint32_t count)
{
    char path[64], text[16];
    group_path(slot, "pids.max", path);
    text_format(text, sizeof text, "%u", count);
    return file_write_at(AT_FDCWD, path, text);
}

static int make_group(struct slot *slot)
{
    char path[64];
    group_path(slot, "", path);
    if (mkdir(path, 0755) < 0)
        return -1;
    if ((slot->gauge_fd[SLOT_CPU_TIME] = open_in_group(slot, "cpuacct.usage", O_RDONLY)) < 0 ||
        (slot->gauge_fd[SLOT_TASKS] = open_in_group(slot, "pids.current", O_RDONLY)) < 0 ||
        (slot->gauge_fd[SLOT_THREADS] = open_in_group(slot, "tasks", O_RDONLY)) < 0 ||
        (slot->gauge_fd[SLOT_MEMBERS] = open_in_group(slot, "cgroup.procs", O_RDONLY)) < 0)
        return -1;
    return limit_tasks(slot, slot->terms.processes);
}

static int build(struct slot *slot, struct error *err)
{
    if (mount_scratch(slot) < 0)
        return error_errno(err, ERROR_UNAVAILABLE, "cannot mount a cell's scratch space in gVisor");
    if (slot->id != 0 && make_group(slot) < 0)
        return error_errno(err, ERROR_UNAVAILABLE, "cannot make a cell's cgroups in gVisor");
    return furnish(slot, err);
}

struct slot *slot_new(struct slots *slots, uint32_t id, const struct cell_terms *terms, struct error *err)
{
    struct slot *slot = malloc(sizeof *slot);
    if (!slot) {
        error_no_memory(err);
        return NULL;
    }
    *slot = (struct slot){
        .slots = slots, .id = id, .terms = *terms, .writable_fd = -1, .gauge_fd = { -1, -1, -1, -1 }
    };
    if (id != 0 && LIST_EMPTY(&slots->cells))
        slots_note_idle(slots);
    if (id != 0)
        LIST_INSERT_HEAD(&slots->cells, slot, entry);
    if (build(slot, err) == 0)
        return slot;
    slot_free(slot);
    return NULL;
}

int slot_open_handles(const struct slot *slot, struct fds *fds)
{
    char workspace[64];
    int lifeline[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, lifeline) < 0)
        return -1;
    fds_add(fds, lifeline[1]);
    while (fds->count < BUILT_INIT) /* FORK_KERNEL_ROOT, and the places that are not used */
        fds_add(fds, fcntl(slot->slots->root_fd, F_DUPFD_CLOEXEC, 0));
    fds_add(fds, lifeline[0]);
    fds_add(fds, open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    slotted_path(workspace, sizeof workspace, slot->id, SLOT_ROOT GUEST_WORKSPACE);
    fds_add(fds, open(workspace, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    return fds_valid(fds) < 0 ? -1 : fd_set_nonblocking(lifeline[0]);
}

int slot_make_pipe(const struct slot *slot, int ends[2])
{
    struct identity own = identity_act_as((struct identity){ user_of(slot), user_of(slot) });
    int result = pipe2(ends, O_CLOEXEC);
    identity_act_as(own);
    return result;
}

int slot_open_group(const struct slot *slot, struct fds *fds)
{
    fds_add(fds, open_in_group(slot, "cgroup.procs", O_WRONLY));
    return fds_valid(fds);
}

void slot_kill(const struct slot *slot, int lifeline_fd)
{
    /* With no more forks, the init's sweep cannot be outrun. */
    limit_tasks(slot, 0);
    slot_signal(slot, SIGKILL, false);
    shutdown(lifeline_fd, SHUT_WR);
}

void slot_free(struct slot *slot)
{
    char path[64];
    if (!slot)
        return;
    if (slot->id != 0)
        LIST_REMOVE(slot, entry);
    fd_close(&slot->writable_fd);
    for (size_t i = 0; i < SLOT_GAUGE_COUNT; i++)
        fd_close(&slot->gauge_fd[i]);
    group_path(slot, "", path);
    rmdir(path);
    slotted_path(path, sizeof path, slot->id, "");
    umount2(path, MNT_DETACH);
    rmdir(path);
    if (slot->measured_us)
        slots_note_leftovers(slot->slots);
    free(slot);
}

static int prepare_kernel(struct error *err)
{
    if (mkdir(GROUPS, 0755) < 0 || mount("cgroup", GROUPS, "cgroup", 0, CONTROLLERS "," SMALL_CACHE) < 0)
        return error_errno(err, ERROR_UNAVAILABLE, "cannot mount gVisor's pids and cpuacct cgroups");
    if (mount("proc", "/proc", "proc", 0, SMALL_CACHE) < 0)
        return error_errno(err, ERROR_UNAVAILABLE, "cannot mount gVisor's /proc");
    if (chmod("/dev/pts", 0711) < 0)
        return error_errno(err, ERROR_UNAVAILABLE, "cannot keep cells from listing each other's terminals");
    return 0;
}

struct slots *slots_new(const struct buffer *plan, struct error *err)
{
    const struct cell_terms terms = { .disk_bytes = TEMPLATE_DISK_BYTES };
    struct slots *slots = malloc(sizeof *slots);
    if (!slots) {
        error_no_memory(err);
        return NULL;
    }
    *slots = (struct slots){ .plan = plan,
                             .cores = process_cores(),
                             .root_fd = open("/", O_RDONLY | O_DIRECTORY | O_CLOEXEC) };
    if (slots->root_fd < 0)
        error_errno(err, ERROR_SANDBOX, "cannot open gVisor's root");
    else if (prepare_kernel(err) == 0 && (slots->template = slot_new(slots, 0, &terms, err)))
        return slots;
    slots_free(slots);
    return NULL;
}

void slots_free(struct slots *slots)
{
    if (!slots)
        return;
    slot_free(slots->template);
    fd_close(&slots->root_fd);
    free(slots);
}
