/* The program and the libraries that the loader has mapped. */
#pragma once

#include <link.h>
#include <stdbool.h>
#include <stdint.h>

/* NOLINTBEGIN(bugprone-macro-parentheses): `segment` is a name to declare */
#define FOR_EACH_SEGMENT(segment, object)                                                                    \
    for (const ElfW(Phdr) *segment = (object)->dlpi_phdr;                                                    \
         segment < (object)->dlpi_phdr + (object)->dlpi_phnum; segment++)
/* NOLINTEND(bugprone-macro-parentheses) */

static inline void *object_pointer(uintptr_t address)
{
    return (void *)address; /* NOLINT(performance-no-int-to-ptr): it is from the loader */
}

/* Whether the address is in one of the object's segments of that type, such as PT_LOAD. */
static inline bool object_holds(const struct dl_phdr_info *object, uint32_t type, uintptr_t address)
{
    FOR_EACH_SEGMENT (segment, object)
        if (segment->p_type == type && address - (object->dlpi_addr + segment->p_vaddr) < segment->p_memsz)
            return true;
    return false;
}

/* Where the object refers to another's function, points it at `wrapper_for` that name, unless that gives 0.
 */
void object_relink(const struct dl_phdr_info *object, uintptr_t (*wrapper_for)(const char *name));
