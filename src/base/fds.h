/* Sets of descriptors: passing them over sockets, and handing exactly these to a new program. */
#pragma once

#include <stddef.h>
#include <sys/types.h>

#define FDS_MAX 24
#define AUTO_FDS __attribute__((cleanup(fds_close)))

struct fds {
    int fd[FDS_MAX];
    size_t count;
};

/* A negative `fd` is kept, so that one check by fds_valid() covers a series of opens. */
void fds_add(struct fds *fds, int fd);
int fds_valid(const struct fds *fds);
void fds_close(struct fds *fds);

/* One datagram, with descriptors if `fds` is not NULL. */
int fds_send(int socket_fd, const void *data, size_t size, const struct fds *fds);
/* Returns the datagram's size, 0 at the end, or -1. `fds` lacks those for which this process had no room. */
ssize_t fds_receive(int socket_fd, void *data, size_t size, struct fds *fds);

/* Gives `from[i]` the number `to[i]`, open across exec, and closes every other descriptor. `to` ascends. */
int fds_arrange(const int *from, const int *to, size_t count);
int fds_close_from(int first);
int fd_set_nonblocking(int fd);
