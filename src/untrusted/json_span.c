#include "untrusted/json_span.h"

#include <string.h>

/* The offset just past the string that opens at `at`, or `size` if it never closes. */
static size_t string_end(const char *data, size_t size, size_t at)
{
    for (at++; at < size; at++) {
        if (data[at] == '"')
            return at + 1;
        at += data[at] == '\\';
    }
    return size;
}

void json_flatten(char *data, size_t size)
{
    for (size_t at = 0; at < size; at = data[at] == '"' ? string_end(data, size, at) : at + 1)
        if (data[at] == '\n' || data[at] == '\r' || data[at] == '\t')
            data[at] = ' ';
}

static bool ends_item(char c)
{
    return c == ',' || c == ':' || c == ']' || c == '}' || c == ' ';
}

/* What is left of a container always starts with the bracket, comma or colon before its next item. */
bool span_next(struct span *container, struct span *item)
{
    const char *data = container->data;
    size_t size = container->size, at = 0, depth = 0;
    while (at < size && data[at] == ' ')
        at++;
    if (at == size || !strchr("[{,:", data[at]))
        return false;
    for (at++; at < size && data[at] == ' ';)
        at++;
    size_t start = at;
    while (at < size && (depth > 0 || !ends_item(data[at]))) {
        depth += data[at] == '[' || data[at] == '{';
        depth -= data[at] == ']' || data[at] == '}';
        at = data[at] == '"' ? string_end(data, size, at) : at + 1;
    }
    *item = (struct span){ data + start, at - start };
    *container = (struct span){ data + at, size - at };
    return item->size > 0;
}

struct span span_plain_member(struct span object, const char *name)
{
    size_t size = strlen(name);
    if (!span_is(object, '{'))
        return (struct span){ 0 };
    for (struct span key, value; span_next(&object, &key) && span_next(&object, &value);)
        if (key.size == size + 2 && memcmp(key.data + 1, name, size) == 0)
            return value;
    return (struct span){ 0 };
}
