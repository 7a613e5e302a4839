#include "base/buffer.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

char *buffer_reserve(struct buffer *buffer, size_t extra)
{
    if (buffer->failed || extra >= BUFFER_MAX_BYTES - buffer->size) {
        buffer->failed = true;
        return NULL;
    }
    size_t needed = buffer->size + extra + 1;
    if (needed > buffer->capacity) {
        size_t capacity = buffer->capacity * 2 + 128 > needed ? buffer->capacity * 2 + 128 : needed;
        char *data = realloc(buffer->data, capacity);
        if (!data) {
            buffer->failed = true;
            return NULL;
        }
        data[buffer->size] = '\0';
        buffer->data = data;
        buffer->capacity = capacity;
    }
    return buffer->data + buffer->size;
}

void buffer_commit(struct buffer *buffer, size_t written)
{
    buffer->size += written;
    buffer->data[buffer->size] = '\0';
}

void buffer_add(struct buffer *buffer, const void *data, size_t size)
{
    char *room = buffer_reserve(buffer, size);
    if (!room || size == 0)
        return;
    memcpy(room, data, size);
    buffer_commit(buffer, size);
}

void buffer_add_text(struct buffer *buffer, const char *text)
{
    buffer_add(buffer, text, strlen(text));
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    char *text;
    va_list args;
    va_start(args, format);
    int size = vasprintf(&text, format, args);
    va_end(args);
    if (size < 0) {
        buffer->failed = true;
        return;
    }
    buffer_add(buffer, text, (size_t)size);
    free(text);
}

void buffer_drop_front(struct buffer *buffer, size_t size)
{
    if (size == 0)
        return;
    buffer->size -= size;
    memmove(buffer->data, buffer->data + size, buffer->size + 1);
}

int buffer_read_all(struct buffer *buffer, int fd, size_t max_bytes)
{
    enum {
        CHUNK = 64 * 1024
    };
    while (buffer->size <= max_bytes) {
        char *room = buffer_reserve(buffer, CHUNK);
        ssize_t got = room ? read(fd, room, CHUNK) : -1;
        if (got == 0)
            return 0;
        if (got > 0)
            buffer_commit(buffer, (size_t)got);
        else if (!room || errno != EINTR)
            return -1;
    }
    errno = EFBIG;
    return -1;
}

const char *buffer_text(const struct buffer *buffer)
{
    return buffer->data ? buffer->data : "";
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){ 0 };
}
