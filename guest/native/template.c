/* The template's loop. It is in C so that the heap which cells inherit stays as it is from fork to fork. */
#include "native/native.h"

#include "base/cleanup.h"
#include "base/files.h"
#include "base/strings.h"
#include "jail/enter.h"
#include "jail/layout.h"

#include <fcntl.h>
#include <signal.h>

enum {
    KEPT_MAX = FDS_MAX - 6
};

/* A preload's open file must not give cells a shared offset. Each gets its own, or /dev/null. */
static void reopen(int fd, bool is_shareable)
{
    char path[32];
    text_format(path, sizeof path, "/proc/self/fd/%d", fd);
    AUTO_CLOSE int copy =
        is_shareable ? open(path, O_RDONLY | O_CLOEXEC) : open("/dev/null", O_RDWR | O_CLOEXEC);
    if (copy >= 0)
        lseek(copy, lseek(fd, 0, SEEK_CUR), SEEK_SET);
    if (copy < 0 || dup3(copy, fd, O_CLOEXEC) < 0)
        close(fd);
}

static void settle_in(const struct fds *kept, const bool *is_shareable)
{
    sigset_t none;
    for (size_t i = 0; i < kept->count; i++)
        reopen(kept->fd[i], is_shareable[i]);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    PyOS_AfterFork_Child();
}

static void read_kept(PyObject *files, struct fds *kept, bool *is_shareable)
{
    int fd, shareable;
    for (PyObject *file; kept->count < KEPT_MAX && (file = PyTuple_GetItem(files, (ssize_t)kept->count)) &&
                         PyArg_ParseTuple(file, "ip", &fd, &shareable) && fd < GUEST_NOTES_FD;) {
        is_shareable[kept->count] = shareable;
        fds_add(kept, fd);
    }
    PyErr_Clear();
}

PyObject *template_mock_fork(PyObject *module, PyObject *unused)
{
    char status[4096];
    (void)module, (void)unused;
    file_read_at(AT_FDCWD, "/proc/self/status", status, sizeof status);
    /* Any other thread would lose its state. */
    if (strstr(status, "\nThreads:\t1\n")) {
        PyOS_BeforeFork();
        PyOS_AfterFork_Child();
    }
    return python_none();
}

PyObject *template_serve(PyObject *module, PyObject *files)
{
    struct fds kept = { 0 }, given;
    bool is_shareable[KEPT_MAX] = { false };
    struct note note = { .type = NOTE_TEMPLATE_READY };
    (void)module;
    read_kept(files, &kept, is_shareable);
    inherit_code_pages();
    int children_fd = note_watch_children();
    if (children_fd < 0 || note_send(GUEST_NOTES_FD, &note, NULL) < 0)
        _exit(1);
    /* No Python runs here again, so the locks that a fork needs are taken once for all. */
    PyOS_BeforeFork();
    while (note_await(GUEST_NOTES_FD, children_fd, &note, &given)) {
        if (note.type == NOTE_FORK && enter_fork(GUEST_NOTES_FD, &note, &given, &kept)) {
            settle_in(&kept, is_shareable);
            return Py_BuildValue("i", note.in_demand);
        }
        fds_close(&given);
    }
    _exit(0);
}
