/* Starting a supervisor and connecting to it. */
#pragma once

#include "base/error.h"

#include <sys/types.h>

struct supervisor_process {
    pid_t pid;
    int control_fd; /* new connections are passed through it; when it closes, the Sandbox ends */
};

/* How to start a supervisor. Set one of the two. */
struct launcher {
    const char *program; /* the path of the hutch binary */
    /* supervisor_main(), if the caller is that binary and has one thread: a fork is then enough. */
    int (*main)(int argc, char **argv);
};

int supervisor_launch(struct supervisor_process *process, const struct launcher *launcher, struct error *err);
/* A new blocking stream socket that speaks protocol/frames.h. Safe from several threads. */
int supervisor_connect(const struct supervisor_process *process, struct error *err);
/* Ends the Sandbox, and waits until its processes and cgroups are gone. */
void supervisor_stop(struct supervisor_process *process);
