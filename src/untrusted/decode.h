/*
 * Decodes the parts of a request to `hutch serve`. libevent decodes %XX escapes, and Jansson the escapes in
 * JSON strings. Base64 is done here: Nettle is under the LGPL, which a statically linked wheel would inherit,
 * and the constant-time coder of libsodium is about eight times slower.
 *
 * Finding the members of a JSON body is done here, in place, on text that json_check() has accepted.
 * Arguments must reach the guest unchanged, and memory must stay near the body's size. Jansson, json-c and
 * cJSON build a tree many times that size and lose large integers; YAJL rewrites lone surrogates; jsmn keeps
 * 16 bytes for each value. Forms are split here too, since libevent's splitter cuts a value at %00.
 */
#pragma once

#include "base/buffer.h"
#include "untrusted/json_span.h"

/* The size of the UTF-8 byte order mark at the start, if there is one. */
size_t decode_bom_bytes(const char *data, size_t size);
/* Checks that the body is one JSON object, and turns its line breaks into spaces. */
int decode_object(char *body, size_t size, struct span *object, struct error *err);
/* Appends the bytes. Either alphabet will do, with or without padding and line breaks. */
bool decode_base64(struct span text, struct buffer *bytes);
/* Appends the text with its %XX escapes decoded. */
void decode_percent(struct span text, bool plus_is_space, struct buffer *bytes);
/* Rewrites an application/x-www-form-urlencoded body as a JSON object of strings. */
void decode_form(struct span form, struct buffer *json);

/* The rest take a value out of checked JSON. */

/* Replaces what `text` holds with the string. False if it is none, or has a lone surrogate. */
bool span_text(struct span value, struct buffer *text);
/* The last member of that name; it is absent if there is none. */
struct span span_member(struct span object, const char *name);
