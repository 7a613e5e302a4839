/* The system call filters, compiled at build time from filter/rules.c. */
#pragma once

#include "protocol/packet.h"

#include <linux/filter.h>
#include <linux/seccomp.h>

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
    /* Each of these has its own file in confine/filter. */
    FILTER_SUPERVISOR,
    FILTER_SERVER,
    FILTER_PROXY,
    FILTER_INIT,
    FILTER_SAMPLER,
    FILTER_MONITOR,
    FILTER_FIRECRACKER, /* these three share a file */
    FILTER_JAILER,
    FILTER_VSOCK,
    FILTER_GVISOR,
    FILTER_BROKER,
    FILTER_LANDLOCK, /* for all that the broker starts. A guest adds one of the next two */
    FILTER_LANDLOCK_GUEST,
    FILTER_LANDLOCK_GUEST_SAMPLED,
    FILTER_COUNT,
};

#define SECCOMP_CALL_COUNT 512

struct seccomp_call {
    char name[28]; /* empty if unknown */
    int refusal;   /* errno */
};

extern const struct sock_fprog seccomp_programs[FILTER_COUNT];
extern const struct seccomp_call seccomp_calls[SECCOMP_CALL_COUNT];

enum filter seccomp_filter_for(const struct cell_config *config);
/* Returns -1, or 0, or for an EXPLAIN filter or FILTER_LANDLOCK the listener. Needs no_new_privs. */
int seccomp_install(enum filter filter);

/* Takes the call that waits on a listener. Returns 1, 0 if none waits, or -1 at the end. */
int seccomp_receive(int listener_fd, struct seccomp_notif *call);
/* False once the caller has gone, after which its pid may mean another process. */
bool seccomp_is_waiting(int listener_fd, const struct seccomp_notif *call);
/* Makes the call return 0, or fail with `failure` as its errno. */
void seccomp_answer(int listener_fd, const struct seccomp_notif *call, int failure);
/* Lets the kernel make the call. That is safe only if the decision did not depend on the caller's memory. */
void seccomp_let_through(int listener_fd, const struct seccomp_notif *call);
/* Refuses the call that waits on a listener. Returns 1 and its name, 0 if none waits, or -1 at the end. */
int seccomp_refuse_next(int listener_fd, char *name, size_t name_size);
