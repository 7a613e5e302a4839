/* Reports that a cell is ready, and receives its job. Doing this in Python would copy about twenty pages. */
#include "native/native.h"

#include "base/cleanup.h"
#include "base/fds.h"
#include "base/files.h"
#include "base/strings.h"
#include "protocol/frames.h"
#include "protocol/layout.h"
#include "untrusted/record.h"

#include <fcntl.h>

PyObject *job_send_ready(PyObject *module, PyObject *version)
{
    struct __attribute__((packed)) {
        struct frame_header header;
        char text[32];
    } frame = { { .type = MSG_GUEST_READY } };
    char *text;
    ssize_t size;
    (void)module;
    if (PyBytes_AsStringAndSize(version, &text, &size) < 0)
        return NULL;
    frame.header.size = (uint32_t)((size_t)size < sizeof frame.text ? (size_t)size : sizeof frame.text);
    memcpy(frame.text, text, frame.header.size);
    if (file_write_all(GUEST_CONTROL_FD, &frame, sizeof frame.header + frame.header.size) < 0)
        _exit(1);
    return python_none();
}

static int add_field(PyObject *request, const struct field *field)
{
    PyObject *name = PyUnicode_InternFromString(field->name);
    PyObject *value = name ? PyBytes_FromStringAndSize(field->data, (ssize_t)field->size) : NULL;
    PyObject *values = value ? PyDict_GetItem(request, name) : NULL;
    PyObject *first = value && !values ? Py_BuildValue("[O]", value) : NULL;
    int added = values ? PyList_Append(values, value) : first ? PyDict_SetItem(request, name, first) : -1;
    Py_DecRef(first);
    Py_DecRef(value);
    Py_DecRef(name);
    return added;
}

/* The file arrives open for writing too. Before Linux 6.7 its seals would then refuse even a read-only
 * mapping. */
static int receive_stdin(void)
{
    AUTO_FDS struct fds fds = { 0 };
    char byte, path[32];
    if (fds_receive(GUEST_CONTROL_FD, &byte, 1, &fds) != 1 || fds.count != 1)
        return -1;
    text_format(path, sizeof path, "/proc/self/fd/%d", fds.fd[0]);
    AUTO_CLOSE int read_only_fd = open(path, O_RDONLY | O_CLOEXEC);
    return dup2(read_only_fd < 0 ? fds.fd[0] : read_only_fd, STDIN_FILENO);
}

static int receive_header(struct frame_header *header)
{
    do {
        if (file_read_exactly(GUEST_CONTROL_FD, header, sizeof *header) < 0)
            return -1;
    } while (header->type == MSG_GUEST_STDIN && receive_stdin() == 0);
    return header->type == MSG_GUEST_STDIN ? -1 : 0;
}

PyObject *job_receive(PyObject *module, PyObject *unused)
{
    struct frame_header header;
    AUTO_FREE char *body = NULL;
    (void)module, (void)unused;
    /* A preload's thread may want to run meanwhile. */
    void *thread = PyEval_SaveThread();
    copy_ahead_until_job();
    if (receive_header(&header) < 0 || !(body = malloc((size_t)header.size + 1)) ||
        file_read_exactly(GUEST_CONTROL_FD, body, header.size) < 0)
        _exit(1);
    if (header.type == MSG_GUEST_RESTORE)
        restore_session();
    PyEval_RestoreThread(thread);
    struct record fields = { body, header.size };
    PyObject *request = PyDict_New();
    for (struct field field; request && record_next(&fields, &field);) {
        if (add_field(request, &field) < 0) {
            Py_DecRef(request);
            return NULL;
        }
    }
    return request ? Py_BuildValue("(IN)", header.type, request) : NULL;
}
