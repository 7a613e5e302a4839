/* The functions of the `_native` module; guest/_native.pyi describes them. */
#pragma once

#include "native/python.h"

#include <stdint.h>

PyObject *template_mock_fork(PyObject *module, PyObject *unused);
PyObject *template_refuse(PyObject *module, PyObject *why);
PyObject *template_serve(PyObject *module, PyObject *files);
PyObject *imports_hook(PyObject *module, PyObject *arguments);
PyObject *imports_changed_names(PyObject *module, PyObject *lists);
PyObject *imports_count_real(PyObject *module, PyObject *unused);
PyObject *imports_forget_module(PyObject *module, PyObject *native);
PyObject *imports_forget_pybind11(PyObject *module, PyObject *unused);
PyObject *heap_fill_holes(PyObject *module, PyObject *unused);
PyObject *job_send_ready(PyObject *module, PyObject *version);
PyObject *job_receive(PyObject *module, PyObject *unused);
PyObject *save_receive_parts(PyObject *module, PyObject *unused);
PyObject *save_session(PyObject *module, PyObject *arguments);
_Noreturn void restore_session(void);
PyObject *shared_make_private(PyObject *module, PyObject *arguments);
PyObject *spawn_command(PyObject *module, PyObject *arguments);
PyObject *spawn_name_service(PyObject *module, PyObject *unused);
PyObject *spawn_become_subreaper(PyObject *module, PyObject *unused);
PyObject *spawn_receive_socket(PyObject *module, PyObject *from);
PyObject *stdout_attach(PyObject *module, PyObject *arguments);
void stdout_map_spool(void);
uintptr_t stdout_spool_address(void);
void inherit_code_pages(void);
void removal_install_wrappers(void);
PyObject *stdout_detach(PyObject *module, PyObject *unused);
PyObject *stdout_write(PyObject *module, PyObject *data);
PyObject *stdout_flush(PyObject *module, PyObject *unused);

__attribute__((visibility("default"))) PyObject *PyInit__native(void);

void copy_ahead_find_heap(void);       /* in a template */
void copy_ahead_allow(uint64_t bytes); /* in a cell, just after the fork */
void copy_ahead_until_job(void);       /* in a cell, while it waits for its job */
