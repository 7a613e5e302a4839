/* The harmless programs with which `hutch doctor` tries each layer. */
#pragma once

#include "hutch.h"

#include <stdbool.h>

struct probe {
    const char *name;
    bool required;     /* without it nothing runs */
    const char *shows; /* what its success shows */
    const char *code;
    const char *status; /* that it must end with; NULL for "ok" */
    const char *run_option[2];
    const char *sandbox_option[2]; /* if set, it gets a Sandbox of its own */
    const char *fix;               /* for when it ends otherwise */
    const char *caveat[2];         /* a layer, as JSON, and what to say if that is in force */
    const char *monitor;           /* for microvm, if not the default */
    bool needs_namespaces;
};

/* The first shows only that a Sandbox starts. Ends with an entry whose name is NULL. */
extern const struct probe probes[];

void probe_describe(const struct probe *probe, hutch_job *job);
