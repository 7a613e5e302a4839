/* The template's loop. It is in C so that the heap which cells inherit stays as it is from fork to fork. */
#include "native/native.h"

#include "base/buffer.h"
#include "base/cleanup.h"
#include "base/files.h"
#include "base/strings.h"
#include "jail/enter.h"
#include "jail/layout.h"
#include "wire/warm_sets.h"

#include <ctype.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>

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
}

/* Returns true in the child. If there is none, the supervisor finds the new socket closed. */
static bool fork_template(const struct note *note, const struct fds *given)
{
    /* Since the last cell was made, our children have been going to that cell's PID namespace. */
    AUTO_CLOSE int own_pids_fd = note->terms.slotted ? -1 : open("/proc/self/ns/pid", O_RDONLY | O_CLOEXEC);
    if (given->count != 1 || (!note->terms.slotted && setns(own_pids_fd, CLONE_NEWPID) < 0) || fork() != 0)
        return false;
    if (dup3(given->fd[0], GUEST_NOTES_FD, O_CLOEXEC) < 0)
        _exit(1);
    return true;
}

static PyObject *modules_of(uint32_t sets)
{
    AUTO_BUFFER struct buffer names = { 0 };
    for (unsigned set = 0; set < WARM_SET_COUNT; set++)
        if (sets & WARM_BIT(set))
            buffer_printf(&names, "%s%s", warm_sets[set].asked_by, warm_sets[set].also);
    return Py_BuildValue("s", buffer_text(&names));
}

/* Libraries' pages are shared with others, and gVisor's totals do not tell them apart. */
static uint64_t anonymous_bytes(void)
{
    FILE *smaps = fopen("/proc/self/smaps", "re");
    uint64_t total_kib = 0;
    bool is_anonymous = false;
    if (!smaps)
        return 0;
    for (char line[512]; fgets(line, sizeof line, smaps);) {
        if (!isupper((unsigned char)line[0]))
            is_anonymous = strstr(line, " rw-p 00000000 00:00 0 ") != NULL;
        else if (is_anonymous)
            total_kib += file_field(line, "Rss:", 0);
    }
    (void)fclose(smaps);
    return total_kib * 1024;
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
    struct note note = { .type = NOTE_TEMPLATE_READY, .memory_bytes = anonymous_bytes() };
    (void)module;
    read_kept(files, &kept, is_shareable);
    inherit_code_pages();
    copy_ahead_find_heap();
    int children_fd = note_watch_children();
    if (children_fd < 0 || note_send(GUEST_NOTES_FD, &note, NULL) < 0)
        _exit(1);
    /* No Python runs here again, so the locks that a fork needs are taken once for all. */
    PyOS_BeforeFork();
    while (note_await(GUEST_NOTES_FD, children_fd, &note, &given)) {
        if (note.type == NOTE_FORK && enter_fork(GUEST_NOTES_FD, &note, &given, &kept)) {
            settle_in(&kept, is_shareable);
            copy_ahead_allow(note.copy_ahead_bytes);
            PyOS_AfterFork_Child();
            return Py_BuildValue("i", note.in_demand);
        }
        bool is_new_template = note.type == NOTE_FORK_TEMPLATE && fork_template(&note, &given);
        fds_close(&given);
        if (is_new_template) {
            close(children_fd);
            settle_in(&kept, is_shareable);
            /* It goes on as its parent would, so that a preload's hook for children runs only in cells. */
            PyOS_AfterFork_Parent();
            return modules_of(note.warm_sets);
        }
    }
    _exit(0);
}
