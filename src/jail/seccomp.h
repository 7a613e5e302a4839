/* The system call filters, compiled at build time from filter/rules.c. */
#pragma once

#include "jail/note.h"

#include <linux/filter.h>

enum filter {
    FILTER_TEMPLATE,
    /* A forked guest inherits the template's, so these hold only the difference, and load quickly. */
    FILTER_FORKED,
    FILTER_FORKED_SAMPLED,
    FILTER_FRESH,
    FILTER_FRESH_SAMPLED,
    /* As FRESH, but the supervisor gives each refusal, and so learns of it. */
    FILTER_EXPLAIN,
    FILTER_EXPLAIN_SAMPLED,
    FILTER_MONITOR, /* QEMU's */
    FILTER_PROXY,
    FILTER_SLOTTED, /* as FRESH_SAMPLED, and what only gVisor needs */
    FILTER_COUNT,
};

#define SECCOMP_CALL_COUNT 512

struct seccomp_call {
    char name[28]; /* empty if unknown */
    int refusal;   /* errno */
};

extern const struct sock_fprog seccomp_programs[FILTER_COUNT];
extern const struct seccomp_call seccomp_calls[SECCOMP_CALL_COUNT];

enum filter seccomp_filter_for(const struct cell_terms *terms);
/* Returns -1, or 0, or for an EXPLAIN filter the listener. Needs no_new_privs. */
int seccomp_install(enum filter filter);

/* Refuses the call that waits on a listener. Returns 1 and its name, 0 if none waits, or -1 at the end. */
int seccomp_refuse_next(int listener_fd, char *name, size_t name_size);
