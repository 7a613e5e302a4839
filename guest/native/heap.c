/*
 * A heap that has been in use has free blocks scattered over many pages, and a cell that allocates one must
 * copy its whole page. So a template uses those blocks up, and its cells allocate from a few new pages.
 */
#include "native/native.h"

#include <stdint.h>
#include <stdlib.h>

enum {
    OBJECT_STEP_BYTES = 16,
    OBJECT_MAX_BYTES = 512, /* the interpreter leaves larger ones to malloc() */
    LARGE_BLOCK_BYTES = 528,
    RUN_BYTES = 4096,
    LARGE_RUN_BYTES = 64 * 1024,
    WASTE_MAX_BYTES = 4 << 20,
};

/* Allocates until `run_bytes` of blocks have come one after another. They are never freed. */
static void fill(void *(*allocate)(size_t), size_t size, size_t run_bytes)
{
    uintptr_t previous = 0;
    for (size_t run = 0, total = 0; run < run_bytes && total < WASTE_MAX_BYTES; total += size) {
        uintptr_t block = (uintptr_t)allocate(size);
        run = block - previous <= size + OBJECT_STEP_BYTES ? run + size : 0;
        previous = block;
    }
}

PyObject *heap_fill_holes(PyObject *module, PyObject *unused)
{
    (void)module, (void)unused;
    for (size_t size = OBJECT_STEP_BYTES; size <= OBJECT_MAX_BYTES; size += OBJECT_STEP_BYTES)
        fill(PyObject_Malloc, size, RUN_BYTES);
    fill(malloc, LARGE_BLOCK_BYTES, LARGE_RUN_BYTES);
    return python_none();
}
