#include "wire/record.h"

bool pair_split(const char *data, size_t size, struct field *rest)
{
    const char *end = size ? memchr(data, '\0', size) : NULL;
    if (!end)
        return false;
    *rest = (struct field){ .name = data, .data = end + 1, .size = size - (size_t)(end + 1 - data) };
    return true;
}

bool record_next(struct record *record, struct field *field)
{
    struct field rest;
    uint32_t size;
    if (!pair_split(record->data, record->size, &rest) || rest.size < sizeof size)
        return false;
    memcpy(&size, rest.data, sizeof size);
    const char *data = rest.data + sizeof size;
    size_t left = rest.size - sizeof size;
    if (size >= left || data[size] != '\0')
        return false;
    *field = (struct field){ .name = rest.name, .data = data, .size = size };
    *record = (struct record){ data + size + 1, left - size - 1 };
    return true;
}

bool record_find(struct record *record, const char *name, struct field *field)
{
    while (record_next(record, field))
        if (text_equal(field->name, name))
            return true;
    return false;
}

const char *record_text(struct record record, const char *name)
{
    struct field field;
    return record_find(&record, name, &field) ? field.data : NULL;
}

void record_texts(struct record record, const char *name, struct strings *list)
{
    for (struct field field; record_find(&record, name, &field);)
        strings_add(list, field.data);
}

bool record_valid(struct record record)
{
    for (struct field field; record_next(&record, &field);)
        continue;
    return record.size == 0;
}

static void add_head(struct buffer *record, const char *name, size_t size)
{
    uint32_t stored = (uint32_t)size;
    buffer_add(record, name, strlen(name) + 1);
    buffer_add(record, &stored, sizeof stored);
}

void record_add(struct buffer *record, const char *name, const void *data, size_t size)
{
    add_head(record, name, size);
    buffer_add(record, data, size);
    buffer_add(record, "", 1);
}

void record_add_text(struct buffer *record, const char *name, const char *text)
{
    record_add(record, name, text, strlen(text));
}

void record_add_texts(struct buffer *record, const char *name, const struct strings *list)
{
    for (size_t i = 0; i < list->count; i++)
        record_add_text(record, name, list->items[i]);
}

void record_add_pair(struct buffer *record, const char *name, const char *text, const void *data, size_t size)
{
    add_head(record, name, strlen(text) + 1 + size);
    buffer_add(record, text, strlen(text) + 1);
    buffer_add(record, data, size);
    buffer_add(record, "", 1);
}
