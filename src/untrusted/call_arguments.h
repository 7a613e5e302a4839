/*
 * The arguments of a system call that the broker makes for a guest. They are copied out of the guest's memory
 * once, so it gains nothing by changing them afterwards.
 */
#pragma once

#include <limits.h>
#include <linux/seccomp.h>
#include <stdbool.h>
#include <stdint.h>
#include <time.h>

struct call_arguments {
    enum {
        CALL_CHMOD,
        CALL_CHOWN,
        CALL_TRUNCATE,
        CALL_SET_TIMES,
        CALL_BIND,
        CALL_CONNECT,
    } kind;
    int dir_fd;          /* the guest's descriptor that `path` starts from, or AT_FDCWD */
    char path[PATH_MAX]; /* empty for `dir_fd` itself */
    bool follows_link;
    bool is_abstract; /* then `path` is a socket's name, and has no "/" */
    int socket_fd;
    uint64_t numbers[2]; /* the mode, the user and group, or the length */
    struct timespec times[2];
};

/* `process_fd` is the caller's folder in /proc. After a failure, errno is what the call should fail with. */
int call_arguments_read(int process_fd, const struct seccomp_data *call, struct call_arguments *arguments);
