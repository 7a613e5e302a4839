/* A record is a series of fields: name, NUL, uint32_t size, that many bytes, NUL. Names may repeat. */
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

/* False at the end, and at damage, which leaves `record->size` above zero. */
bool record_next(struct record *record, struct field *field);
/* The next field called `name`. */
bool record_find(struct record *record, const char *name, struct field *field);
/* The first field called `name`, or NULL. */
const char *record_text(struct record record, const char *name);
void record_texts(struct record record, const char *name, struct strings *list);
bool record_valid(struct record record);

/* Splits "text NUL rest" in two; `rest->name` is the text. False if there is no NUL. */
bool pair_split(const char *data, size_t size, struct field *rest);

void record_add(struct buffer *record, const char *name, const void *data, size_t size);
void record_add_text(struct buffer *record, const char *name, const char *text);
void record_add_texts(struct buffer *record, const char *name, const struct strings *list);
/* Adds a field that pair_split() reads. */
void record_add_pair(struct buffer *record, const char *name, const char *text, const void *data,
                     size_t size);
