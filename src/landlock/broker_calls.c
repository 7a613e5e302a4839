/*
 * The calls that Landlock does not govern: changing a file's mode, owner, times or length, and binding or
 * connecting a socket. The broker opens what the guest named, checks that it lies in the guest's own folder,
 * and then acts on that descriptor. Landlock keeps a guest from moving or linking any other file into its
 * folder.
 */
#include "base/cleanup.h"
#include "base/files.h"
#include "base/process.h"
#include "confine/seccomp.h"
#include "landlock/broker.h"
#include "landlock/folders.h"
#include "landlock/layout.h"
#include "untrusted/call_arguments.h"
#include "untrusted/processes.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>

struct caller {
    const struct broker *broker;
    uint64_t tag;
    pid_t pid;
    int process_fd;
};

static int open_descriptor(const struct caller *caller, int fd)
{
    char name[24] = "cwd";
    if (fd != AT_FDCWD)
        text_format(name, sizeof name, "fd/%d", fd);
    int opened = openat(caller->process_fd, name, O_PATH | O_CLOEXEC);
    if (opened < 0)
        errno = EBADF;
    return opened;
}

/* We may follow every guest's links in /proc, and the error alone would tell this one which files another
 * has. */
static int open_path(int dir_fd, const char *path, bool follows_link)
{
    const struct open_how how = { O_PATH | O_CLOEXEC | (follows_link ? 0U : O_NOFOLLOW),
                                  .resolve = RESOLVE_NO_MAGICLINKS };
    return (int)syscall(SYS_openat2, dir_fd, path, &how, sizeof how);
}

/* As the guest would open it, with O_PATH. The C library names a descriptor through /proc/self. */
static int open_named(const struct caller *caller, int dir_fd, const char *path, bool follows_link)
{
    static const char descriptors[] = "/proc/self/fd/";
    if (text_starts(path, descriptors)) {
        char *rest;
        dir_fd = (int)strtol(path + strlen(descriptors), &rest, 10);
        path = rest + strspn(rest, "/");
    }
    if (path[0] == '/')
        return open_path(AT_FDCWD, path, follows_link);
    AUTO_CLOSE int start_fd = open_descriptor(caller, dir_fd);
    return start_fd < 0 || !path[0] ? fd_take(&start_fd) : open_path(start_fd, path, follows_link);
}

/* Takes `fd`, and returns it only if it is beneath the cell's folder. */
static int only_if_own(const struct caller *caller, int fd, int refusal)
{
    AUTO_CLOSE int owned_fd = fd;
    char folder[PATH_MAX], path[PATH_MAX];
    if (fd < 0)
        return -1;
    if (text_format(folder, sizeof folder, "%s/" TAG_FORMAT "/", caller->broker->top, caller->tag) == 0 &&
        file_path_of(fd, path) == 0 && text_starts(path, folder))
        return fd_take(&owned_fd);
    errno = refusal;
    return -1;
}

static int truncate_for(const struct caller *caller, int fd, uint64_t length)
{
    struct rlimit size;
    AUTO_CLOSE int writable_fd = file_reopen(fd, O_WRONLY | O_NONBLOCK);
    if (writable_fd < 0 || prlimit(caller->pid, RLIMIT_FSIZE, NULL, &size) < 0)
        return -1;
    errno = (off_t)length < 0 ? EINVAL : EFBIG;
    return length > size.rlim_cur ? -1 : ftruncate(writable_fd, (off_t)length);
}

static int change_file(const struct caller *caller, const struct call_arguments *call)
{
    AUTO_CLOSE int fd =
        only_if_own(caller, open_named(caller, call->dir_fd, call->path, call->follows_link), EPERM);
    if (fd < 0)
        return -1;
    if (call->kind == CALL_CHMOD)
        return file_change_mode(fd, (mode_t)call->numbers[0]);
    if (call->kind == CALL_CHOWN)
        return fchownat(fd, "", (uid_t)call->numbers[0], (gid_t)call->numbers[1], AT_EMPTY_PATH);
    if (call->kind == CALL_SET_TIMES)
        return utimensat(fd, "", call->times, AT_EMPTY_PATH);
    return truncate_for(caller, fd, call->numbers[0]);
}

/* Returns a new socket, bound or connected to `path`. It never waits for a listener. */
static int socket_at(const char *path, int type, bool connects)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    AUTO_CLOSE int fd = socket(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || text_format(address.sun_path, sizeof address.sun_path, "%s", path) < 0)
        return -1;
    const struct sockaddr *general = (const struct sockaddr *)&address;
    return (connects ? connect(fd, general, sizeof address) : bind(fd, general, sizeof address)) < 0
               ? -1
               : fd_take(&fd);
}

static int bind_in(int folder_fd, const char *name)
{
    if (!name[0]) {
        errno = EINVAL;
        return -1;
    }
    return fchdir(folder_fd) < 0 ? -1 : socket_at(name, SOCK_STREAM, false);
}

/* A datagram socket cannot connect to a stream, and the error says whether one is still there. */
static bool is_abandoned(int folder_fd, const char *name)
{
    AUTO_CLOSE int file_fd = openat(folder_fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    AUTO_CLOSE int fd = socket_at(file_link_to(file_fd).path, SOCK_DGRAM, true);
    return fd < 0 && errno == ECONNREFUSED;
}

/* An abstract name is free again once its socket is closed, but a file stays. */
int broker_bind_abstract(int folder_fd, const char *name)
{
    char file[NAME_MAX];
    if (text_format(file, sizeof file, ABSTRACT_PREFIX "%s", name) < 0)
        return -1;
    if (is_abandoned(folder_fd, file))
        unlinkat(folder_fd, file, 0);
    return bind_in(folder_fd, file);
}

static int bind_for(const struct caller *caller, int cell_fd, struct call_arguments *call)
{
    if (call->is_abstract)
        return broker_bind_abstract(cell_fd, call->path);
    char *slash = strrchr(call->path, '/');
    if (slash)
        *slash = '\0';
    const char *parent = !slash ? "" : call->path[0] ? call->path : "/";
    AUTO_CLOSE int parent_fd = only_if_own(caller, open_named(caller, AT_FDCWD, parent, true), EACCES);
    return parent_fd < 0 ? -1 : bind_in(parent_fd, slash ? slash + 1 : call->path);
}

static int connect_for(const struct caller *caller, int cell_fd, const struct call_arguments *call)
{
    char file[NAME_MAX];
    if (text_format(file, sizeof file, ABSTRACT_PREFIX "%s", call->path) < 0)
        return -1;
    AUTO_CLOSE int fd = only_if_own(caller,
                                    call->is_abstract ? open_path(cell_fd, file, false)
                                                      : open_named(caller, AT_FDCWD, call->path, true),
                                    EACCES);
    if (fd < 0 && call->is_abstract)
        errno = ECONNREFUSED;
    return fd < 0 ? -1 : socket_at(file_link_to(fd).path, SOCK_STREAM, true);
}

/* The flags of the guest's socket, as open() takes them. */
static int read_socket_flags(const struct caller *caller, int socket_fd)
{
    char name[24], text[256];
    struct stat file;
    AUTO_CLOSE int fd = open_descriptor(caller, socket_fd);
    text_format(name, sizeof name, "fdinfo/%d", socket_fd);
    if (fd < 0 || fstat(fd, &file) < 0 || file_read_at(caller->process_fd, name, text, sizeof text) < 0)
        return -1;
    const char *flags = strstr(text, "\nflags:");
    errno = ENOTSOCK;
    return flags && S_ISSOCK(file.st_mode) ? (int)strtoul(flags + strlen("\nflags:"), NULL, 8) : -1;
}

/* A container's own filter keeps us from taking the guest's socket, so a new one takes its place. */
static int replace_socket(const struct caller *caller, struct call_arguments *call, int listener_fd,
                          uint64_t id)
{
    AUTO_CLOSE int cell_fd = folders_open_cell(caller->broker->top_fd, caller->tag);
    int flags = cell_fd < 0 ? -1 : read_socket_flags(caller, call->socket_fd);
    if (flags < 0)
        return -1;
    AUTO_CLOSE int fd =
        call->kind == CALL_BIND ? bind_for(caller, cell_fd, call) : connect_for(caller, cell_fd, call);
    const struct seccomp_notif_addfd addition = { .id = id,
                                                  .flags = SECCOMP_ADDFD_FLAG_SETFD,
                                                  .srcfd = (uint32_t)fd,
                                                  .newfd = (uint32_t)call->socket_fd,
                                                  .newfd_flags = (uint32_t)flags & O_CLOEXEC };
    return fd < 0 || fcntl(fd, F_SETFL, flags & O_NONBLOCK) < 0
               ? -1
               : ioctl(listener_fd, SECCOMP_IOCTL_NOTIF_ADDFD, &addition);
}

void broker_answer(const struct broker *broker, int listener_fd, const struct forwarded_call *forwarded)
{
    const struct seccomp_notif *notice = &forwarded->call;
    const struct process_set cell = { .proc_fd = broker->proc_fd, .tag = forwarded->tag };
    AUTO_CLOSE int process_fd = processes_open(&cell, (pid_t)notice->pid);
    const struct caller caller = { broker, forwarded->tag, (pid_t)notice->pid, process_fd };
    struct call_arguments call;
    if (!seccomp_is_waiting(listener_fd, notice))
        return;
    int result = call_arguments_read(process_fd, &notice->data, &call);
    if (result < 0 || (call.kind != CALL_BIND && call.kind != CALL_CONNECT)) {
        seccomp_answer(listener_fd, notice, result < 0 || change_file(&caller, &call) < 0 ? errno : 0);
        return;
    }
    /* Handing over a socket waits until the guest runs, which the guest can put off. So a child does it. */
    pid_t child = process_clone(0);
    if (child <= 0)
        seccomp_answer(listener_fd, notice,
                       child < 0 || replace_socket(&caller, &call, listener_fd, notice->id) < 0 ? errno : 0);
    if (child == 0)
        _exit(0);
}
