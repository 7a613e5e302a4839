/*
 * On a read-only mount the kernel refuses a removal before it looks for the name. So a program that tidies
 * away a file which may not be there, as with Path.unlink(missing_ok=True), would fail only in a cell. The
 * interpreter's calls go through these functions, which give the error that any other folder would.
 */
#include "native/native.h"
#include "native/objects.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static int remove_at(int folder_fd, const char *path, int flags)
{
    char target;
    int removed = unlinkat(folder_fd, path, flags);
    if (removed < 0 && errno == EROFS)
        errno = readlinkat(folder_fd, path, &target, 1) < 0 && errno == ENOENT ? ENOENT : EROFS;
    return removed;
}

static int remove_file(const char *path)
{
    return remove_at(AT_FDCWD, path, 0);
}

static int remove_folder(const char *path)
{
    return remove_at(AT_FDCWD, path, AT_REMOVEDIR);
}

static uintptr_t stand_in_for(const char *name)
{
    return strcmp(name, "unlink") == 0     ? (uintptr_t)remove_file
           : strcmp(name, "unlinkat") == 0 ? (uintptr_t)remove_at
           : strcmp(name, "rmdir") == 0    ? (uintptr_t)remove_folder
                                           : 0;
}

static uintptr_t dynamic_value(const struct dl_phdr_info *object, long tag)
{
    FOR_EACH_PART (part, object)
        for (const ElfW(Dyn) *entry = object_pointer(object->dlpi_addr + part->p_vaddr);
             part->p_type == PT_DYNAMIC && entry->d_tag != DT_NULL; entry++)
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

static void overwrite(const struct dl_phdr_info *object, uintptr_t slot, uintptr_t function)
{
    size_t size = (size_t)getpagesize();
    uintptr_t page = slot & ~(size - 1);
    bool is_sealed = object_holds(object, PT_GNU_RELRO, page + size - 1);
    if (is_sealed && mprotect(object_pointer(page), size, PROT_READ | PROT_WRITE) < 0)
        return;
    *(uintptr_t *)object_pointer(slot) = function;
    if (is_sealed)
        mprotect(object_pointer(page), size, PROT_READ);
}

static void relink(const struct dl_phdr_info *object, long table_tag, long size_tag, size_t first)
{
    const ElfW(Rela) *links = dynamic_table(object, table_tag);
    const ElfW(Sym) *symbols = dynamic_table(object, DT_SYMTAB);
    const char *names = dynamic_table(object, DT_STRTAB);
    size_t count = dynamic_value(object, size_tag) / sizeof *links;
    for (size_t i = first; i < count; i++) {
        const ElfW(Sym) *symbol = &symbols[ELF64_R_SYM(links[i].r_info)];
        uintptr_t function = symbol->st_shndx == SHN_UNDEF ? stand_in_for(names + symbol->st_name) : 0;
        if (function)
            overwrite(object, object->dlpi_addr + links[i].r_offset, function);
    }
}

static int relink_interpreter(struct dl_phdr_info *object, size_t size, void *context)
{
    (void)size, (void)context;
    if (!object_holds(object, PT_LOAD, (uintptr_t)Py_GetVersion))
        return 0;
    relink(object, DT_JMPREL, DT_PLTRELSZ, 0);
    /* For a build with -fno-plt. The entries that are counted come first, and name nothing. */
    relink(object, DT_RELA, DT_RELASZ, dynamic_value(object, DT_RELACOUNT));
    return 1;
}

void removal_look_first(void)
{
    dl_iterate_phdr(relink_interpreter, NULL);
}
