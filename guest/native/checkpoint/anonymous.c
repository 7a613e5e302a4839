/*
 * After a save, memory that was anonymous is a private mapping of a part. Two calls can tell the difference,
 * and allocators depend on both: madvise() would bring back the part's bytes where they expect zeros, and
 * mremap() would grow a mapping with more of the part. So the C library's two functions are made to jump
 * here.
 */
#include "native/checkpoint/checkpoint.h"

#include <stdarg.h>

/* A global, because those functions take no context. It is 0 until they have been redirected. */
static dev_t parts_device;
bool anonymous_may_be_wiped = true;

static int open_maps(void)
{
    return (int)syscall(SYS_openat, AT_FDCWD, "/proc/self/maps", O_RDONLY | O_CLOEXEC);
}

/* Unlike close(), it is no point at which a thread can be cancelled. */
static void close_maps(const int *fd)
{
    const int cause = errno;
    if (*fd >= 0)
        syscall(SYS_close, *fd);
    errno = cause;
}

#define AUTO_MAPS __attribute__((cleanup(close_maps)))

/* Returns whether any of the range is mapped from a part. With `must_clear`, that becomes new, zero memory.
 */
static bool find_parts(int maps_fd, uintptr_t start, uintptr_t end, bool must_clear)
{
    const int cause = errno;
    struct maps maps = { maps_fd };
    struct mapping mapping;
    bool has_found = false;
    end = roundup(end, (uintptr_t)getpagesize());
    for (char *line; (line = maps_next_line(&maps)) && maps_parse(line, &mapping) && mapping.start < end;) {
        const uintptr_t from = MAX(start, mapping.start), to = MIN(end, mapping.end);
        if (from >= to || mapping.device != parts_device)
            continue;
        has_found = true;
        if (must_clear && mmap(object_pointer(from), to - from, mapping.protection,
                               MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE, -1, 0) == MAP_FAILED)
            abort(); /* the program would go on with wrong bytes in its memory */
    }
    errno = cause;
    return has_found;
}

/* For bytes that may be discarded. The kernel takes MADV_FREE only for anonymous memory, so it is a quick
 * test.
 */
static bool may_be_of_a_part(uintptr_t start, size_t size)
{
    const int cause = errno;
    const bool is_anonymous = syscall(SYS_madvise, start, size, MADV_FREE) == 0;
    errno = cause;
    return !is_anonymous && start % (uintptr_t)getpagesize() == 0;
}

static int advise(void *address, size_t size, int advice)
{
    const uintptr_t start = (uintptr_t)address;
    if (advice == MADV_WIPEONFORK)
        anonymous_may_be_wiped = true;
    if ((advice == MADV_DONTNEED || advice == MADV_FREE) && may_be_of_a_part(start, size)) {
        AUTO_MAPS const int maps_fd = open_maps();
        if (maps_fd < 0) {
            errno = EAGAIN;
            return -1;
        }
        find_parts(maps_fd, start, start + size, true);
    }
    return (int)syscall(SYS_madvise, address, size, advice);
}

/* What was one mapping may now be several, which the kernel does not resize as one. */
static void *grow_by_copying(void *old, size_t old_size, size_t size)
{
    void *grown = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (grown != MAP_FAILED) {
        memcpy(grown, old, old_size);
        munmap(old, old_size);
    }
    return grown;
}

static void *remap(void *old, size_t old_size, size_t size, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    void *target = flags & ~MREMAP_MAYMOVE ? va_arg(rest, void *) : NULL;
    va_end(rest);
    const uintptr_t kept = roundup(old_size, (size_t)getpagesize());
    AUTO_MAPS const int maps_fd = size > kept ? open_maps() : -1;
    if (size > kept && maps_fd < 0) {
        errno = ENOMEM; /* realloc() then copies */
        return MAP_FAILED;
    }
    void *moved = object_pointer((uintptr_t)syscall(SYS_mremap, old, old_size, size, flags, target));
    if (size <= kept)
        return moved;
    if (moved != MAP_FAILED && may_be_of_a_part((uintptr_t)moved + kept, size - kept))
        find_parts(maps_fd, (uintptr_t)moved + kept, (uintptr_t)moved + size, true);
    if (moved == MAP_FAILED && errno == EFAULT && flags == MREMAP_MAYMOVE &&
        find_parts(maps_fd, (uintptr_t)old, (uintptr_t)old + kept, false))
        return grow_by_copying(old, old_size, size);
    return moved;
}

/* Overwrites the start of a function, which is longer than this jump in every C library. */
static int redirect(uintptr_t function, uintptr_t target)
{
#if defined(__x86_64__)
    const struct __attribute__((packed)) {
        uint8_t load[2];
        uintptr_t target;
        uint8_t jump[3];
    } code = { { 0x49, 0xBB }, target, { 0x41, 0xFF, 0xE3 } }; /* movabs $target, %r11; jmp *%r11 */
#else
    const struct __attribute__((packed)) {
        uint32_t instructions[3];
        uintptr_t target;
    } code = { { 0xD503245F, 0x58000050, 0xD61F0200 }, target }; /* bti c; ldr x16, target; br x16 */
#endif
    const uintptr_t page = function / (uintptr_t)getpagesize() * (uintptr_t)getpagesize();
    const size_t size = function + sizeof code - page;
    char *start = object_pointer(function);
    if (mprotect(object_pointer(page), size, PROT_READ | PROT_WRITE | PROT_EXEC) < 0)
        return -1;
    memcpy(start, &code, sizeof code);
    __builtin___clear_cache(start, start + sizeof code);
    return mprotect(object_pointer(page), size, PROT_READ | PROT_EXEC);
}

int anonymous_install(dev_t device)
{
    if (parts_device == 0 && (redirect((uintptr_t)madvise, (uintptr_t)advise) < 0 ||
                              redirect((uintptr_t)mremap, (uintptr_t)remap) < 0))
        return -1;
    parts_device = device;
    return 0;
}
