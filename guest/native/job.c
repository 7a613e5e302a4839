/* How a cell asks for its job. In Python these few steps would make it copy some twenty pages. */
#include "native/native.h"

#include "base/cleanup.h"
#include "base/files.h"
#include "jail/layout.h"
#include "wire/protocol.h"
#include "wire/record.h"

PyObject *job_say_ready(PyObject *module, PyObject *version)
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

PyObject *job_receive(PyObject *module, PyObject *unused)
{
    struct frame_header header;
    AUTO_FREE char *body = NULL;
    (void)module, (void)unused;
    /* A preload's thread may want to run meanwhile. */
    void *thread = PyEval_SaveThread();
    copy_ahead_until_job();
    if (file_read_exactly(GUEST_CONTROL_FD, &header, sizeof header) < 0 ||
        !(body = malloc((size_t)header.size + 1)) ||
        file_read_exactly(GUEST_CONTROL_FD, body, header.size) < 0)
        _exit(1);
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
