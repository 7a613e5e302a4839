/* The one growable byte buffer. Zero-initialised, it is empty. */
#pragma once

#include "base/error.h"

#include <stdbool.h>
#include <stddef.h>

#define BUFFER_MAX_BYTES ((size_t)3 << 30)
#define AUTO_BUFFER __attribute__((cleanup(buffer_free)))

struct buffer {
    char *data; /* once allocated, always followed by a NUL that `size` does not count */
    size_t size;
    size_t capacity;
    bool failed; /* sticky: something did not fit, so callers may check once, at the end */
};

/* Returns room for `extra` bytes at the end, or NULL; buffer_commit() then counts those that were written. */
char *buffer_reserve(struct buffer *buffer, size_t extra);
void buffer_commit(struct buffer *buffer, size_t written);

void buffer_add(struct buffer *buffer, const void *data, size_t size);
void buffer_add_text(struct buffer *buffer, const char *text);
void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2);
void buffer_drop_front(struct buffer *buffer, size_t size);
/* Appends all that `fd` holds. Fails with EFBIG once the buffer is over `max_bytes`. */
int buffer_read_all(struct buffer *buffer, int fd, size_t max_bytes);
/* Never NULL. */
const char *buffer_text(const struct buffer *buffer);
void buffer_free(struct buffer *buffer);
