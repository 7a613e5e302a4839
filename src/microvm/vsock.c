/*
 * In the monitor's init: joins the guest's vsock connection to the supervisor's stream. Firecracker cannot be
 * handed a socket. When the guest connects to a port, it connects to a Unix socket named after that port.
 */
#include "base/cleanup.h"
#include "base/files.h"
#include "base/process.h"
#include "microvm/microvm.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

int vsock_listen(const char *device_path)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    /* The jailer changes the monitor's user. No other process can see the folder. */
    if (fd < 0 ||
        text_format(address.sun_path, sizeof address.sun_path, "%s_%d", device_path, MICROVM_VSOCK_PORT) <
            0 ||
        bind(fd, (struct sockaddr *)&address, sizeof address) < 0 || chmod(address.sun_path, 0666) < 0 ||
        listen(fd, 1) < 0)
        return -1;
    return fd_take(&fd);
}

static int accept_unless_ended(int listener_fd, pid_t monitor)
{
    AUTO_CLOSE int pidfd = process_open(monitor);
    struct pollfd waits[] = { { listener_fd, POLLIN, 0 }, { pidfd, POLLIN, 0 } };
    if (pidfd < 0 || TEMP_FAILURE_RETRY(poll(waits, COUNT_OF(waits), -1)) < 0 || !waits[0].revents)
        return -1;
    return accept4(listener_fd, NULL, NULL, SOCK_CLOEXEC);
}

static void copy(int from_fd, int to_fd)
{
    char chunk[64 * 1024];
    ssize_t got;
    while ((got = TEMP_FAILURE_RETRY(read(from_fd, chunk, sizeof chunk))) > 0 &&
           file_write_all(to_fd, chunk, (size_t)got) == 0)
        continue;
}

/* One process for each direction, so that a full socket holds back only its own sender. */
int vsock_forward(int listener_fd, pid_t monitor, int stream_fd)
{
    int guest_fd = accept_unless_ended(listener_fd, monitor);
    close(listener_fd); /* only the first connection is taken, which the guest's init makes */
    if (guest_fd < 0)
        return -1;
    pid_t sender = fork();
    if (sender < 0 || seccomp_install(FILTER_VSOCK) < 0) {
        shutdown(guest_fd, SHUT_RDWR);
        return -1;
    }
    if (sender == 0)
        copy(stream_fd, guest_fd);
    else
        copy(guest_fd, stream_fd);
    return shutdown(guest_fd, SHUT_RDWR);
}
