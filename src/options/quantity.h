/* Numbers with units, such as "512m". untrusted/option_text.h reads them. */
#pragma once

#include "options/options.h"

#define QUANTITY_TEXT_BYTES 32

struct unit {
    const char *spellings; /* separated by spaces; the first is the one that hutch writes */
    uint64_t factor;
};

struct quantity_kind {
    /* From largest to smallest. The last has no spelling, and applies to a number with no unit. */
    const struct unit *units;
    const char *example;
};

/* Indexed by the numeric members of enum option_type. */
extern const struct quantity_kind quantity_kinds[];

/* Writes text that quantity_parse() reads back exactly. */
void quantity_format(enum option_type type, uint64_t value, char text[QUANTITY_TEXT_BYTES]);
/* What a value of this type looks like, for an error message. */
const char *quantity_example(enum option_type type);
