/* The template's loop. It is in C so that the heap which cells inherit stays as it is from fork to fork. */
#include "native/native.h"

#include "base/buffer.h"
#include "base/cleanup.h"
#include "base/files.h"
#include "base/strings.h"
#include "confine/enter.h"
#include "gvisor/enter.h"
#include "landlock/enter.h"
#include "protocol/layout.h"
#include "protocol/warm_sets.h"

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

/* How a guest enters each kind of cell, and how the template gets ready for an ordinary fork after that. */
static const struct {
    bool (*fork_guest)(int packets_fd, const struct packet *packet, const struct fds *fds,
                       const struct fds *kept);
    int (*restore)(void);
} kinds[] = {
    [CELL_KIND_NAMESPACES] = { enter_fork, enter_restore_pid_namespace },
    [CELL_KIND_GVISOR] = { gvisor_enter_fork, NULL },
    [CELL_KIND_LANDLOCK] = { landlock_enter_fork, NULL },
};

/* Returns true in the child. If there is none, the supervisor finds the new socket closed. */
static bool fork_template(const struct packet *packet, const struct fds *given)
{
    int (*restore)(void) = kinds[packet->config.kind].restore;
    if (given->count != 1 || (restore && restore() < 0) || fork() != 0)
        return false;
    if (dup3(given->fd[0], GUEST_PACKETS_FD, O_CLOEXEC) < 0)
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
                         PyArg_ParseTuple(file, "ip", &fd, &shareable) && fd < GUEST_PACKETS_FD;) {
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

PyObject *template_refuse(PyObject *module, PyObject *why)
{
    struct error err;
    char *text;
    ssize_t size;
    (void)module;
    if (PyBytes_AsStringAndSize(why, &text, &size) < 0)
        return NULL;
    error_set(&err, ERROR_OPTION, "%s", text);
    packet_send_failure(GUEST_PACKETS_FD, 0, &err);
    return python_none();
}

PyObject *template_serve(PyObject *module, PyObject *files)
{
    struct fds kept = { 0 }, given;
    bool is_shareable[KEPT_MAX] = { false };
    struct packet packet = { .type = PACKET_TEMPLATE_READY, .memory_bytes = anonymous_bytes() };
    (void)module;
    read_kept(files, &kept, is_shareable);
    inherit_code_pages();
    copy_ahead_find_heap();
    int children_fd = packet_watch_children();
    if (children_fd < 0 || packet_send(GUEST_PACKETS_FD, &packet, NULL) < 0)
        _exit(1);
    /* No Python runs here again, so the locks that a fork needs are taken once for all. */
    PyOS_BeforeFork();
    while (packet_await(GUEST_PACKETS_FD, children_fd, &packet, &given)) {
        if (packet.type == PACKET_FORK &&
            kinds[packet.config.kind].fork_guest(GUEST_PACKETS_FD, &packet, &given, &kept)) {
            settle_in(&kept, is_shareable);
            copy_ahead_allow(packet.copy_ahead_bytes);
            PyOS_AfterFork_Child();
            return Py_BuildValue("i", packet.in_demand);
        }
        bool is_new_template = packet.type == PACKET_FORK_TEMPLATE && fork_template(&packet, &given);
        fds_close(&given);
        if (is_new_template) {
            close(children_fd);
            settle_in(&kept, is_shareable);
            /* It goes on as its parent would, so that a preload's hook for children runs only in cells. */
            PyOS_AfterFork_Parent();
            return modules_of(packet.warm_sets);
        }
    }
    _exit(0);
}
