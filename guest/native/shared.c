#include "native/native.h"

#include <string.h>
#include <sys/mman.h>

PyObject *shared_make_private(PyObject *module, PyObject *arguments)
{
    size_t start, size;
    (void)module;
    if (!PyArg_ParseTuple(arguments, "nn", &start, &size))
        return NULL;
    void *place = (void *)start; /* NOLINT(performance-no-int-to-ptr): it is from /proc/self/maps */
    void *copy = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (copy != MAP_FAILED && mprotect(place, size, PROT_READ) == 0) {
        memcpy(copy, place, size);
        copy = mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, place);
    }
    return Py_BuildValue("i", copy == place);
}
