/* Pipes and pairs of sockets whose ends are all in this process, such as those that wake an event loop. */
#include "base/files.h"
#include "native/checkpoint/checkpoint.h"
#include "protocol/layout.h"

#include <netinet/in.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

static int unread_bytes(int fd)
{
    int count;
    return ioctl(fd, FIONREAD, &count) < 0 ? 0 : count;
}

/* A pipe cannot be peeked at, so its bytes are read and written back. With another process at one of its
 * ends that would reorder them, and so they are then left out. */
int channel_save_pipe(struct work *work, struct entry *entry)
{
    entry->kind = ENTRY_PIPE;
    entry->number = (uint64_t)fcntl(entry->fd, F_GETPIPE_SZ);
    if (unread_bytes(entry->fd) == 0 || work->has_other_processes)
        return 0;
    AUTO_CLOSE int fd = file_reopen(entry->fd, O_RDWR | O_NONBLOCK);
    ssize_t size = fd < 0 ? -1 : read(fd, work->scratch[0], SCRATCH_BYTES);
    if (size < 0 || file_write_all(fd, work->scratch[0], (size_t)size) < 0)
        return -1;
    entry->blob = store_blob(work, work->scratch[0], (size_t)size);
    return 0;
}

static int option(int fd, int name)
{
    int value;
    return getsockopt(fd, SOL_SOCKET, name, &value, &(socklen_t){ sizeof value }) < 0 ? -1 : value;
}

bool channel_is_of_a_pair(int fd)
{
    struct sockaddr_storage address;
    socklen_t own_size = sizeof address, peer_size = sizeof address;
    return option(fd, SO_DOMAIN) == AF_UNIX && getsockname(fd, (struct sockaddr *)&address, &own_size) == 0 &&
           getpeername(fd, (struct sockaddr *)&address, &peer_size) == 0 &&
           MAX(own_size, peer_size) == sizeof(sa_family_t);
}

/* Nothing says which socket is whose peer. So this sends a byte, sees whether it arrives at `other`, and
 * then takes it out again. */
static int find_by_probe(struct work *work, int fd)
{
    int *before = (int *)work->scratch[1], peer = -1;
    const int last = (int)MIN(sysconf(_SC_OPEN_MAX), (long)(SCRATCH_BYTES / sizeof *before));
    AUTO_CLOSE int dir_fd = open("/proc/self/fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    for (int pass = 0; pass < 2; pass++) {
        struct listing listing = { dir_fd };
        if (lseek(dir_fd, 0, SEEK_SET) < 0 ||
            (pass == 1 && send(fd, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL) != 1))
            return -1;
        for (const char *name; peer < 0 && (name = listing_next(&listing));) {
            int other = (int)strtol(name, NULL, 10);
            if (other >= last || !channel_is_of_a_pair(other))
                continue;
            peer = pass == 1 && other != GUEST_CONTROL_FD && unread_bytes(other) > before[other] ? other : -1;
            before[other] = unread_bytes(other);
        }
    }
    ssize_t size = peer < 0 ? -1 : recv(peer, work->scratch[0], SCRATCH_BYTES, MSG_DONTWAIT);
    return size == 1 || (size > 1 && send(fd, work->scratch[0], (size_t)size - 1, MSG_DONTWAIT) == size - 1)
               ? peer
               : -1;
}

/* A byte must not reach another process, or join a queue of datagrams. The two sockets of a pair nearly
 * always have adjacent inodes. */
static int find_by_inode(int fd)
{
    struct stat own, file;
    AUTO_CLOSE int dir_fd = open("/proc/self/fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct listing listing = { dir_fd };
    if (fd_status(fd, &own) < 0)
        return -1;
    for (const char *name; (name = listing_next(&listing));) {
        int other = (int)strtol(name, NULL, 10);
        if (other > fd && channel_is_of_a_pair(other) && fd_status(other, &file) == 0 &&
            file.st_ino == own.st_ino + 1)
            return other;
    }
    return -1;
}

static int peer_if_saved(const struct work *work, int fd)
{
    FOR_EACH_ENTRY (entry, &work->descriptors)
        if (entry->kind == ENTRY_SOCKETS && entry->other == fd)
            return entry->fd;
    return -1;
}

int channel_save_socket(struct work *work, struct entry *entry)
{
    struct pollfd state = { entry->fd, POLLRDHUP, 0 };
    const int type = option(entry->fd, SO_TYPE);
    if (!channel_is_of_a_pair(entry->fd) || poll(&state, 1, 0) < 0 || state.revents == POLLRDHUP ||
        (type != SOCK_STREAM && unread_bytes(entry->fd) > 0))
        return -1;
    entry->number = (uint64_t)type;
    entry->other = peer_if_saved(work, entry->fd);
    entry->kind = entry->other >= 0 ? ENTRY_UNREAD : ENTRY_SOCKETS;
    if (entry->kind == ENTRY_SOCKETS && !(state.revents & POLLHUP)) {
        entry->other = work->has_other_processes || type != SOCK_STREAM ? find_by_inode(entry->fd)
                                                                        : find_by_probe(work, entry->fd);
        if (entry->other < entry->fd)
            return -1;
    }
    ssize_t size = recv(entry->fd, work->scratch[0], SCRATCH_BYTES, MSG_PEEK | MSG_DONTWAIT);
    entry->blob = store_blob(work, work->scratch[0], (size_t)MAX(size, 0));
    return 0;
}

void channel_describe_socket(int fd, char *text, size_t size)
{
    struct sockaddr_in6 own = { 0 }, peer = { 0 }; /* the port is in the same place as for IPv4 */
    bool is_connected = getpeername(fd, (struct sockaddr *)&peer, &(socklen_t){ sizeof peer }) == 0;
    const char *protocol = option(fd, SO_TYPE) == SOCK_STREAM ? "TCP" : "UDP";
    getsockname(fd, (struct sockaddr *)&own, &(socklen_t){ sizeof own });
    if (own.sin6_family == AF_UNIX)
        text_format(text, size, "a Unix socket%s", is_connected ? "'s connection" : "");
    else if (is_connected)
        text_format(text, size, "a %s connection from port %u to port %u", protocol, ntohs(own.sin6_port),
                    ntohs(peer.sin6_port));
    else
        text_format(text, size, "a %s socket %s port %u", protocol,
                    option(fd, SO_ACCEPTCONN) == 1 ? "that listens on" : "on", ntohs(own.sin6_port));
}
