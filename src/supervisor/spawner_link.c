#include "supervisor/spawner_link.h"

#include "base/cleanup.h"
#include "base/files.h"
#include "base/process.h"
#include "protocol/commands.h"

#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

/* It is a new program with no environment, so neither it nor its children hold anything of the application's.
 */
int spawner_start(struct spawner_link *spawner, struct error *err)
{
    AUTO_FDS struct fds ends = { { -1, -1 }, 2 };
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.fd) < 0)
        return error_errno(err, ERROR_SANDBOX, "cannot make a socket for the spawner");
    const struct fds given = { { -1, -1, -1, [SPAWNER_SOCKET_FD] = ends.fd[1] }, SPAWNER_SOCKET_FD + 1 };
    pid_t pid = process_spawn(PROCESS_SELF, (char *[]){ "hutch", SPAWNER_COMMAND, NULL }, (char *[]){ NULL },
                              &given, err);
    if (pid > 0)
        *spawner = (struct spawner_link){ pid, fd_take(&ends.fd[0]) };
    return pid > 0 ? 0 : -1;
}

int spawner_set_up(struct spawner_link *spawner, const struct buffer *record, struct fds *fds,
                   struct error *err)
{
    const struct spawn_request request = { .type = SPAWN_SET_UP };
    if (record->failed)
        return error_no_memory(err);
    fds_add(fds, memfd_create("setup", MFD_CLOEXEC));
    if (fds_valid(fds) < 0 || file_write_all(fds->fd[fds->count - 1], record->data, record->size) < 0 ||
        fds_send(spawner->fd, &request, sizeof request, fds) < 0)
        return error_errno(err, ERROR_SANDBOX, "cannot set up the spawner");
    return 0;
}

void spawner_close(struct spawner_link *spawner)
{
    if (spawner->pid <= 0)
        return;
    fd_close(&spawner->fd);
    TEMP_FAILURE_RETRY(waitpid(spawner->pid, NULL, 0));
    spawner->pid = 0;
}

static int ask(const struct spawner_link *spawner, const struct spawn_request *request, const struct fds *fds,
               struct spawn_reply *reply, int *pidfd)
{
    AUTO_FDS struct fds returned = { 0 };
    if (fds_send(spawner->fd, request, sizeof *request, fds) < 0 ||
        fds_receive(spawner->fd, reply, sizeof *reply, &returned) != sizeof *reply)
        return error_set(&reply->error, ERROR_SANDBOX, "cannot reach the Sandbox's spawner");
    if (pidfd)
        *pidfd = returned.count ? fd_take(&returned.fd[0]) : -1;
    return reply->error.kind == ERROR_NONE ? 0 : -1;
}

pid_t spawner_spawn(struct spawner_link *spawner, const struct spawn_request *request, const struct fds *fds,
                    int *pidfd, struct error *err)
{
    struct spawn_reply reply;
    if (ask(spawner, request, fds, &reply, pidfd) == 0)
        return reply.pid;
    *err = reply.error;
    return -1;
}

int spawner_measure(struct spawner_link *spawner, pid_t pid, uint64_t *bytes)
{
    struct spawn_reply reply;
    if (ask(spawner, &(struct spawn_request){ SPAWN_MEASURE, pid }, NULL, &reply, NULL) < 0)
        return -1;
    *bytes = reply.memory_bytes;
    return 0;
}

/* If these fail the spawner has died, and the supervisor is about to end. Its children end with the two. */
void spawner_kill(struct spawner_link *spawner, pid_t pid)
{
    if (pid > 0)
        ask(spawner, &(struct spawn_request){ SPAWN_KILL, pid }, NULL, &(struct spawn_reply){ 0 }, NULL);
}

void spawner_reap(struct spawner_link *spawner, pid_t pid)
{
    if (pid > 0)
        ask(spawner, &(struct spawn_request){ SPAWN_REAP, pid }, NULL, &(struct spawn_reply){ 0 }, NULL);
}
