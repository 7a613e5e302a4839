#include "spawner/spawner.h"

#include "base/cleanup.h"
#include "base/process.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

enum {
    SUPERVISOR_GRACE_MS = 1000
};

/* A child is reaped only on request, so its pid cannot come to mean another process. */
struct child {
    pid_t pid;
    bool is_proxy;
    LIST_ENTRY(child) entry;
};

struct spawner {
    struct spawn_setup setup;
    const struct spawn_program *program;
    int application_fd; /* its pidfd, or -1 */
    LIST_HEAD(, child) children;
};

/* The file is mapped, since a copy would slow this start and every init's. */
static int map_record(int fd, struct record *record)
{
    struct stat file;
    if (fstat(fd, &file) < 0)
        return -1;
    *record = (struct record){ mmap(NULL, (size_t)file.st_size, PROT_READ, MAP_PRIVATE, fd, 0),
                               (size_t)file.st_size };
    return record->data == MAP_FAILED ? -1 : 0;
}

static int receive_setup(struct spawner *spawner, const struct spawn_program *programs)
{
    AUTO_FDS struct fds fds = { 0 };
    struct spawn_setup *setup = &spawner->setup;
    struct spawn_request request;
    struct field user;
    if (fds_receive(SPAWNER_SOCKET_FD, &request, sizeof request, &fds) != sizeof request ||
        request.type != SPAWN_SET_UP || fds.count == 0)
        return -1;
    AUTO_CLOSE int file_fd = fds.fd[--fds.count];
    if (map_record(file_fd, &setup->record) < 0 || !record_field(setup->record, "user", &user) ||
        user.size != sizeof setup->user)
        return -1;
    memcpy(&setup->user, user.data, user.size);
    if (record_text(setup->record, "has_application") && fds.count > 0)
        spawner->application_fd = fds.fd[--fds.count];
    if (fds.count > 0 && !(setup->cgroups = cgroup_tree_take_over(setup->record, &fds)))
        return -1;
    const char *name = record_text(setup->record, "program");
    for (spawner->program = programs; name && spawner->program->name; spawner->program++)
        if (text_equal(spawner->program->name, name))
            return 0;
    return -1;
}

static pid_t start_proxy(const struct spawn_setup *setup, const struct fds *fds, struct error *err)
{
    AUTO_STRINGS struct strings command = { 0 };
    record_texts(setup->record, "proxy_arg", &command);
    if (command.failed || command.count == 0 || fds->count != 1)
        return error_set(err, ERROR_SANDBOX, "cannot start the network proxy");
    return process_spawn(PROCESS_SELF, command.items, (char *[]){ NULL },
                         &(struct fds){ { fds->fd[0], -1, -1 }, 3 }, err);
}

static pid_t start(struct spawner *spawner, const struct spawn_request *request, const struct fds *fds,
                   struct error *err)
{
    struct child *child = malloc(sizeof *child);
    if (!child)
        return error_no_memory(err);
    child->pid = request->type == SPAWN_PROXY ? start_proxy(&spawner->setup, fds, err)
                                              : spawner->program->start(&spawner->setup, request, fds, err);
    child->is_proxy = request->type == SPAWN_PROXY;
    if (child->pid < 0) {
        free(child);
        return -1;
    }
    LIST_INSERT_HEAD(&spawner->children, child, entry);
    return child->pid;
}

static pid_t proxy_pid(const struct spawner *spawner)
{
    const struct child *child;
    LIST_FOREACH (child, &spawner->children, entry)
        if (child->is_proxy)
            return child->pid;
    return 0;
}

static void reap(struct spawner *spawner, struct child *child)
{
    /* Root without CAP_KILL may not signal the proxy, which ends by itself when its socket closes. */
    int flags = kill(child->pid, SIGKILL) == 0 ? 0 : WNOHANG;
    /* A factory is gone only when all its cells are, and the supervisor may have left some paused. */
    if (!child->is_proxy && spawner->setup.cgroups)
        cgroup_tree_thaw(spawner->setup.cgroups);
    TEMP_FAILURE_RETRY(waitpid(child->pid, NULL, flags));
    if (!child->is_proxy && spawner->program->clean_up)
        spawner->program->clean_up(&spawner->setup, proxy_pid(spawner));
    LIST_REMOVE(child, entry);
    free(child);
}

static int act_on_child(struct spawner *spawner, const struct spawn_request *request,
                        struct spawn_reply *reply)
{
    struct child *child;
    LIST_FOREACH (child, &spawner->children, entry)
        if (child->pid == request->pid)
            break;
    errno = EINVAL;
    if (child && request->type == SPAWN_MEASURE && spawner->program->measure)
        return spawner->program->measure(child->pid, &reply->memory_bytes);
    if (child && request->type == SPAWN_KILL)
        return kill(child->pid, SIGKILL);
    if (!child || request->type != SPAWN_REAP)
        return -1;
    reap(spawner, child);
    return 0;
}

/* Returns false if the application has died. The supervisor is then told, and has a moment to stop making
 * cells. */
static bool await_request(const struct spawner *spawner)
{
    struct pollfd waits[] = { { SPAWNER_SOCKET_FD, POLLIN, 0 }, { spawner->application_fd, POLLIN, 0 } };
    TEMP_FAILURE_RETRY(poll(waits, COUNT_OF(waits), -1));
    if (!waits[1].revents)
        return true;
    shutdown(SPAWNER_SOCKET_FD, SHUT_WR);
    poll(&(struct pollfd){ SPAWNER_SOCKET_FD, 0, 0 }, 1, SUPERVISOR_GRACE_MS);
    return false;
}

/* Returns false when the supervisor has gone. */
static bool answer_next(struct spawner *spawner)
{
    AUTO_FDS struct fds given = { 0 }, pidfd = { 0 };
    struct spawn_request request;
    struct spawn_reply reply = { 0 };
    struct error err;
    int result;
    if (fds_receive(SPAWNER_SOCKET_FD, &request, sizeof request, &given) != sizeof request)
        return false;
    if (request.type == SPAWN_BOUNDARY || request.type == SPAWN_PROXY)
        result = reply.pid = start(spawner, &request, &given, &err);
    else if ((result = act_on_child(spawner, &request, &reply)) < 0)
        error_errno(&err, ERROR_SANDBOX, "the spawner cannot reach its process");
    if (result < 0)
        error_set(&reply.error, err.kind, "%s", err.text);
    if (reply.pid > 0 && (pidfd.fd[0] = process_open(reply.pid)) >= 0)
        pidfd.count = 1;
    fds_close(&given);
    return fds_send(SPAWNER_SOCKET_FD, &reply, sizeof reply, &pidfd) == 0;
}

static void clean_up(struct spawner *spawner)
{
    const char *leftover = record_text(spawner->setup.record, "remove");
    struct child *child;
    LIST_FOREACH (child, &spawner->children, entry)
        kill(child->pid, SIGKILL);
    for (struct child *next = LIST_FIRST(&spawner->children); (child = next);) {
        next = LIST_NEXT(child, entry);
        reap(spawner, child);
    }
    if (spawner->setup.mounter > 0 && kill(spawner->setup.mounter, SIGKILL) == 0)
        TEMP_FAILURE_RETRY(waitpid(spawner->setup.mounter, NULL, 0));
    cgroup_tree_free(spawner->setup.cgroups);
    if (leftover)
        (void)remove(leftover);
}

int spawner_serve(const struct spawn_program *programs)
{
    struct spawner spawner = { .application_fd = -1 };
    prctl(PR_SET_NAME, "hutch-spawner", 0, 0, 0);
    /* A service manager sends SIGTERM to every process at once, and the application may want to drain. */
    (void)signal(SIGTERM, SIG_IGN);
    if (receive_setup(&spawner, programs) < 0)
        return 1;
    while (await_request(&spawner) && answer_next(&spawner))
        continue;
    clean_up(&spawner);
    return 0;
}
