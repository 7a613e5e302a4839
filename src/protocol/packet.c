#include "protocol/packet.h"

#include "base/clock.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

int packet_send(int socket_fd, const struct packet *packet, const struct fds *fds)
{
    return fds_send(socket_fd, packet,
                    packet->type == PACKET_FAILED ? sizeof *packet : offsetof(struct packet, error), fds);
}

void packet_send_failure(int socket_fd, uint32_t cell, const struct error *err)
{
    struct packet packet = { .type = PACKET_FAILED, .cell = cell, .error = *err };
    packet_send(socket_fd, &packet, NULL);
}

int packet_receive(int socket_fd, struct packet *packet, struct fds *fds)
{
    memset(packet, 0, sizeof *packet);
    ssize_t got = fds_receive(socket_fd, packet, sizeof *packet, fds);
    packet->error.text[sizeof packet->error.text - 1] = '\0';
    return got > 0 ? 1 : (int)got;
}

int packet_watch_children(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    (void)signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    return signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
}

static void report_exits(int socket_fd)
{
    struct packet packet = { .type = PACKET_EXITED };
    struct rusage usage;
    while ((packet.pid = wait4(-1, &packet.wait_status, WNOHANG | __WALL, &usage)) > 0) {
        packet.cpu_us = (uint64_t)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * US_PER_S +
                        (uint64_t)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec);
        packet_send(socket_fd, &packet, NULL);
    }
}

bool packet_await_from(int socket_fd, int reports_fd, int children_fd, struct packet *packet, struct fds *fds)
{
    struct pollfd waits[] = { { socket_fd, POLLIN, 0 }, { children_fd, POLLIN, 0 } };
    struct signalfd_siginfo ignored;
    /* The time-out covers a SIGCHLD that went to a thread which a preloaded library started. */
    int ready = poll(waits, 2, 1000);
    if (ready < 0 && errno != EINTR)
        return false;
    if (ready == 0 || (waits[1].revents && read(children_fd, &ignored, sizeof ignored) > 0))
        report_exits(reports_fd);
    packet->type = PACKET_NONE;
    fds->count = 0;
    return !waits[0].revents || packet_receive(socket_fd, packet, fds) > 0;
}

bool packet_await(int socket_fd, int children_fd, struct packet *packet, struct fds *fds)
{
    return packet_await_from(socket_fd, socket_fd, children_fd, packet, fds);
}
