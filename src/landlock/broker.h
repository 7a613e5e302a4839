/*
 * The broker is the ancestor of all that a Sandbox starts under landlock isolation. It reaps orphans, and as
 * an ancestor it may read a guest's memory, which it needs to see the arguments of a call. To the supervisor
 * it is the cell factory: it makes each cell's folder and rules itself, and passes the orders to fork on to
 * factory.c.
 */
#pragma once

#include "landlock/rules.h"

#include <linux/seccomp.h>

/* What the supervisor sends on the socket for calls, with the listener. The factory sends the listener there
 * first. */
struct forwarded_call {
    struct seccomp_notif call;
    uint64_t tag;
};

struct broker {
    const char *top; /* the Sandbox's folder */
    struct record plan;
    struct rules rules;
    int top_fd, proc_fd, proof_fd;
    int calls_fd, factory_fd;
    pid_t factory, sampler; /* `sampler` is 0 if there is none */
};

/* In broker.c. Confines the broker, and returns when the supervisor, the factory or the sampler has gone. */
int broker_serve(struct broker *broker, struct error *err);

/* In broker_calls.c. */
void broker_answer(const struct broker *broker, int listener_fd, const struct forwarded_call *forwarded);
/* Returns a socket with the abstract name `name`, which only the cell with this folder can reach. */
int broker_bind_abstract(int folder_fd, const char *name);

/* In factory.c. Forks the factory, and sets `factory` and `factory_fd`. */
int broker_start_factory(struct broker *broker);
