/*
 * The one table of options, which flags, Python keywords, JSON keys and the C setter all go through. Its
 * source is options/table.toml. untrusted/option_text.h reads values from text.
 */
#pragma once

#include "base/buffer.h"
#include "options/table.h"
#include "protocol/record.h"

#include <stddef.h>

#define FOLDER_MAX_BYTES 256 /* of a path in `workdir`, `writable` or `overlays`, with its NUL */
#define AUTO_OPTIONS __attribute__((cleanup(options_free)))

struct option_spec {
    const char *name;
    enum option_type type;
    size_t offset;           /* of its value in struct options */
    const char *flag;        /* without its dashes */
    char letter;             /* a short flag, or 0 */
    const char *placeholder; /* stands for the value in help; NULL for a switch */
    const char *help;
    const char *fallback;                            /* the default as a user would write it, or NULL */
    const char *floor, *ceiling;                     /* a number's bounds, likewise */
    uint64_t default_amount, min_amount, max_amount; /* those three in the stored unit */
    const char *const *choices;                      /* the only values allowed, ending with NULL; or NULL */
    enum option_syntax syntax;
};

/* The limits come first. Ends with an entry whose name is NULL. */
extern const struct option_spec option_specs[];

const struct option_spec *option_find(const char *name);
/* Whether it is in struct limits, which a run may set for itself. */
bool option_is_limit(const struct option_spec *spec);
/* The flag of such a switch starts with "no-", and turns it off. */
bool option_is_on_by_default(const struct option_spec *spec);
/* Where its value is in `base`, which is a struct options or, for a limit, may be a struct limits. */
void *option_value(const void *base, const struct option_spec *spec);

/* Sets the defaults. If memory runs out, a text option is left NULL. */
#define ISOLATION_VARIABLE "HUTCH_ISOLATION"
/* What that variable says, unchecked, or else "container". */
const char *options_default_isolation(void);

void options_init(struct options *options);
void options_free(struct options *options);
/* Writes the record that options_load() reads. */
void options_save(const struct options *options, struct buffer *record);
/* The value of a duration, size, count or share, in its stored unit. */
uint64_t options_number(const struct options *options, const struct option_spec *spec);

/* `spec` must be a limit. */
uint64_t limits_get(const struct limits *limits, const struct option_spec *spec);
void limits_save(const struct limits *limits, struct buffer *record);
