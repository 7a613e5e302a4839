#include "untrusted/call_arguments.h"

#include "base/cleanup.h"

#include <fcntl.h>
#include <stddef.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>

enum {
    NONE = -1
};

/* The position of each argument. The others, such as a mode, come right after the path or descriptor. */
static const struct shape {
    long number;
    int kind, dir_fd, path, flags;
    bool keeps_link;
} shapes[] = {
#ifdef SYS_chmod
    { SYS_chmod, CALL_CHMOD, NONE, 0, NONE },
    { SYS_chown, CALL_CHOWN, NONE, 0, NONE },
    { SYS_lchown, CALL_CHOWN, NONE, 0, NONE, .keeps_link = true },
#endif
    { SYS_fchmod, CALL_CHMOD, 0, NONE, NONE },
    { SYS_fchmodat, CALL_CHMOD, 0, 1, NONE },
    { SYS_fchown, CALL_CHOWN, 0, NONE, NONE },
    { SYS_fchownat, CALL_CHOWN, 0, 1, 4 },
    { SYS_truncate, CALL_TRUNCATE, NONE, 0, NONE },
    { SYS_utimensat, CALL_SET_TIMES, 0, 1, 3 },
};

static int fail(int cause)
{
    errno = cause;
    return -1;
}

static int read_exactly(int memory_fd, uint64_t address, void *out, size_t size)
{
    return pread(memory_fd, out, size, (off_t)address) == (ssize_t)size ? 0 : fail(EFAULT);
}

static int read_path(int memory_fd, uint64_t address, bool may_be_empty, char path[PATH_MAX])
{
    ssize_t size = pread(memory_fd, path, PATH_MAX, (off_t)address);
    if (size <= 0 || !memchr(path, '\0', (size_t)size))
        return fail(size == PATH_MAX ? ENAMETOOLONG : EFAULT);
    return path[0] || may_be_empty ? 0 : fail(ENOENT);
}

static int read_file_call(int memory_fd, const struct shape *shape, const __u64 *given,
                          struct call_arguments *arguments)
{
    const __u64 *rest = given + 1 + (shape->path == NONE ? shape->dir_fd : shape->path);
    uint32_t flags = shape->flags == NONE ? 0 : (uint32_t)given[shape->flags];
    bool sets_times = shape->kind == CALL_SET_TIMES;
    bool has_path = shape->path != NONE && (given[shape->path] || !sets_times);
    *arguments =
        (struct call_arguments){ .kind = (unsigned)shape->kind,
                                 .dir_fd = shape->dir_fd == NONE ? AT_FDCWD : (int)given[shape->dir_fd],
                                 .follows_link = !shape->keeps_link && !(flags & AT_SYMLINK_NOFOLLOW),
                                 .numbers = { rest[0], rest[1] },
                                 .times = { { .tv_nsec = UTIME_NOW }, { .tv_nsec = UTIME_NOW } } };
    if (flags & ~(uint32_t)(AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH))
        return fail(EINVAL);
    if (sets_times && rest[0] &&
        read_exactly(memory_fd, rest[0], arguments->times, sizeof arguments->times) < 0)
        return -1;
    if (!has_path)
        return arguments->dir_fd < 0 ? fail(EBADF) : 0;
    return read_path(memory_fd, given[shape->path], flags & AT_EMPTY_PATH, arguments->path);
}

static int read_address(int memory_fd, const struct seccomp_data *call, struct call_arguments *arguments)
{
    const size_t start = offsetof(struct sockaddr_un, sun_path), size = (uint32_t)call->args[2];
    struct sockaddr_un address = { 0 };
    if (size <= start || size > sizeof address)
        return fail(EINVAL);
    if (read_exactly(memory_fd, call->args[1], &address, size) < 0)
        return -1;
    if (address.sun_family != AF_UNIX)
        return fail(EAFNOSUPPORT);
    bool is_abstract = address.sun_path[0] == '\0';
    *arguments = (struct call_arguments){ .kind = call->nr == SYS_bind ? CALL_BIND : CALL_CONNECT,
                                          .dir_fd = AT_FDCWD,
                                          .follows_link = true,
                                          .is_abstract = is_abstract,
                                          .socket_fd = (int)call->args[0] };
    memcpy(arguments->path, address.sun_path + is_abstract, size - start - is_abstract);
    /* An abstract name becomes a file's. */
    for (size_t i = 0; is_abstract && i < size - start - 1; i++)
        if (arguments->path[i] == '/' || arguments->path[i] == '\0')
            arguments->path[i] = arguments->path[i] ? '\\' : '@';
    return 0;
}

int call_arguments_read(int process_fd, const struct seccomp_data *call, struct call_arguments *arguments)
{
    AUTO_CLOSE int memory_fd = openat(process_fd, "mem", O_RDONLY | O_CLOEXEC);
    if (memory_fd < 0)
        return fail(EPERM);
    if (call->nr == SYS_bind || call->nr == SYS_connect)
        return read_address(memory_fd, call, arguments);
    for (size_t i = 0; i < COUNT_OF(shapes); i++)
        if (shapes[i].number == call->nr)
            return read_file_call(memory_fd, &shapes[i], call->args, arguments);
    return fail(ENOSYS);
}
