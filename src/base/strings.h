/* Text and path helpers, and a list of owned strings. */
#pragma once

#include "base/error.h"

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

#define AUTO_STRINGS __attribute__((cleanup(strings_free)))

struct strings {
    char **items; /* once allocated, ends with NULL, as argv does */
    size_t count;
    bool failed; /* sticky, as in struct buffer */
};

void strings_add(struct strings *list, const char *text);
void strings_addf(struct strings *list, const char *format, ...) PRINTF_LIKE(2);
void strings_extend(struct strings *list, const struct strings *more);
bool strings_has(const struct strings *list, const char *text);
/* For a list of NAME=VALUE: adds one, in place of any of the same name. */
void strings_put_variable(struct strings *list, const char *variable);
void strings_free(struct strings *list);

static inline bool text_equal(const char *a, const char *b)
{
    return strcmp(a, b) == 0;
}

static inline bool text_starts(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* snprintf that fails, with ENAMETOOLONG, rather than cut. */
int text_format(char *out, size_t size, const char *format, ...) PRINTF_LIKE(3);

/* True if `path` is `folder` or lies beneath it. Both are normalised and absolute. */
bool path_within(const char *path, const char *folder);
/* Cuts the last component off, in place: "/a/b" becomes "/a", and "/a" becomes "". */
void path_cut_last(char *path);
void path_cut_final_slashes(char *path);
