/* Opens the saved descriptors in a new cell, at their old numbers. */
#include "base/files.h"
#include "native/checkpoint/checkpoint.h"
#include "protocol/layout.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/socket.h>

struct opening {
    struct restoring *restoring;
    int output_fd[3]; /* the cell's stdout and stderr, at 1 and 2 */
};

static bool is_wanted(const struct restoring *restoring, int fd)
{
    FOR_EACH_ENTRY (entry, &restoring->descriptors)
        if (entry->fd == fd)
            return true;
    return false;
}

/* Moves a descriptor to a number that no entry needs. */
static int set_aside(const struct restoring *restoring, int *fd)
{
    int moved = GUEST_CONTROL_FD;
    while ((moved = fcntl(*fd, F_DUPFD_CLOEXEC, moved + 1)) >= 0 && is_wanted(restoring, moved))
        close(moved);
    fd_close(fd);
    return *fd = moved;
}

static int place(int fd, int number)
{
    if (fd < 0 || fd == number)
        return fd < 0 ? -1 : 0;
    AUTO_CLOSE int owned_fd = fd;
    return dup2(owned_fd, number) < 0 ? -1 : 0;
}

/* O_NONBLOCK keeps the opening of a pipe from waiting for its other end. */
static int reopen(const char *path, const struct entry *entry)
{
    return place(open(path, (entry->flags & (O_ACCMODE | O_PATH | O_SYNC)) | O_NONBLOCK), entry->fd);
}

static int write_blob(const struct restoring *restoring, const struct blob *blob, int fd)
{
    char bytes[16384];
    for (uint64_t done = 0, step; done < blob->size; done += step) {
        step = MIN(blob->size - done, sizeof bytes);
        if (pread(restoring->part_fd[blob->part], bytes, step, (off_t)(blob->offset + done)) !=
                (ssize_t)step ||
            file_write_all(fd, bytes, step) < 0)
            return -1;
    }
    return 0;
}

static int make_nameless(const struct restoring *restoring, const struct entry *entry)
{
    int fd = entry->other ? (int)syscall(SYS_memfd_create, "restored", 0)
                          : open("/dev/shm", O_RDWR | O_TMPFILE, S_IRUSR | S_IWUSR);
    return place(fd, entry->fd) < 0 ? -1 : files_restore_content(restoring, entry->fd, entry);
}

/* The entry for its other end, if that was open, opens it through this one's link. */
static int make_pipe(const struct restoring *restoring, const struct entry *entry)
{
    int ends[2];
    if (pipe2(ends, O_NONBLOCK) < 0)
        return -1;
    AUTO_CLOSE int read_fd = set_aside(restoring, &ends[0]), write_fd = set_aside(restoring, &ends[1]);
    fcntl(write_fd, F_SETPIPE_SZ, (int)entry->number);
    return write_blob(restoring, &entry->blob, write_fd) < 0 ? -1 : reopen(file_link_to(read_fd).path, entry);
}

static int make_sockets(const struct restoring *restoring, const struct entry *entry)
{
    int ends[2];
    if (socketpair(AF_UNIX, (int)entry->number | SOCK_NONBLOCK, 0, ends) < 0)
        return -1;
    AUTO_CLOSE int peer_fd = set_aside(restoring, &ends[1]);
    if (place(ends[0], entry->fd) < 0 || write_blob(restoring, &entry->blob, peer_fd) < 0)
        return -1;
    return entry->other < 0 ? 0 : place(fd_take(&peer_fd), entry->other);
}

static int make_eventfd(const struct entry *entry)
{
    if (place(eventfd(0, entry->other ? EFD_SEMAPHORE : 0), entry->fd) < 0)
        return -1;
    return file_write_all(entry->fd, &entry->number, sizeof entry->number);
}

static int enter_folder(const char *path)
{
    char removed[] = "/dev/shm/removed-XXXXXX";
    if (path[0])
        return chdir(path);
    return !mkdtemp(removed) || chdir(removed) < 0 ? -1 : rmdir(removed);
}

static int make(const struct opening *opening, const struct entry *entry)
{
    const struct restoring *restoring = opening->restoring;
    switch (entry->kind) {
    case ENTRY_WORKING_FOLDER:
        return enter_folder(entry->text);
    case ENTRY_OUTPUT:
        return dup2(opening->output_fd[entry->other], entry->fd) < 0 ? -1 : 0;
    case ENTRY_DUPLICATE:
        return dup2(entry->other, entry->fd) < 0 ? -1 : 0;
    case ENTRY_OPEN:
        if (reopen(entry->text, entry) < 0)
            return -1;
        return entry->number > 0 && lseek(entry->fd, (off_t)entry->number, SEEK_SET) < 0 ? -1 : 0;
    case ENTRY_NAMELESS:
        return make_nameless(restoring, entry);
    case ENTRY_PIPE:
        return make_pipe(restoring, entry);
    case ENTRY_SOCKETS:
        return make_sockets(restoring, entry);
    case ENTRY_UNREAD:
        return write_blob(restoring, &entry->blob, entry->other);
    case ENTRY_EVENTFD:
        return make_eventfd(entry);
    case ENTRY_EPOLL:
        return place(epoll_create1(0), entry->fd);
    default:
        return 0;
    }
}

/* These wait until every descriptor is there. A watched one may have been closed since it was added. */
static void finish(const struct entry *entry)
{
    struct epoll_event event = { (uint32_t)entry->flags, { .u64 = entry->number } };
    if (entry->kind == ENTRY_WATCH) {
        epoll_ctl(entry->fd, EPOLL_CTL_ADD, entry->other, &event);
    } else if (entry->kind >= ENTRY_OUTPUT && entry->kind < ENTRY_WATCH && entry->kind != ENTRY_NAMELESS) {
        fcntl(entry->fd, F_SETFL, entry->flags);
        fcntl(entry->fd, F_SETFD, entry->flags & O_CLOEXEC ? FD_CLOEXEC : 0);
    }
}

/* Leaves open only the control socket, the parts and the two outputs, at numbers that no entry needs. */
static int make_room(struct opening *opening)
{
    struct restoring *restoring = opening->restoring;
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) < 0 ||
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max }) < 0)
        return -1;
    for (size_t i = 0; i < CHECKPOINT_PARTS_MAX; i++)
        if (restoring->part_fd[i] >= 0 && set_aside(restoring, &restoring->part_fd[i]) < 0)
            return -1;
    if (set_aside(restoring, &opening->output_fd[STDOUT_FILENO]) < 0 ||
        set_aside(restoring, &opening->output_fd[STDERR_FILENO]) < 0)
        return -1;
    return (int)syscall(SYS_close_range, 0, GUEST_CONTROL_FD - 1, 0);
}

int descriptors_restore(struct restoring *restoring)
{
    struct opening opening = { restoring, { -1, STDOUT_FILENO, STDERR_FILENO } };
    if (make_room(&opening) < 0)
        return error_errno(&restoring->err, ERROR_OPTION, "cannot make room for the open files");
    FOR_EACH_ENTRY (entry, &restoring->descriptors)
        if (make(&opening, entry) < 0)
            return error_errno(&restoring->err, ERROR_OPTION, "cannot open %.300s",
                               entry->text[0] ? entry->text : "a descriptor");
    FOR_EACH_ENTRY (entry, &restoring->descriptors)
        finish(entry);
    close(opening.output_fd[STDOUT_FILENO]);
    close(opening.output_fd[STDERR_FILENO]);
    return 0;
}

void descriptors_lock(const struct entries *descriptors)
{
    FOR_EACH_ENTRY (entry, descriptors) {
        const struct flock range = { (short)entry->flags, SEEK_SET, (off_t)entry->blob.offset,
                                     (off_t)entry->blob.size, 0 };
        if (entry->kind == ENTRY_LOCK && entry->other)
            fcntl(entry->fd, entry->other, &range);
        else if (entry->kind == ENTRY_LOCK)
            flock(entry->fd, (entry->flags == F_WRLCK ? LOCK_EX : LOCK_SH) | LOCK_NB);
    }
}
