/*
 * Replaces this process's memory with the saved memory. It keeps all of its own state on the stack, below the
 * part that it overwrites. Each extent is replaced in one step, so the C library's data and the thread's own
 * are never missing, and are the same on both sides in what the calls here depend on.
 */
#include "native/checkpoint/checkpoint.h"
#include "native/native.h"

#include <alloca.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>

#ifndef MAP_DROPPABLE
#define MAP_DROPPABLE 0x08 /* Linux 6.11 */
#endif

enum {
    STACK_MARGIN_BYTES = 4096
};

struct replacing {
    int part_fd[CHECKPOINT_PARTS_MAX];
    const char *mapped_files;
    int file_fd;
    const struct mapped_file *file; /* that `file_fd` is open for */
};

static int read_exactly(int fd, void *data, uint64_t size, uint64_t offset)
{
    for (long got; size > 0; size -= (uint64_t)got, offset += (uint64_t)got, data = (char *)data + got)
        if ((got = syscall(SYS_pread64, fd, data, size, offset)) <= 0)
            return -1;
    return 0;
}

static int map(const struct extent *extent, int protection, int flags, int fd, uint64_t offset)
{
    return syscall(SYS_mmap, extent->start, extent->end - extent->start, protection,
                   flags | MAP_FIXED | MAP_NORESERVE, fd, offset) == -1
               ? -1
               : 0;
}

/* The host may have replaced a library since. The guest's own files have new inodes, and are not read-only.
 */
static bool is_replaced(int fd, const struct mapped_file *mapped)
{
    struct stat file;
    struct statfs system;
    return fd_status(fd, &file) == 0 && file.st_dev == mapped->device && file.st_ino != mapped->inode &&
           syscall(SYS_fstatfs, fd, &system) == 0 && (system.f_flags & ST_RDONLY);
}

static int open_file(struct replacing *replacing, const struct extent *extent)
{
    const struct mapped_file *file = (const struct mapped_file *)(replacing->mapped_files + extent->source);
    if (file == replacing->file && extent->kind == EXTENT_FILE)
        return replacing->file_fd;
    syscall(SYS_close, replacing->file_fd);
    long fd = extent->kind == EXTENT_SHARED_FILE ? syscall(SYS_openat, AT_FDCWD, file->path, O_RDWR) : -1;
    replacing->file = file;
    replacing->file_fd = (int)(fd < 0 ? syscall(SYS_openat, AT_FDCWD, file->path, O_RDONLY) : fd);
    return is_replaced(replacing->file_fd, file) ? -1 : replacing->file_fd;
}

/* Sampled limits refuse shared anonymous memory, and a removed file serves as well. */
static int map_shared_memory(const struct replacing *replacing, const struct extent *extent)
{
    const uintptr_t size = extent->end - extent->start;
    if (map(extent, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0) < 0) {
        int fd = (int)syscall(SYS_openat, AT_FDCWD, "/dev/shm", O_RDWR | O_TMPFILE, S_IRUSR | S_IWUSR);
        if (syscall(SYS_ftruncate, fd, size) < 0 ||
            map(extent, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0) < 0)
            return -1;
        syscall(SYS_close, fd);
    }
    return read_exactly(replacing->part_fd[extent->source], object_pointer(extent->start), size,
                        extent->offset) < 0
               ? -1
               : (int)syscall(SYS_mprotect, extent->start, size, extent->protection);
}

static int replace(struct replacing *replacing, const struct extent *extent)
{
    const uintptr_t size = extent->end - extent->start;
    const int protection = extent->protection;
    switch (extent->kind) {
    case EXTENT_ZERO:
        return map(extent, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    case EXTENT_WIPED:
        return map(extent, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) < 0
                   ? -1
                   : (int)syscall(SYS_madvise, extent->start, size, MADV_WIPEONFORK);
    case EXTENT_DROPPABLE:
        return map(extent, protection, MAP_DROPPABLE | MAP_ANONYMOUS, -1, 0);
    case EXTENT_PART:
        return map(extent, protection, MAP_PRIVATE, replacing->part_fd[extent->source], extent->offset);
    case EXTENT_FILE:
        return map(extent, protection, MAP_PRIVATE, open_file(replacing, extent), extent->offset);
    case EXTENT_SHARED_FILE:
        return map(extent, protection, MAP_SHARED, open_file(replacing, extent), extent->offset);
    case EXTENT_SHARED_MEMORY:
        return map_shared_memory(replacing, extent);
    case EXTENT_STACK:
        return read_exactly(replacing->part_fd[extent->source], object_pointer(extent->start), size,
                            extent->offset);
    default:
        return 0;
    }
}

/* It goes by way of a third place, since the old and the new may overlap. */
static int move_spool(const struct extent *target)
{
    const uintptr_t size = target->end - target->start;
    const int flags = MREMAP_MAYMOVE | MREMAP_FIXED;
    long room = syscall(SYS_mmap, NULL, 4 * size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    uintptr_t between = (uintptr_t)room + (target->start < (uintptr_t)room + size ? 3 * size : 0);
    return room == -1 || syscall(SYS_mremap, stdout_spool_address(), size, size, flags, between) == -1 ||
                   syscall(SYS_mremap, between, size, size, flags, target->start) == -1
               ? -1
               : 0;
}

static _Noreturn void give_up(const struct replacing *replacing, const struct extent *extent)
{
    char text[400] = "cannot map ";
    bool is_file = replacing->file && (extent->kind == EXTENT_FILE || extent->kind == EXTENT_SHARED_FILE);
    const char *what = is_file ? replacing->file->path : "its memory";
    memcpy(text + strlen(text), what, strnlen(what, sizeof text - 1 - strlen(text)));
    control_send(MSG_GUEST_REFUSED, text, strlen(text));
    _exit(1);
}

/* What lies below the stack's extent is the rest of the stack. */
static void replace_all(struct replacing *replacing, const struct extent *extents, size_t count)
{
    uintptr_t end = 0;
    for (const struct extent *each = extents; each < extents + count; each++)
        if (each->kind == EXTENT_SPOOL && move_spool(each) < 0)
            give_up(replacing, each);
    for (const struct extent *each = extents; each < extents + count; end = each++->end) {
        if (each->start > end && each->kind != EXTENT_STACK)
            syscall(SYS_munmap, end, each->start - end);
        if (replace(replacing, each) < 0)
            give_up(replacing, each);
    }
    syscall(SYS_close, replacing->file_fd);
}

static __attribute__((noinline)) int replace_from_below(const struct restoring *restoring,
                                                        const struct footer *footer,
                                                        const struct parts_message *message)
{
    const struct blob extents_blob = footer->extents, files_blob = footer->mapped_files;
    const struct parts_message own_message = *message;
    struct extent *extents = alloca(extents_blob.size);
    char *mapped_files = alloca(files_blob.size + 1);
    struct replacing replacing = { .mapped_files = mapped_files, .file_fd = -1 };
    const int newest_fd = restoring->part_fd[extents_blob.part];
    memcpy(replacing.part_fd, restoring->part_fd, sizeof replacing.part_fd);
    errno = ENOMEM;
    if (read_exactly(newest_fd, extents, extents_blob.size, extents_blob.offset) < 0 ||
        read_exactly(newest_fd, mapped_files, files_blob.size, files_blob.offset) < 0 ||
        (uintptr_t)syscall(SYS_brk, footer->program_break) != footer->program_break)
        return -1;
    replace_all(&replacing, extents, extents_blob.size / sizeof *extents);
    save_resume(&own_message, replacing.part_fd);
}

int memory_restore(const struct restoring *restoring, const struct footer *footer,
                   const struct parts_message *message)
{
    const uintptr_t here = (uintptr_t)__builtin_frame_address(0);
    volatile char *gap = alloca(here - MIN(here, footer->stack_start) + STACK_MARGIN_BYTES);
    gap[0] = 0;
    int result = replace_from_below(restoring, footer, message);
    return result + gap[0]; /* so that the gap is still there during the call */
}
