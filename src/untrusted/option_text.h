/* Reads and checks the values of options, which may come from a client. */
#pragma once

#include "options/quantity.h"
#include "untrusted/record.h"

/* For a list, this adds an item. */
int options_set(struct options *options, const char *name, const char *value, struct error *err);
/* Sets an option for each field of the record, except those whose names start with an underscore. */
int options_load(struct options *options, struct record record, struct error *err);
/* `spec` must be a limit. */
int limits_set(struct limits *limits, const struct option_spec *spec, const char *value, struct error *err);
/* Checks a text option, or one item of a list such as a run's `env`, without storing it. */
int option_check_item(const struct option_spec *spec, const char *value, struct error *err);

/* Reads a number of that type, in its stored unit. One too large gives UINT64_MAX, and a negative one 0. */
bool quantity_parse(enum option_type type, const char *text, uint64_t *value);
/* NULL if `value` can name a folder of the guest's, or else a description of what was expected. */
const char *option_folder_fault(const char *value);
