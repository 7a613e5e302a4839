/* Numbers with units, as people write them. */
#pragma once

#include "options/options.h"

#define QUANTITY_TEXT_BYTES 32

/* Reads a value of a numeric type, in the type's stored unit. Saturates; a value of zero or less gives 0. */
bool quantity_parse(enum option_type type, const char *text, uint64_t *value);
/* Writes text, such as "512m", that quantity_parse() reads back exactly. */
void quantity_format(enum option_type type, uint64_t value, char text[QUANTITY_TEXT_BYTES]);
/* What a value of this type looks like, for an error. */
const char *quantity_example(enum option_type type);
