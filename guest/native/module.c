/* The agent's native helper. It runs inside the boundary, so nothing here is a defence. */
#include "native/native.h"

#include "jail/layout.h"
#include "wire/protocol.h"

#include <fcntl.h>
#include <poll.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* The supervisor kills us well within this, unless it no longer listens. */
enum {
    EXIT_WAIT_MS = 20
};

/* An exit handler takes no argument. */
static int announced_code = -1;

static void announce_exit(void)
{
    const struct __attribute__((packed)) {
        struct frame_header header;
        uint8_t code;
    } frame = { { .size = 1, .type = MSG_GUEST_EXIT }, (uint8_t)announced_code };
    if (announced_code < 0)
        return;
    (void)fflush(NULL);
    if (send(GUEST_CONTROL_FD, &frame, sizeof frame, MSG_NOSIGNAL) == sizeof frame)
        poll(&(struct pollfd){ GUEST_CONTROL_FD, POLLIN, 0 }, 1, EXIT_WAIT_MS);
    _exit(announced_code);
}

/* Handlers run last to first, so those of libraries that the program loads run before ours, and no others. */
static PyObject *settle_in(PyObject *module, PyObject *unused)
{
    (void)module, (void)unused;
    fcntl(GUEST_CONTROL_FD, F_SETFD, FD_CLOEXEC);
    stdout_map_spool();
    (void)atexit(announce_exit);
    return python_none();
}

static PyObject *leave(PyObject *module, PyObject *code)
{
    (void)module;
    announced_code = (int)(PyLong_AsLong(code) & 0xFF);
    exit(announced_code);
}

static PyObject *compile(PyObject *module, PyObject *arguments)
{
    const char *source, *filename;
    (void)module;
    if (!PyArg_ParseTuple(arguments, "ys", &source, &filename))
        return NULL;
    return Py_CompileString(source, filename, PY_FILE_INPUT);
}

/* Returns (result, None) or (None, exception). */
static PyObject *perform(PyObject *task)
{
    PyObject *type, *error, *traceback;
    PyObject *result = PyObject_CallObject(PyTuple_GetItem(task, 0), PyTuple_GetItem(task, 1));
    if (result)
        return Py_BuildValue("(NN)", result, python_none());
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    if (traceback)
        PyException_SetTraceback(error, traceback);
    Py_DecRef(type);
    Py_DecRef(traceback);
    return Py_BuildValue("(NN)", python_none(), error);
}

static PyObject *drive(PyObject *module, PyObject *arguments)
{
    (void)module;
    PyObject *send = PyTuple_GetItem(arguments, 0);
    for (PyObject *answer = send ? python_none() : NULL; answer;) {
        PyObject *task = PyObject_CallFunctionObjArgs(send, answer, NULL);
        Py_DecRef(answer);
        answer = task ? perform(task) : NULL;
        Py_DecRef(task);
    }
    return NULL;
}

static const struct python_method methods[] = {
    { "mock_fork", template_mock_fork, METH_NOARGS, NULL },
    { "serve", template_serve, METH_VARARGS, NULL },
    { "hook_imports", imports_hook, METH_VARARGS, NULL },
    { "changed_names", imports_changed_names, METH_O, NULL },
    { "count_real_imports", imports_count_real, METH_NOARGS, NULL },
    { "forget_module", imports_forget_module, METH_O, NULL },
    { "forget_pybind11", imports_forget_pybind11, METH_NOARGS, NULL },
    { "fill_holes", heap_fill_holes, METH_NOARGS, NULL },
    { "make_private", shared_make_private, METH_VARARGS, NULL },
    { "drive", drive, METH_VARARGS, NULL },
    { "compile", compile, METH_VARARGS, NULL },
    { "settle_in", settle_in, METH_NOARGS, NULL },
    { "say_ready", job_say_ready, METH_O, NULL },
    { "receive_job", job_receive, METH_NOARGS, NULL },
    { "leave", leave, METH_O, NULL },
    { "attach_stdout", stdout_attach, METH_VARARGS, NULL },
    { "detach_stdout", stdout_detach, METH_NOARGS, NULL },
    { "write", stdout_write, METH_O, NULL },
    { "flush", stdout_flush, METH_NOARGS, NULL },
    { NULL },
};

PyObject *PyInit__native(void)
{
    static const struct python_slot no_gil_needed[] = { { PY_MOD_GIL, (void *)1 }, { 0 } };
    static struct {
        ssize_t references;
        void *type;
        struct python_module body;
    } usual = { 1, NULL, { .name = "_native", .methods = methods } };
    static struct {
        uint64_t owner;
        uint32_t flags, own_references;
        ssize_t shared_references;
        void *type;
        struct python_module body;
    } free_threaded = { .own_references = UINT32_MAX,
                        .body = { .name = "_native", .methods = methods, .slots = no_gil_needed } };
    bool has_gil = !strstr(Py_GetVersion(), "free-threading");
    removal_look_first();
    return PyModuleDef_Init(has_gil ? (void *)&usual : (void *)&free_threaded);
}
