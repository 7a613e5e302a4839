#include "base/files.h"
#include "native/checkpoint/checkpoint.h"
#include "protocol/layout.h"

#include <stdarg.h>
#include <stdio.h>

/* A global, because it lasts from one save to the next. */
static struct work *kept_work;

/* Its flags also keep the kernel from joining it to a neighbour, so memory_list() can leave it out whole. */
struct work *work_open(void)
{
    struct work *work = kept_work;
    if (work && madvise(work, sizeof *work, MADV_DONTFORK) == 0)
        return work;
    work =
        mmap(NULL, sizeof *work, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (work == MAP_FAILED)
        return NULL;
    madvise(work, sizeof *work, MADV_DONTFORK);
    madvise(work, sizeof *work, MADV_NOHUGEPAGE);
    work->known = &work->tables[0];
    work->found = &work->tables[1];
    return kept_work = work;
}

void work_forget(void)
{
    kept_work = NULL;
}

void control_send(enum message type, const void *data, size_t size)
{
    struct __attribute__((packed)) {
        struct frame_header header;
        char body[64];
    } frame = { { .size = (uint32_t)size, .type = type } };
    size_t first = MIN(size, sizeof frame.body);
    memcpy(frame.body, data, first);
    if (file_write_all(GUEST_CONTROL_FD, &frame, sizeof frame.header + first) < 0 ||
        file_write_all(GUEST_CONTROL_FD, (const char *)data + first, size - first) < 0)
        _exit(1);
}

void control_receive(void *data, size_t size)
{
    struct frame_header header;
    if (file_read_exactly(GUEST_CONTROL_FD, &header, sizeof header) < 0 || header.size != size ||
        file_read_exactly(GUEST_CONTROL_FD, data, size) < 0)
        _exit(1);
}

void store_flush(struct work *work)
{
    if (work->pending_bytes > 0)
        control_send(MSG_GUEST_STORE, work->pending, work->pending_bytes);
    work->pending_bytes = 0;
}

/* With no `data` it adds zeros. */
void store_add(struct work *work, const void *data, size_t size)
{
    work->stored_bytes += size;
    for (size_t done = 0, step; done < size; done += step) {
        step = MIN(size - done, sizeof work->pending - work->pending_bytes);
        if (data)
            memcpy(work->pending + work->pending_bytes, (const char *)data + done, step);
        else
            memset(work->pending + work->pending_bytes, 0, step);
        if ((work->pending_bytes += step) == sizeof work->pending)
            store_flush(work);
    }
}

struct blob store_begin(struct work *work, size_t alignment)
{
    store_add(work, NULL, roundup(work->stored_bytes, alignment) - work->stored_bytes);
    return (struct blob){ work->stored_bytes, 0, work->message.newest };
}

void store_end(const struct work *work, struct blob *blob)
{
    blob->size = work->stored_bytes - blob->offset;
}

struct blob store_blob(struct work *work, const void *data, size_t size)
{
    struct blob blob = store_begin(work, sizeof(uint64_t));
    store_add(work, data, size);
    store_end(work, &blob);
    return blob;
}

int work_refuse(struct work *work, const char *format, ...)
{
    char text[sizeof work->obstacles.text];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    return error_append(&work->obstacles, "%s%s", work->obstacles.text[0] ? "; " : "", text);
}

struct entry *entries_add(struct work *work, struct entries *list, struct entry entry, const char *text,
                          const char *second_text)
{
    size_t first = strlen(text) + 1, second = strlen(second_text) + 1;
    struct entry *added = (struct entry *)(list->data + list->size);
    entry.size = (uint32_t)roundup(sizeof entry + first + second, sizeof(uint64_t));
    if (entry.size > list->capacity - list->size) {
        work_refuse(work, "so many files");
        return NULL;
    }
    list->size += entry.size;
    *added = entry;
    memcpy(added->text, text, first);
    memcpy(added->text + first, second_text, second);
    return added;
}

const char *listing_next(struct listing *listing)
{
    for (;;) {
        errno = 0;
        if (listing->at >= listing->size) {
            listing->at = 0;
            listing->size = syscall(SYS_getdents64, listing->fd, listing->bytes, sizeof listing->bytes);
        }
        if (listing->size <= 0)
            return NULL;
        const struct dirent64 *entry = (const struct dirent64 *)(listing->bytes + listing->at);
        listing->at += entry->d_reclen;
        if (!text_equal(entry->d_name, ".") && !text_equal(entry->d_name, ".."))
            return entry->d_name;
    }
}
