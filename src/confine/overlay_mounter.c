#include "confine/overlay_mounter.h"

#include "base/cleanup.h"
#include "base/fds.h"
#include "confine/capabilities.h"
#include "confine/folders.h"
#include "confine/overlay.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

/* Root's defaults may include these, and the supervisor could not read such an upper layer. */
#define PLAIN_UPPER_LAYER ",redirect_dir=nofollow,metacopy=off,index=off"
/* The kernel keeps them for its own work on the layers. It checks the guest's access first. */
#define OVERLAY_CAPABILITIES                                                                                 \
    (UINT64_C(1) << CAP_SYS_ADMIN | UINT64_C(1) << CAP_DAC_OVERRIDE | UINT64_C(1) << CAP_FOWNER)

enum request_fd {
    REQUEST_NAMESPACE,
    REQUEST_REPLY,
    REQUEST_FD_COUNT
};

/* Only the guest's user can own a file in a cell's tmpfs. */
static int mount_in(int namespace_fd, size_t index, struct identity guest)
{
    const struct overlay_paths paths = overlay_paths_of(index);
    if (setns(namespace_fd, CLONE_NEWNS) < 0)
        return -1;
    identity_act_as(guest);
    return capabilities_keep(OVERLAY_CAPABILITIES) < 0 ? -1 : overlay_mount_merged(&paths, PLAIN_UPPER_LAYER);
}

/* In a child, which may leave its namespace and its capabilities for good. */
static void answer(const struct fds *fds, size_t index, struct identity guest)
{
    pid_t pid = fork();
    if (pid == 0) {
        int failure = mount_in(fds->fd[REQUEST_NAMESPACE], index, guest) < 0 ? errno : 0;
        _exit(fds_send(fds->fd[REQUEST_REPLY], &failure, sizeof failure, NULL) < 0);
    }
    if (pid > 0)
        TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
}

static _Noreturn void serve(int socket_fd, struct identity guest)
{
    prctl(PR_SET_NAME, "hutch-mounter", 0, 0, 0);
    if (fds_arrange(&socket_fd, (const int[]){ 0 }, 1) < 0)
        _exit(1);
    for (;;) {
        AUTO_FDS struct fds fds = { 0 };
        size_t index;
        if (fds_receive(0, &index, sizeof index, &fds) != sizeof index)
            _exit(0);
        if (fds.count == REQUEST_FD_COUNT && index < FOLDERS_MAX)
            answer(&fds, index, guest);
    }
}

pid_t overlay_mounter_start(struct identity guest, int *socket_fd)
{
    AUTO_FDS struct fds ends = { { -1, -1 }, 2 };
    pid_t pid = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.fd) < 0 ? -1 : fork();
    if (pid == 0)
        serve(ends.fd[1], guest);
    if (pid > 0)
        *socket_fd = fd_take(&ends.fd[0]);
    return pid;
}

int overlay_mounter_ask(int socket_fd, size_t index)
{
    AUTO_FDS struct fds sent = { { open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC), -1 }, REQUEST_FD_COUNT };
    int ends[2], failure;
    if (sent.fd[REQUEST_NAMESPACE] < 0 || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return -1;
    AUTO_CLOSE int reply_fd = ends[0];
    sent.fd[REQUEST_REPLY] = ends[1];
    if (fds_send(socket_fd, &index, sizeof index, &sent) < 0)
        return -1;
    fds_close(&sent);
    errno = read(reply_fd, &failure, sizeof failure) == sizeof failure ? failure : EPIPE;
    return errno ? -1 : 0;
}
