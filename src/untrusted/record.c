#include "untrusted/record.h"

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

bool record_field(struct record record, const char *name, struct field *field)
{
    return record_find(&record, name, field);
}

struct record record_nested(struct record record, const char *name)
{
    struct field field;
    return record_find(&record, name, &field) ? (struct record){ field.data, field.size }
                                              : (struct record){ 0 };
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
