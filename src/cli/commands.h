/* Each takes the arguments from its own name on, and returns the exit code. */
#pragma once

#include "cli/flags.h"

struct command {
    const char *name;
    int (*main)(int argc, char **argv);
    const char *summary;      /* NULL for one that only hutch itself starts */
    const struct flag *flags; /* its own, if it is written in C */
    bool takes_options;
};

/* Ends with an entry whose name is NULL. */
extern const struct command commands[];

extern const struct flag run_flags[], exec_flags[], doctor_flags[], serve_flags[];
int run_main(int argc, char **argv);
int exec_main(int argc, char **argv);
int doctor_main(int argc, char **argv);
int manual_main(int argc, char **argv);
int serve_main(int argc, char **argv);

/* These hand over to `python -m hutch._cli`; the first two parse the option table's flags for it. */
int python_main_interactive(int argc, char **argv);
int python_main_with_options(int argc, char **argv);
int python_main(int argc, char **argv);
