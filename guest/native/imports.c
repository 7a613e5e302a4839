/* The hook on imports that guest/imports.py describes, and what warm imports need done in C. */
#include "native/native.h"

#include <stdbool.h>
#include <string.h>

/* A global, because a process has one import system. */
static struct {
    PyObject *original, *loaded, *providers, *adjusters;
    long real_imports;
} hook;

static bool is_none(PyObject *object)
{
    PyObject *none = python_none();
    Py_DecRef(none);
    return object == none;
}

static PyObject *find_and_load(PyObject *unused, PyObject *arguments)
{
    (void)unused;
    PyObject *name = PyTuple_GetItem(arguments, 0);
    if (!name)
        return NULL;
    bool is_new = !PyDict_GetItem(hook.loaded, name);
    PyObject *provider = is_new ? PyDict_GetItem(hook.providers, name) : NULL;
    if (provider) {
        PyObject *provided = PyObject_CallFunctionObjArgs(provider, name, NULL);
        if (!provided || !is_none(provided))
            return provided;
        Py_DecRef(provided);
    }
    hook.real_imports += is_new;
    PyObject *module = PyObject_CallObject(hook.original, arguments);
    PyObject *adjuster = module && is_new ? PyDict_GetItem(hook.adjusters, name) : NULL;
    if (!adjuster)
        return module;
    PyObject *adjusted = PyObject_CallFunctionObjArgs(adjuster, module, NULL);
    if (!adjusted)
        Py_DecRef(module);
    Py_DecRef(adjusted);
    return adjusted ? module : NULL;
}

PyObject *imports_hook(PyObject *module, PyObject *arguments)
{
    static const struct python_method method = { "_find_and_load", find_and_load, METH_VARARGS, NULL };
    PyObject *importlib;
    (void)module;
    if (!PyArg_ParseTuple(arguments, "OOOO", &importlib, &hook.loaded, &hook.providers, &hook.adjusters))
        return NULL;
    Py_IncRef(arguments);
    hook.original = PyDict_GetItemString(importlib, method.name);
    Py_IncRef(hook.original);
    PyObject *function = PyCMethod_New(&method, NULL, NULL, NULL);
    int set = function ? PyDict_SetItemString(importlib, method.name, function) : -1;
    Py_DecRef(function);
    return set < 0 ? NULL : Py_BuildValue("i", 1);
}

PyObject *imports_count_real(PyObject *module, PyObject *unused)
{
    (void)module, (void)unused;
    return Py_BuildValue("l", hook.real_imports);
}

/* Compares addresses and changes no reference count, so that a cell copies none of the pages it reads. */
static bool is_same(PyObject *dictionary, PyObject *copy)
{
    PyObject *keys[2], *values[2];
    ssize_t at[2] = { 0, 0 };
    if (PyDict_Size(dictionary) != PyDict_Size(copy))
        return false;
    while (PyDict_Next(dictionary, &at[0], &keys[0], &values[0]) &&
           PyDict_Next(copy, &at[1], &keys[1], &values[1]))
        if (keys[0] != keys[1] || values[0] != values[1])
            return false;
    return true;
}

static int append_change(PyObject *changes, PyObject *watched, PyObject *key)
{
    PyObject *change = Py_BuildValue("(OO)", watched, key);
    int appended = change ? PyList_Append(changes, change) : -1;
    Py_DecRef(change);
    return appended;
}

static int append_changes(PyObject *changes, PyObject *watched)
{
    PyObject *now = PyList_GetItem(watched, 1), *before = PyList_GetItem(watched, 2), *key, *value;
    if (is_same(now, before))
        return 0;
    for (ssize_t at = 0; PyDict_Next(now, &at, &key, &value);)
        if (PyDict_GetItem(before, key) != value && append_change(changes, watched, key) < 0)
            return -1;
    for (ssize_t at = 0; PyDict_Next(before, &at, &key, NULL);)
        if (!PyDict_GetItem(now, key) && append_change(changes, watched, key) < 0)
            return -1;
    return 0;
}

PyObject *imports_changed_names(PyObject *module, PyObject *lists)
{
    (void)module;
    PyObject *changes = PyList_New(0);
    for (ssize_t i = 0; changes && i < PyList_Size(lists); i++) {
        PyObject *list = PyList_GetItem(lists, i);
        for (ssize_t j = 0; j < PyList_Size(list); j++) {
            if (append_changes(changes, PyList_GetItem(list, j)) < 0) {
                Py_DecRef(changes);
                return NULL;
            }
        }
    }
    return changes;
}

PyObject *imports_forget_module(PyObject *module, PyObject *native)
{
    (void)module;
    void *definition = PyModule_GetDef(native);
    if (!definition || (PyState_FindModule(definition) && PyState_RemoveModule(definition) < 0))
        return NULL;
    return python_none();
}

static void remove_pybind11_entries(PyObject *dictionary)
{
    static const char prefix[] = "__pybind11_"; /* its registry of types, and its cache of modules */
    PyObject *key;
    for (ssize_t at = 0; dictionary && PyDict_Next(dictionary, &at, &key, NULL);) {
        const char *text = PyUnicode_AsUTF8AndSize(key, NULL);
        if (text && strncmp(text, prefix, strlen(prefix)) == 0) {
            Py_IncRef(PyDict_GetItem(dictionary, key)); /* the modules that are loaded still use it */
            at = PyDict_DelItem(dictionary, key) == 0 ? 0 : at;
        }
        PyErr_Clear();
    }
}

PyObject *imports_forget_pybind11(PyObject *module, PyObject *unused)
{
    (void)module, (void)unused;
    remove_pybind11_entries(PyInterpreterState_GetDict(PyInterpreterState_Get()));
    remove_pybind11_entries(PyEval_GetBuiltins()); /* where older versions keep it */
    return python_none();
}
