/* The program and the libraries that the loader has mapped. */
#pragma once

#include <link.h>
#include <stdbool.h>
#include <stdint.h>

/* NOLINTBEGIN(bugprone-macro-parentheses): `part` is a name to declare */
#define FOR_EACH_PART(part, object)                                                                          \
    for (const ElfW(Phdr) *part = (object)->dlpi_phdr; part < (object)->dlpi_phdr + (object)->dlpi_phnum;    \
         part++)
/* NOLINTEND(bugprone-macro-parentheses) */

static inline void *object_pointer(uintptr_t address)
{
    return (void *)address; /* NOLINT(performance-no-int-to-ptr): it is from the loader */
}

/* Whether the address is in one of the object's parts of that type, such as PT_LOAD. */
static inline bool object_holds(const struct dl_phdr_info *object, uint32_t type, uintptr_t address)
{
    FOR_EACH_PART (part, object)
        if (part->p_type == type && address - (object->dlpi_addr + part->p_vaddr) < part->p_memsz)
            return true;
    return false;
}
