/* The agent's native helper. It runs in the guest's process, so nothing here is a security measure. */
#include "native/native.h"

#include "protocol/frames.h"
#include "protocol/layout.h"

#include <fcntl.h>
#include <poll.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* After GUEST_EXIT, wait this long for the supervisor to kill the process, then exit anyway. */
enum {
    EXIT_WAIT_MS = 20
};

/* It is a global because an atexit() handler takes no argument. */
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

/* Exit handlers run in reverse order, and ours never returns. So the handlers of libraries that the program
 * loads still run, and those inherited from the template do not. */
static PyObject *init_cell(PyObject *module, PyObject *unused)
{
    (void)module, (void)unused;
    fcntl(GUEST_CONTROL_FD, F_SETFD, FD_CLOEXEC);
    stdout_map_spool();
    (void)atexit(announce_exit);
    return python_none();
}

static PyObject *exit_fast(PyObject *module, PyObject *code)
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

static PyObject *overwrite_variable(PyObject *module, PyObject *arguments)
{
    const char *name, *value;
    (void)module;
    if (!PyArg_ParseTuple(arguments, "yy", &name, &value))
        return NULL;
    char *old = getenv(name);
    if (old && strlen(old) == strlen(value))
        memcpy(old, value, strlen(value) + 1);
    return python_none();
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
    { "refuse", template_refuse, METH_O, NULL },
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
    { "overwrite_variable", overwrite_variable, METH_VARARGS, NULL },
    { "init_cell", init_cell, METH_NOARGS, NULL },
    { "send_ready", job_send_ready, METH_O, NULL },
    { "receive_job", job_receive, METH_NOARGS, NULL },
    { "receive_parts", save_receive_parts, METH_NOARGS, NULL },
    { "save", save_session, METH_VARARGS, NULL },
    { "spawn", spawn_command, METH_VARARGS, NULL },
    { "name_service", spawn_name_service, METH_NOARGS, NULL },
    { "become_subreaper", spawn_become_subreaper, METH_NOARGS, NULL },
    { "receive_socket", spawn_receive_socket, METH_O, NULL },
    { "exit_fast", exit_fast, METH_O, NULL },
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
    removal_install_wrappers();
    return PyModuleDef_Init(has_gil ? (void *)&usual : (void *)&free_threaded);
}
