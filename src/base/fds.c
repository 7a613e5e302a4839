#include "base/fds.h"

#include "base/cleanup.h"

#include <assert.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>

union rights {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(FDS_MAX * sizeof(int))];
};

void fds_add(struct fds *fds, int fd)
{
    assert(fds->count < FDS_MAX);
    fds->fd[fds->count++] = fd;
}

int fds_valid(const struct fds *fds)
{
    for (size_t i = 0; i < fds->count; i++)
        if (fds->fd[i] < 0)
            return -1;
    return 0;
}

void fds_close(struct fds *fds)
{
    while (fds->count > 0)
        fd_close(&fds->fd[--fds->count]);
}

int fds_send(int socket_fd, const void *data, size_t size, const struct fds *fds)
{
    union rights rights = { .bytes = { 0 } };
    struct iovec part = { .iov_base = (void *)data, .iov_len = size };
    struct msghdr message = { .msg_iov = &part, .msg_iovlen = 1 };
    if (fds && fds->count > 0) {
        size_t bytes = fds->count * sizeof(int);
        rights.header.cmsg_len = CMSG_LEN(bytes);
        rights.header.cmsg_level = SOL_SOCKET;
        rights.header.cmsg_type = SCM_RIGHTS;
        memcpy(rights.bytes + CMSG_LEN(0), fds->fd, bytes);
        message.msg_control = &rights;
        message.msg_controllen = CMSG_SPACE(bytes);
    }
    return TEMP_FAILURE_RETRY(sendmsg(socket_fd, &message, MSG_NOSIGNAL)) < 0 ? -1 : 0;
}

ssize_t fds_receive(int socket_fd, void *data, size_t size, struct fds *fds)
{
    union rights rights;
    struct iovec part = { .iov_base = data, .iov_len = size };
    struct msghdr message = {
        .msg_iov = &part, .msg_iovlen = 1, .msg_control = &rights, .msg_controllen = sizeof rights
    };
    fds->count = 0;
    ssize_t got = TEMP_FAILURE_RETRY(recvmsg(socket_fd, &message, MSG_CMSG_CLOEXEC));
    const struct cmsghdr *header = got < 0 ? NULL : CMSG_FIRSTHDR(&message);
    if (header && header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS) {
        fds->count = (header->cmsg_len - CMSG_LEN(0)) / sizeof(int);
        memcpy(fds->fd, rights.bytes + CMSG_LEN(0), fds->count * sizeof(int));
    }
    return got;
}

static int close_between(int first, int last)
{
    return first > last ? 0 : (int)syscall(SYS_close_range, first, last, 0);
}

int fds_close_from(int first)
{
    return close_between(first, INT_MAX);
}

int fds_arrange(const int *from, const int *to, size_t count)
{
    assert(count > 0 && count <= FDS_MAX);
    /* A source may hold the number that another is to get, so all move out of the way first. */
    int parked[FDS_MAX];
    for (size_t i = 0; i < count; i++)
        if ((parked[i] = fcntl(from[i], F_DUPFD_CLOEXEC, to[count - 1] + 1)) < 0)
            return -1;
    for (size_t i = 0; i < count; i++)
        if (dup2(parked[i], to[i]) < 0 || close_between(i ? to[i - 1] + 1 : 0, to[i] - 1) < 0)
            return -1;
    return fds_close_from(to[count - 1] + 1);
}

int fd_set_nonblocking(int fd)
{
    int flags = fcntl(fd, F_GETFL);
    return flags < 0 ? -1 : fcntl(fd, F_SETFL, flags | O_NONBLOCK);
}
