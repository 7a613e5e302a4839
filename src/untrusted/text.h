/* Turning hostile bytes into text that is safe to put in JSON or on a terminal. */
#pragma once

#include "base/buffer.h"

#define TEXT_QUOTED_BYTES 700 /* of a log */

/*
 * Measures the character at `data`. If it is not valid UTF-8, sets `*valid` to false and returns the bytes
 * that one U+FFFD stands for, as Python's "replace" counts them. `size` is above zero.
 */
size_t utf8_step(const char *data, size_t size, bool *valid);
bool utf8_valid(const char *data, size_t size);

/* Adds a quoted JSON string, with invalid UTF-8 replaced. */
void text_add_json(struct buffer *out, const char *data, size_t size);
/* Adds a quoted JSON string that holds the bytes as base64. */
void text_add_base64(struct buffer *out, const char *data, size_t size);
/* Adds one line's worth of text, with invalid UTF-8 and control characters replaced. */
void text_add_printable(struct buffer *out, const char *data, size_t size);
/* Adds such lines to an error, with `separator` between them. Returns -1. */
int text_append_lines(struct error *err, const char *data, size_t size, const char *separator);
/* Ends an error with the last lines of a process's output, indented. */
void text_quote_log(struct error *err, const struct buffer *output);
