/* Finds the parts of JSON that json_check() has accepted, in place. Nothing is built or decoded. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Bytes that belong to something else. One that is absent has no data. */
struct span {
    const char *data;
    size_t size;
};

/* Turns the line breaks and tabs between values into spaces, as json_check() wants. It takes any bytes. */
void json_flatten(char *data, size_t size);

static inline bool span_is(struct span value, char opener)
{
    return value.size > 0 && value.data[0] == opener;
}

/* True if the value is absent or null. */
static inline bool span_is_unset(struct span value)
{
    return value.size == 0 || span_is(value, 'n');
}

/* Takes the next item off an array. Of an object it gives a name, then its value, and so on. */
bool span_next(struct span *container, struct span *item);
/* The first member whose name is written just so, with no escapes; it is absent if there is none. */
struct span span_plain_member(struct span object, const char *name);
