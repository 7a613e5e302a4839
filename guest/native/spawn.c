/*
 * Starts a command for the service. It differs from posix_spawn() in one step: the command becomes a
 * subreaper, so whatever it starts stays beneath it in the process tree, and can be found and killed with it.
 */
#include "native/native.h"

#include "base/cleanup.h"
#include "base/fds.h"
#include "base/strings.h"

#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

enum {
    STACK_BYTES = 64 * 1024
};

struct command {
    const char *program, *folder;
    struct strings arguments, variables;
    int streams[3];
    sigset_t mask;
    int failure; /* errno, which the child sets in the memory that it shares with us */
};

/* Only a command with a terminal gets a session of its own, for the reason in service/start.py. */
static bool become_leader(int input_fd)
{
    if (!isatty(input_fd))
        return setpgid(0, 0) == 0;
    return setsid() >= 0 && ioctl(input_fd, TIOCSCTTY, 0) == 0;
}

static int run_child(void *context)
{
    /* Python ignores the first two, which a program would inherit, and handles the others. */
    static const int reset[] = { SIGPIPE, SIGXFSZ, SIGINT, SIGCHLD };
    struct command *command = context;
    for (size_t i = 0; i < COUNT_OF(reset); i++)
        (void)signal(reset[i], SIG_DFL);
    bool is_ready = become_leader(command->streams[0]) && chdir(command->folder) == 0;
    for (int i = 0; i < 3 && is_ready; i++)
        is_ready = dup2(command->streams[i], i) == i;
    prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0);
    if (is_ready && sigprocmask(SIG_SETMASK, &command->mask, NULL) == 0)
        execve(command->program, command->arguments.items, command->variables.items);
    command->failure = errno;
    _exit(1);
}

static void split(const char *texts, ssize_t size, struct strings *list)
{
    for (const char *at = texts; at < texts + size; at += strlen(at) + 1)
        strings_add(list, at);
}

static int start(struct command *command)
{
    _Alignas(16) char stack[STACK_BYTES];
    sigset_t all;
    if (command->arguments.failed || command->variables.failed)
        return -ENOMEM;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &command->mask);
    int pid = clone(run_child, stack + STACK_BYTES, CLONE_VM | CLONE_VFORK | SIGCHLD, command);
    int failure = pid < 0 ? errno : command->failure;
    if (pid > 0 && failure)
        waitpid(pid, NULL, 0);
    sigprocmask(SIG_SETMASK, &command->mask, NULL);
    return failure ? -failure : pid;
}

PyObject *spawn_command(PyObject *module, PyObject *arguments)
{
    struct command command = { 0 };
    PyObject *lists[2];
    (void)module;
    if (!PyArg_ParseTuple(arguments, "yyOO(iii)", &command.program, &command.folder, &lists[0], &lists[1],
                          &command.streams[0], &command.streams[1], &command.streams[2]))
        return NULL;
    char *texts[2];
    ssize_t sizes[2];
    if (PyBytes_AsStringAndSize(lists[0], &texts[0], &sizes[0]) < 0 ||
        PyBytes_AsStringAndSize(lists[1], &texts[1], &sizes[1]) < 0)
        return NULL;
    split(texts[0], sizes[0], &command.arguments);
    split(texts[1], sizes[1], &command.variables);
    int pid = start(&command);
    strings_free(&command.arguments);
    strings_free(&command.variables);
    return PyLong_FromSsize_t(pid);
}

PyObject *spawn_name_service(PyObject *module, PyObject *unused)
{
    (void)module, (void)unused;
    prctl(PR_SET_NAME, "hutch-service", 0, 0, 0);
    return python_none();
}

PyObject *spawn_become_subreaper(PyObject *module, PyObject *unused)
{
    (void)module, (void)unused;
    return PyLong_FromSsize_t(prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0);
}

PyObject *spawn_receive_socket(PyObject *module, PyObject *from)
{
    struct fds fds;
    char byte;
    (void)module;
    bool has_one = fds_receive((int)PyLong_AsLong(from), &byte, 1, &fds) == 1 && fds.count == 1;
    return PyLong_FromSsize_t(has_one ? fds.fd[0] : -1);
}
