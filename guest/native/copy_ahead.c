/*
 * Python writes to nearly every object that it reads, so most of a short run's time goes on copying the
 * template's pages, one fault at a time. So a cell that is waiting for a job copies them in advance.
 */
#include "native/native.h"

#include "base/buffer.h"
#include "base/cleanup.h"
#include "base/strings.h"
#include "native/objects.h"
#include "protocol/layout.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/param.h>

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif

enum {
    STEP_PAGES = 32, /* a job that comes meanwhile waits for one step at most */
    SPANS_MAX = 256,
    PRESENT_BIT = 63, /* in an entry of /proc/self/pagemap */
    MAPS_MAX_BYTES = 1 << 20,
};

/* The template's writable memory, with the spans that a job is most likely to touch first. */
static struct {
    struct span {
        uintptr_t start, end;
    } spans[SPANS_MAX];
    size_t count;
    uint64_t allowed_bytes;
} heap;

static void add_span(uintptr_t start, uintptr_t end)
{
    if (heap.count > 0 && heap.spans[heap.count - 1].end == start)
        heap.spans[heap.count - 1].end = end;
    else if (heap.count < SPANS_MAX)
        heap.spans[heap.count++] = (struct span){ start & ~((uintptr_t)getpagesize() - 1), end };
}

/* Leaves out what the template has reserved and never used, such as BLAS's buffers. */
static void add_used_parts(int pagemap_fd, struct span span)
{
    uint64_t entries[STEP_PAGES];
    size_t page = (size_t)getpagesize();
    for (uintptr_t at = span.start; at < span.end; at += STEP_PAGES * page) {
        size_t count = MIN(STEP_PAGES, (span.end - at) / page), present = 0;
        if (pread(pagemap_fd, entries, count * sizeof *entries, (off_t)(at / page * sizeof *entries)) !=
            (ssize_t)(count * sizeof *entries))
            return;
        for (size_t i = 0; i < count; i++)
            present += entries[i] >> PRESENT_BIT;
        if (2 * present > count)
            add_span(at, at + count * page);
    }
}

static int add_interpreter_data(struct dl_phdr_info *object, size_t size, void *context)
{
    (void)size, (void)context;
    if (!object_holds(object, PT_LOAD, (uintptr_t)Py_GetVersion))
        return 0;
    FOR_EACH_SEGMENT (segment, object) {
        if (segment->p_type == PT_LOAD && (segment->p_flags & PF_W))
            add_span(object->dlpi_addr + segment->p_vaddr,
                     object->dlpi_addr + segment->p_vaddr + segment->p_memsz);
    }
    return 1;
}

/* The kernel lists the newest mappings first, and they hold the blocks that a job allocates next. */
void copy_ahead_find_heap(void)
{
    static const char anonymous[] = " rw-p 00000000 00:00 0 ";
    AUTO_BUFFER struct buffer maps = { 0 };
    AUTO_CLOSE int fd = open("/proc/self/maps", O_RDONLY | O_CLOEXEC);
    AUTO_CLOSE int pagemap_fd = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
    struct span malloc_heap = { 0, 0 };
    heap.count = 0;
    dl_iterate_phdr(add_interpreter_data, NULL);
    if (fd < 0 || buffer_read_all(&maps, fd, MAPS_MAX_BYTES) < 0 || !maps.data)
        return;
    for (char *rest = maps.data, *line, *at; (line = strsep(&rest, "\n")) && *line;) {
        struct span span = { .start = strtoull(line, &at, 16) };
        span.end = strtoull(at + 1, &at, 16);
        if (strstr(at, "[heap]"))
            malloc_heap = span;
        else if (strncmp(at, anonymous, strlen(anonymous)) == 0 && !strchr(at, '['))
            add_used_parts(pagemap_fd, span);
    }
    add_used_parts(pagemap_fd, malloc_heap);
}

void copy_ahead_allow(uint64_t bytes)
{
    if (bytes > 0) /* a needless write would make the cell copy this page */
        heap.allowed_bytes = bytes;
}

void copy_ahead_until_job(void)
{
    struct pollfd job = { .fd = GUEST_CONTROL_FD, .events = POLLIN };
    size_t step = STEP_PAGES * (size_t)getpagesize();
    uint64_t copied = 0;
    for (const struct span *span = heap.spans; span < heap.spans + heap.count; span++) {
        for (uintptr_t at = span->start; at < span->end; at += step) {
            if (copied >= heap.allowed_bytes || poll(&job, 1, 0) != 0)
                return;
            size_t size = MIN(step, span->end - at);
            madvise(object_pointer(at), size, MADV_POPULATE_WRITE);
            copied += size;
        }
    }
}
