#include "client/launch.h"

#include "base/cleanup.h"
#include "base/process.h"
#include "protocol/commands.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/wait.h>

static pid_t start(const struct launcher *launcher, const struct fds *given, struct error *err)
{
    char *argv[] = { "hutch", SUPERVISOR_COMMAND, NULL };
    if (!launcher->main)
        return process_spawn(launcher->program, argv, environ, given, err);
    pid_t pid = fork();
    if (pid != 0)
        return pid < 0 ? error_errno(err, ERROR_SANDBOX, "cannot fork the supervisor") : pid;
    int null_fd = open("/dev/null", O_RDWR);
    const int from[] = { given->fd[0], null_fd, given->fd[2] < 0 ? null_fd : given->fd[2] };
    _exit(setsid() < 0 || fds_arrange(from, (const int[]){ 0, 1, 2 }, 3) < 0 ? 1
                                                                             : launcher->main(1, argv + 1));
}

int supervisor_launch(struct supervisor_process *process, const struct launcher *launcher, struct error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, ERROR_SANDBOX, "cannot make a socket for the supervisor");
    AUTO_CLOSE int near_fd = ends[0];
    AUTO_CLOSE int far_fd = ends[1];
    /* It prints nothing. If it held our stderr, a reader of that pipe would have to wait until it exits. */
    struct fds given = { { far_fd, -1, getenv("HUTCH_DEBUG") ? STDERR_FILENO : -1 }, 3 };
    pid_t pid = start(launcher, &given, err);
    if (pid < 0)
        return -1;
    *process = (struct supervisor_process){ pid, fd_take(&near_fd) };
    return 0;
}

int supervisor_connect(const struct supervisor_process *process, struct error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, ERROR_SANDBOX, "cannot make a socket for the supervisor");
    AUTO_CLOSE int near_fd = ends[0];
    AUTO_FDS struct fds far = { { ends[1] }, 1 };
    if (fds_send(process->control_fd, "", 1, &far) < 0)
        return error_errno(err, ERROR_SANDBOX, "the supervisor has gone");
    return fd_take(&near_fd);
}

void supervisor_stop(struct supervisor_process *process)
{
    /* A child that the application forked may hold the control socket too, so closing it is not enough. */
    shutdown(process->control_fd, SHUT_RDWR);
    fd_close(&process->control_fd);
    if (process->pid > 0)
        TEMP_FAILURE_RETRY(waitpid(process->pid, NULL, 0));
    process->pid = 0;
}
