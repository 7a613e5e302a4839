/* Writes records; untrusted/record.h reads them. A record is a series of fields: name, NUL, uint32_t size,
 * that many bytes, NUL. Names may repeat. */
#pragma once

#include "base/buffer.h"
#include "base/strings.h"

struct field {
    const char *name;
    const char *data; /* followed by a NUL, and may hold others */
    size_t size;
};

/* The unread part of a record. */
struct record {
    const char *data;
    size_t size;
};

static inline struct record record_of(const struct buffer *buffer)
{
    return (struct record){ buffer->data, buffer->size };
}

void record_add(struct buffer *record, const char *name, const void *data, size_t size);
void record_add_text(struct buffer *record, const char *name, const char *text);
void record_add_number(struct buffer *record, const char *name, uint64_t number);
void record_add_texts(struct buffer *record, const char *name, const struct strings *list);
/* Adds a field that pair_split() reads. */
void record_add_pair(struct buffer *record, const char *name, const char *text, const void *data,
                     size_t size);
