/* Starting a supervisor and connecting to it. */
#pragma once

#include "base/error.h"

#include <sys/types.h>

struct supervisor_process {
    pid_t pid;
    int door_fd; /* new connections are passed through it; when it closes, the Sandbox ends */
};

/* One or the other. */
struct launcher {
    const char *program; /* the hutch binary */
    int (*main)(int argc,
                char **argv); /* for a caller that is that binary, with one thread: it need only fork */
};

int supervisor_launch(struct supervisor_process *process, const struct launcher *launcher, struct error *err);
/* A new blocking stream socket that speaks wire/protocol.h. Safe from several threads. */
int supervisor_connect(const struct supervisor_process *process, struct error *err);
/* Ends the Sandbox, and waits until its processes and cgroups are gone. */
void supervisor_stop(struct supervisor_process *process);
