/* The guest's side of untrusted/spool.h: these replace the `write` and `flush` of sys.stdout.buffer. */
#include "native/native.h"

#include "base/clock.h"
#include "protocol/layout.h"
#include "untrusted/spool.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Lines go at once, as on a terminal, until a program has printed this many faster than one a millisecond. */
enum {
    BURST_LINES = 256
};

/* A global, because a process has one standard output. The GIL guards it. */
static struct {
    struct spool *spool; /* NULL in a forked child, which must not share it */
    PyObject *write, *flush;
    unsigned flushes_under_way;
    uint64_t budget_used_until_us; /* a rate limit: each flushed line moves this on by a millisecond */
} out;

PyObject *stdout_attach(PyObject *module, PyObject *arguments)
{
    (void)module;
    if (!PyArg_ParseTuple(arguments, "OO", &out.write, &out.flush))
        return NULL;
    Py_IncRef(out.write);
    Py_IncRef(out.flush);
    return python_none();
}

void stdout_map_spool(void)
{
    void *mapped = mmap(NULL, sizeof(struct spool), PROT_READ | PROT_WRITE, MAP_SHARED, GUEST_SPOOL_FD, 0);
    out.spool = mapped == MAP_FAILED ? NULL : mapped;
    out.budget_used_until_us = 0;
    close(GUEST_SPOOL_FD);
}

uintptr_t stdout_spool_address(void)
{
    return (uintptr_t)out.spool;
}

PyObject *stdout_detach(PyObject *module, PyObject *unused)
{
    (void)module, (void)unused;
    if (out.spool)
        munmap(out.spool, sizeof *out.spool);
    out.spool = NULL;
    return python_none();
}

/* Returns the result of `write`. Other threads may run meanwhile. */
static PyObject *write_through(PyObject *data)
{
    PyObject *written = PyObject_CallFunctionObjArgs(out.write, data, NULL);
    PyObject *flushed = written ? PyObject_CallFunctionObjArgs(out.flush, NULL) : NULL;
    if (!flushed)
        Py_DecRef(written);
    Py_DecRef(flushed);
    return flushed ? written : NULL;
}

static int empty_spool(void)
{
    uint64_t state = out.spool ? atomic_load(&out.spool->state) : 0;
    if (SPOOL_END(state) == 0)
        return 0;
    state = atomic_exchange(&out.spool->state,
                            ((state & ~(SPOOL_ONE_ROUND - 1)) + SPOOL_ONE_ROUND) | SPOOL_FLUSHING);
    out.flushes_under_way++;
    PyObject *data = PyBytes_FromStringAndSize(out.spool->data + SPOOL_START(state),
                                               (ssize_t)(SPOOL_END(state) - SPOOL_START(state)));
    PyObject *written = data ? write_through(data) : NULL;
    if (--out.flushes_under_way == 0 && out.spool)
        atomic_fetch_and(&out.spool->state, ~SPOOL_FLUSHING);
    Py_DecRef(data);
    Py_DecRef(written);
    return written ? 0 : -1;
}

static bool may_flush_a_line(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    uint64_t now_us = (uint64_t)now.tv_sec * US_PER_S + (uint64_t)now.tv_nsec / 1000;
    if (out.budget_used_until_us > now_us + BURST_LINES * US_PER_MS)
        return false;
    out.budget_used_until_us =
        (out.budget_used_until_us > now_us ? out.budget_used_until_us : now_us) + US_PER_MS;
    return true;
}

PyObject *stdout_write(PyObject *module, PyObject *data)
{
    char *bytes = NULL;
    ssize_t size = SPOOL_CAPACITY + 1;
    (void)module;
    if (PyBytes_AsStringAndSize(data, &bytes, &size) < 0)
        PyErr_Clear();
    bool ends_line = bytes && size > 0 && bytes[size - 1] == '\n';
    if (!bytes || size > SPOOL_CAPACITY)
        return empty_spool() < 0 ? NULL : write_through(data);
    while (out.spool && SPOOL_END(atomic_load(&out.spool->state)) + (size_t)size > SPOOL_CAPACITY)
        if (empty_spool() < 0)
            return NULL;
    if (!out.spool)
        return ends_line ? write_through(data) : PyObject_CallFunctionObjArgs(out.write, data, NULL);
    memcpy(out.spool->data + SPOOL_END(atomic_load(&out.spool->state)), bytes, (size_t)size);
    atomic_fetch_add(&out.spool->state, (uint64_t)size * SPOOL_ONE_BYTE);
    if (ends_line && may_flush_a_line() && empty_spool() < 0)
        return NULL;
    return PyLong_FromSsize_t(size);
}

PyObject *stdout_flush(PyObject *module, PyObject *unused)
{
    (void)module, (void)unused;
    return empty_spool() < 0 ? NULL : PyObject_CallFunctionObjArgs(out.flush, NULL);
}
