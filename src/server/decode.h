/*
 * Reading what a client sent. JSON is read in place and no tree is built: a tree would take many times the
 * body's size, and Jansson's cannot hold the large integers and lone surrogates that Python values may.
 */
#pragma once

#include "base/buffer.h"

/* Bytes that belong to something else. One that is absent has no data. */
struct span {
    const char *data;
    size_t size;
};

/* The size of the UTF-8 byte order mark at the start, if there is one. */
size_t decode_bom_bytes(const char *data, size_t size);
/* Checks that the body is one JSON object, and turns its line breaks into spaces. */
int decode_object(char *body, size_t size, struct span *object, struct error *err);
/* Appends the bytes. Either alphabet will do, with or without padding and line breaks. */
bool decode_base64(struct span text, struct buffer *bytes);
/* Rewrites an application/x-www-form-urlencoded body as a JSON object of strings. */
void decode_form(struct span form, struct buffer *json);

/* The rest take a value out of checked JSON. */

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
/* Replaces what `text` holds with the string. False if it is none, or has a lone surrogate. */
bool span_text(struct span value, struct buffer *text);
/* The last member of that name; it is absent if there is none. */
struct span span_member(struct span object, const char *name);
