/*
 * What each process may ask of the kernel. rules.c has the rules for guests, and each other process has a
 * file of its own. generate.c turns them into BPF at build time.
 */
#pragma once

#include <seccomp.h>
#include <stdbool.h>
#include <stddef.h>

/* Names are separated by spaces. One that the architecture lacks is left out. */
extern const char *const allowed_calls[];
/* These get EPERM. A call in neither list gets ENOSYS, which makes libraries fall back. */
extern const char *const forbidden_calls[];

enum check_scope {
    SCOPE_ALL = 1,     /* the template and every guest */
    SCOPE_GUEST = 2,   /* guests, but not the template, which needs the call to make them */
    SCOPE_SAMPLED = 4, /* guests that have no cgroup */
};

#define CHECK_MAX_CASES 24
/* The call waits for an answer on the filter's listener. */
#define ASK_SUPERVISOR (-1)

/* A further test on allowed calls. A case is up to three comparisons that must all hold. */
struct check {
    const char *calls;
    enum check_scope scope;
    int refusal; /* errno, or ASK_SUPERVISOR */
    enum {
        ALLOW_ONLY,
        REFUSE
    } effect; /* on calls that match a case; ALLOW_ONLY with none refuses all */
    struct scmp_arg_cmp cases[CHECK_MAX_CASES][3];
};

/* Ends with an entry whose `calls` is NULL. */
extern const struct check checks[];

struct filter_rules {
    const char *const *calls;       /* the allow-list, or NULL to allow all that the checks do not refuse */
    unsigned guest_scopes;          /* which of `checks` apply */
    const struct check *own_checks; /* these all apply, whatever their scope. May be NULL */
};

extern const struct filter_rules broker_rules, firecracker_rules, gvisor_rules, init_rules, jailer_rules,
    landlock_rules, landlock_guest_rules, landlock_guest_sampled_rules, monitor_rules, proxy_rules,
    sampler_rules, server_rules, supervisor_rules, vsock_rules;

/* clang-format off */
/* The kernel reads these arguments as 32 bits, so set high bits must not hide a value. */
#define BITS(arg, mask, value) { arg, SCMP_CMP_MASKED_EQ, mask, value }
#define IS(arg, value) BITS(arg, 0xFFFFFFFF, value)
#define INET(family, type, protocol) \
    { IS(0, family), BITS(1, 0xF, type), IS(2, 0) }, { IS(0, family), BITS(1, 0xF, type), IS(2, protocol) }
#define READ_LIMITS_ONLY { "prlimit64", SCOPE_ALL, EPERM, ALLOW_ONLY, { { { 2, SCMP_CMP_EQ, 0, 0 } } } }
#define CLONE_FORBIDDEN (CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | \
                         CLONE_NEWUTS | CLONE_NEWCGROUP | CLONE_PARENT)
/* clang-format on */
