/*
 * The few names of CPython's stable ABI that the helper uses. They are declared here so that building needs
 * no interpreter's headers, and one build loads in every version, with or without a GIL.
 */
#pragma once

#include <sys/types.h>

typedef struct python_object PyObject;
typedef PyObject *(*PyCFunction)(PyObject *self, PyObject *argument);

enum {
    METH_VARARGS = 1,
    METH_NOARGS = 4,
    METH_O = 8,
    PY_FILE_INPUT = 257,
    PY_MOD_GIL = 4
};

struct python_method {
    const char *name;
    PyCFunction function;
    int flags;
    const char *doc;
};

struct python_slot {
    int kind;
    void *value;
};

/* A PyModuleDef after its object header, whose size depends on the build. */
struct python_module {
    void *init;
    ssize_t index;
    void *copy;
    const char *name, *doc;
    ssize_t state_size;
    const struct python_method *methods;
    const struct python_slot *slots;
    void *traverse, *clear, *free;
};

PyObject *PyModuleDef_Init(void *definition);
const char *Py_GetVersion(void);
PyObject *Py_BuildValue(const char *format, ...);
int PyArg_ParseTuple(PyObject *arguments, const char *format, ...);
void Py_IncRef(PyObject *object);
void Py_DecRef(PyObject *object);
PyObject *PyObject_CallObject(PyObject *callable, PyObject *arguments);
PyObject *PyObject_CallFunctionObjArgs(PyObject *callable, ...);
PyObject *PyTuple_GetItem(PyObject *tuple, ssize_t index);
int PyList_Append(PyObject *list, PyObject *item);
PyObject *PyList_New(ssize_t size);
ssize_t PyList_Size(PyObject *list);
PyObject *PyList_GetItem(PyObject *list, ssize_t index);
PyObject *PyDict_New(void);
ssize_t PyDict_Size(PyObject *dict);
int PyDict_Next(PyObject *dict, ssize_t *at, PyObject **key, PyObject **value);
PyObject *PyDict_GetItemString(PyObject *dict, const char *key);
int PyDict_SetItemString(PyObject *dict, const char *key, PyObject *value);
int PyDict_DelItem(PyObject *dict, PyObject *key);
PyObject *PyDict_GetItem(PyObject *dict, PyObject *key);
int PyDict_SetItem(PyObject *dict, PyObject *key, PyObject *value);
PyObject *PyUnicode_InternFromString(const char *text);
const char *PyUnicode_AsUTF8AndSize(PyObject *text, ssize_t *size);
PyObject *PyCMethod_New(const struct python_method *method, PyObject *self, PyObject *module, PyObject *type);
void *PyObject_Malloc(size_t size);
void *PyInterpreterState_Get(void);
void *PyModule_GetDef(PyObject *module);
PyObject *PyState_FindModule(void *definition);
int PyState_RemoveModule(void *definition);
PyObject *PyInterpreterState_GetDict(void *interpreter);
PyObject *PyEval_GetBuiltins(void);
PyObject *PyLong_FromSsize_t(ssize_t number);
long PyLong_AsLong(PyObject *number);
PyObject *PyBytes_FromStringAndSize(const char *bytes, ssize_t size);
int PyBytes_AsStringAndSize(PyObject *object, char **bytes, ssize_t *size);
PyObject *Py_CompileString(const char *source, const char *filename, int start);
void PyErr_Clear(void);
void PyErr_Fetch(PyObject **type, PyObject **value, PyObject **traceback);
void PyErr_NormalizeException(PyObject **type, PyObject **value, PyObject **traceback);
int PyException_SetTraceback(PyObject *exception, PyObject *traceback);
void *PyEval_SaveThread(void);
void PyEval_RestoreThread(void *thread);
void PyOS_BeforeFork(void);
void PyOS_AfterFork_Parent(void);
void PyOS_AfterFork_Child(void);

static inline PyObject *python_none(void)
{
    return Py_BuildValue("");
}
