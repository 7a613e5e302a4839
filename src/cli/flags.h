/* Flags: those of the option table, and each command's own. */
#pragma once

#include "options/options.h"

#include <stdio.h>

#define EXIT_OWN_ERROR 125

struct flag {
    const char *name; /* without its dashes, or NULL if there is only a letter */
    char letter;
    const char *placeholder; /* NULL if it takes no value */
    const char *help;
};

struct flag_reader {
    char **arguments;        /* those still to read; ends with NULL */
    const struct flag *own;  /* ends with an entry that has no help */
    struct options *options; /* receives the table's flags; NULL if the command takes none */
    struct buffer *given;    /* if not NULL, a record of the table's flags as they were given */
    const char *value;       /* of the flag that was just returned */
};

enum {
    FLAGS_FAILED = -1,
    FLAGS_END = -2,     /* `arguments` is at the first that is not a flag, or past a "--" */
    FLAGS_HELP = -3,    /* -h or --help */
    FLAGS_UNKNOWN = -4, /* `arguments` is at the flag, and `err` says that it is unknown */
};

/* Reads up to the next of the command's own flags, and returns its index in `own`, or one of the above. */
int flags_next(struct flag_reader *reader, struct error *err);

struct flag flags_of_option(const struct option_spec *spec);
/* Lists the command's own flags, then the table's if `with_options`. */
void flags_print_help(const struct flag *own, bool with_options);
/* Prints an error, and returns EXIT_OWN_ERROR. */
int flags_report(const struct error *err);
