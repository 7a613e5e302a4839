#include "jail/note.h"

#include "base/clock.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

int note_send(int socket_fd, const struct note *note, const struct fds *fds)
{
    return fds_send(socket_fd, note, note->type == NOTE_FAILED ? sizeof *note : offsetof(struct note, error),
                    fds);
}

void note_send_failure(int socket_fd, uint32_t cell, const struct error *err)
{
    struct note note = { .type = NOTE_FAILED, .cell = cell, .error = *err };
    note_send(socket_fd, &note, NULL);
}

int note_receive(int socket_fd, struct note *note, struct fds *fds)
{
    memset(note, 0, sizeof *note);
    ssize_t got = fds_receive(socket_fd, note, sizeof *note, fds);
    note->error.text[sizeof note->error.text - 1] = '\0';
    return got > 0 ? 1 : (int)got;
}

int note_watch_children(void)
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
    struct note note = { .type = NOTE_EXITED };
    struct rusage usage;
    while ((note.pid = wait4(-1, &note.wait_status, WNOHANG | __WALL, &usage)) > 0) {
        note.cpu_us = (uint64_t)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * US_PER_S +
                      (uint64_t)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec);
        note_send(socket_fd, &note, NULL);
    }
}

bool note_await(int socket_fd, int children_fd, struct note *note, struct fds *fds)
{
    for (;;) {
        struct pollfd waits[] = { { socket_fd, POLLIN, 0 }, { children_fd, POLLIN, 0 } };
        struct signalfd_siginfo ignored;
        /* The time-out covers a SIGCHLD that went to a thread which a preloaded library started. */
        int ready = poll(waits, 2, 1000);
        if (ready < 0 && errno != EINTR)
            return false;
        if (ready == 0 || (waits[1].revents && read(children_fd, &ignored, sizeof ignored) > 0))
            report_exits(socket_fd);
        if (waits[0].revents)
            return note_receive(socket_fd, note, fds) > 0;
    }
}
