/* The functions of the `_native` module; guest/_native.pyi describes them. */
#pragma once

#include "native/python.h"

#include <stdint.h>

PyObject *template_mock_fork(PyObject *module, PyObject *unused);
PyObject *template_serve(PyObject *module, PyObject *files);
PyObject *imports_hook(PyObject *module, PyObject *arguments);
PyObject *imports_changed_names(PyObject *module, PyObject *lists);
PyObject *imports_count_real(PyObject *module, PyObject *unused);
PyObject *imports_forget_module(PyObject *module, PyObject *native);
PyObject *imports_forget_pybind11(PyObject *module, PyObject *unused);
PyObject *heap_fill_holes(PyObject *module, PyObject *unused);
PyObject *job_say_ready(PyObject *module, PyObject *version);
PyObject *job_receive(PyObject *module, PyObject *unused);
PyObject *shared_make_private(PyObject *module, PyObject *arguments);
PyObject *stdout_attach(PyObject *module, PyObject *arguments);
void stdout_map_spool(void);
void inherit_code_pages(void);
void removal_look_first(void);
PyObject *stdout_detach(PyObject *module, PyObject *unused);
PyObject *stdout_write(PyObject *module, PyObject *data);
PyObject *stdout_flush(PyObject *module, PyObject *unused);

__attribute__((visibility("default"))) PyObject *PyInit__native(void);

/* In a template, then in a cell as it is forked, and then as it waits. */
void copy_ahead_find_heap(void);
void copy_ahead_allow(uint64_t bytes);
void copy_ahead_until_job(void);
