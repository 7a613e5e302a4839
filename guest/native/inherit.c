/*
 * A fork copies the page tables of a file's mapping only if some page of it was written to. Without them each
 * cell takes a fault for every stretch of the interpreter's code that it runs, and a fault costs far more.
 */
#include "native/native.h"
#include "native/objects.h"

#include <sys/mman.h>
#include <unistd.h>

static void mark(uintptr_t start, size_t size, int protection)
{
    uintptr_t page = start & ~((uintptr_t)getpagesize() - 1);
    volatile char *first = object_pointer(page);
    size += start - page;
    if (mprotect((void *)first, size, protection | PROT_WRITE) < 0)
        return;
    *first = *first;
    mprotect((void *)first, size, protection);
}

static int mark_if_hot(struct dl_phdr_info *object, size_t size, void *context)
{
    (void)size, (void)context;
    if (!object_holds(object, PT_LOAD, (uintptr_t)Py_GetVersion) &&
        !object_holds(object, PT_LOAD, (uintptr_t)getpid) && !object_holds(object, PT_LOAD, (uintptr_t)mark))
        return 0;
    /* Constants follow the code. What comes before it is for the loader alone. */
    bool is_past_tables = false;
    FOR_EACH_PART (part, object) {
        is_past_tables |= part->p_type == PT_LOAD && (part->p_flags & PF_X);
        if (part->p_type == PT_LOAD && is_past_tables && !(part->p_flags & PF_W))
            mark(object->dlpi_addr + part->p_vaddr, part->p_memsz,
                 part->p_flags & PF_X ? PROT_READ | PROT_EXEC : PROT_READ);
    }
    return 0;
}

void inherit_code_pages(void)
{
    dl_iterate_phdr(mark_if_hot, NULL);
}
