/*
 * Makes cells inherit the page tables for the interpreter's code. A fork copies a file mapping's page tables
 * only if one of its pages was written to, so this writes to one. Otherwise each cell would take a page fault
 * for every stretch of code that it runs, which costs far more than copying the tables.
 */
#include "native/native.h"
#include "native/objects.h"

#include <sys/mman.h>
#include <unistd.h>

static void write_first_page(uintptr_t start, size_t size, int protection)
{
    uintptr_t page = start & ~((uintptr_t)getpagesize() - 1);
    volatile char *first = object_pointer(page);
    size += start - page;
    if (mprotect((void *)first, size, protection | PROT_WRITE) < 0)
        return;
    *first = *first;
    mprotect((void *)first, size, protection);
}

static int write_if_often_used(struct dl_phdr_info *object, size_t size, void *context)
{
    (void)size, (void)context;
    if (!object_holds(object, PT_LOAD, (uintptr_t)Py_GetVersion) &&
        !object_holds(object, PT_LOAD, (uintptr_t)getpid) &&
        !object_holds(object, PT_LOAD, (uintptr_t)write_first_page))
        return 0;
    /* Take the code and the constants after it. The segments before the code are only for the loader. */
    bool is_past_tables = false;
    FOR_EACH_SEGMENT (segment, object) {
        is_past_tables |= segment->p_type == PT_LOAD && (segment->p_flags & PF_X);
        if (segment->p_type == PT_LOAD && is_past_tables && !(segment->p_flags & PF_W))
            write_first_page(object->dlpi_addr + segment->p_vaddr, segment->p_memsz,
                             segment->p_flags & PF_X ? PROT_READ | PROT_EXEC : PROT_READ);
    }
    return 0;
}

void inherit_code_pages(void)
{
    dl_iterate_phdr(write_if_often_used, NULL);
}
