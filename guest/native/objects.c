#include "native/objects.h"

#include <sys/mman.h>
#include <unistd.h>

static uintptr_t dynamic_value(const struct dl_phdr_info *object, long tag)
{
    FOR_EACH_SEGMENT (segment, object)
        for (const ElfW(Dyn) *entry = object_pointer(object->dlpi_addr + segment->p_vaddr);
             segment->p_type == PT_DYNAMIC && entry->d_tag != DT_NULL; entry++)
            if (entry->d_tag == tag)
                return entry->d_un.d_val;
    return 0;
}

/* glibc's loader has added the object's address to these already, and musl's has not. */
static const void *dynamic_table(const struct dl_phdr_info *object, long tag)
{
    uintptr_t value = dynamic_value(object, tag);
    return object_pointer(object_holds(object, PT_LOAD, value) ? value : object->dlpi_addr + value);
}

static void overwrite(const struct dl_phdr_info *object, uintptr_t entry, uintptr_t function)
{
    size_t size = (size_t)getpagesize();
    uintptr_t page = entry & ~(size - 1);
    if (*(uintptr_t *)object_pointer(entry) == function)
        return;
    bool is_read_only = object_holds(object, PT_GNU_RELRO, page + size - 1);
    if (is_read_only && mprotect(object_pointer(page), size, PROT_READ | PROT_WRITE) < 0)
        return;
    *(uintptr_t *)object_pointer(entry) = function;
    if (is_read_only)
        mprotect(object_pointer(page), size, PROT_READ);
}

static void relink(const struct dl_phdr_info *object, long table_tag, long size_tag, size_t first,
                   uintptr_t (*wrapper_for)(const char *name))
{
    const ElfW(Rela) *links = dynamic_table(object, table_tag);
    const ElfW(Sym) *symbols = dynamic_table(object, DT_SYMTAB);
    const char *names = dynamic_table(object, DT_STRTAB);
    size_t count = dynamic_value(object, size_tag) / sizeof *links;
    for (size_t i = first; i < count; i++) {
        const ElfW(Sym) *symbol = &symbols[ELF64_R_SYM(links[i].r_info)];
        uintptr_t function = symbol->st_shndx == SHN_UNDEF ? wrapper_for(names + symbol->st_name) : 0;
        if (function)
            overwrite(object, object->dlpi_addr + links[i].r_offset, function);
    }
}

void object_relink(const struct dl_phdr_info *object, uintptr_t (*wrapper_for)(const char *name))
{
    relink(object, DT_JMPREL, DT_PLTRELSZ, 0, wrapper_for);
    /* For a build with -fno-plt. The first DT_RELACOUNT entries are relative, and have no symbol. */
    relink(object, DT_RELA, DT_RELASZ, dynamic_value(object, DT_RELACOUNT), wrapper_for);
}
