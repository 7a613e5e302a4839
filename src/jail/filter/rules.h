/* What a guest may ask of the kernel. rules.c is the data; generate.c turns it into BPF at build time. */
#pragma once

#include <seccomp.h>
#include <stdbool.h>
#include <stddef.h>

/* Names are separated by spaces. One that the architecture lacks is left out. */
extern const char *const allowed_calls[];
/* These get EPERM. A call in neither list gets ENOSYS, which makes libraries fall back. */
extern const char *const forbidden_calls[];
/* All that the network proxy may call. */
extern const char *const proxy_calls[];

enum check_scope {
    SCOPE_ALL = 1,      /* the template and every guest */
    SCOPE_GUEST = 2,    /* guests, but not the template, which needs the call to make them */
    SCOPE_SAMPLED = 4,  /* guests that have no cgroup */
    SCOPE_MONITOR = 8,  /* a microVM's monitor, to which the others do not apply */
    SCOPE_PROXY = 16,   /* the network proxy, to which no other scope applies */
    SCOPE_SLOTTED = 32, /* guests inside gVisor */
};

#define CHECK_MAX_CASES 24

/* A further test on allowed calls. A case is up to three comparisons that must all hold. */
struct check {
    const char *calls;
    enum check_scope scope;
    int refusal; /* errno */
    enum {
        ALLOW_ONLY,
        REFUSE
    } effect; /* on calls that match a case; ALLOW_ONLY with none refuses all */
    struct scmp_arg_cmp cases[CHECK_MAX_CASES][3];
};

/* Ends with an entry whose `calls` is NULL. */
extern const struct check checks[];
