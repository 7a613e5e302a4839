#include "protocol/record.h"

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

void record_add_number(struct buffer *record, const char *name, uint64_t number)
{
    char text[24];
    text_format(text, sizeof text, "%zu", (size_t)number);
    record_add_text(record, name, text);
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
