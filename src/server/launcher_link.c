#include "server/launcher_link.h"

#include "base/cleanup.h"
#include "base/fds.h"
#include "base/files.h"
#include "launcher/main.h"
#include "server/keys.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

static _Noreturn void become_launcher(int fd, const struct options *options, size_t count)
{
    char *key = getenv(KEY_VARIABLE);
    if (key)
        explicit_bzero(key, strlen(key));
    prctl(PR_SET_NAME, "hutch-launcher", 0, 0, 0);
    /* A terminal or a service manager may signal both processes, and the server then needs time to drain. */
    (void)signal(SIGINT, SIG_IGN);
    (void)signal(SIGTERM, SIG_IGN);
    (void)signal(SIGPIPE, SIG_IGN);
    if (unsetenv(KEY_VARIABLE) < 0 || fds_arrange((const int[]){ fd, 1, 2 }, (const int[]){ 0, 1, 2 }, 3) < 0)
        _exit(1);
    launcher_serve(STDIN_FILENO, options, count);
    _exit(0);
}

int launcher_link_open(struct launcher_link *link, const struct options *options, size_t count,
                       struct error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, ERROR_SANDBOX, "cannot make a socket for the launcher");
    AUTO_CLOSE int near_fd = ends[0];
    AUTO_CLOSE int far_fd = ends[1];
    pid_t pid = fork();
    if (pid < 0)
        return error_errno(err, ERROR_SANDBOX, "cannot fork the launcher");
    if (pid == 0)
        become_launcher(far_fd, options, count);
    *link = (struct launcher_link){ pid, fd_take(&near_fd) };
    return 0;
}

static int send_request(const struct launcher_link *link, enum launcher_action action, size_t number,
                        struct error *err)
{
    struct launcher_request request = { action, (uint32_t)number };
    if (file_write_all(link->fd, &request, sizeof request) < 0)
        return error_errno(err, ERROR_UNAVAILABLE, "cannot reach the launcher");
    return 0;
}

int launcher_link_set_tenants(const struct launcher_link *link, size_t count, struct error *err)
{
    return send_request(link, LAUNCHER_SET_TENANTS, count, err);
}

int launcher_link_start(const struct launcher_link *link, size_t supervisor, struct error *err)
{
    AUTO_FDS struct fds fds = { 0 };
    struct error answer;
    if (send_request(link, LAUNCHER_START, supervisor, err) < 0)
        return -1;
    if (fds_receive(link->fd, &answer, sizeof answer, &fds) != sizeof answer)
        return error_set(err, ERROR_UNAVAILABLE, "the launcher has died");
    if (answer.kind != ERROR_NONE) {
        *err = answer;
        return -1;
    }
    if (fds.count == 0)
        return error_set(err, ERROR_SANDBOX, "the server has too many open files to reach a supervisor");
    return fd_take(&fds.fd[0]);
}

void launcher_link_stop(const struct launcher_link *link, size_t supervisor)
{
    struct error ignored; /* a launcher that has died has no supervisors left */
    send_request(link, LAUNCHER_STOP, supervisor, &ignored);
}

void launcher_link_close(struct launcher_link *link)
{
    fd_close(&link->fd);
    TEMP_FAILURE_RETRY(waitpid(link->pid, NULL, 0));
}
