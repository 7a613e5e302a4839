/* The supervisor's side of the spawner. Each call waits for its answer. */
#pragma once

#include "base/buffer.h"
#include "base/fds.h"
#include "protocol/spawn.h"

#include <sys/types.h>

struct spawner_link {
    pid_t pid; /* 0 until it is started */
    int fd;
};

int spawner_start(struct spawner_link *spawner, struct error *err);
/* Adds the record's file to `fds`. */
int spawner_set_up(struct spawner_link *spawner, const struct buffer *record, struct fds *fds,
                   struct error *err);
/* Waits for the spawner to end all that it started, and to remove the Sandbox's cgroups. */
void spawner_close(struct spawner_link *spawner);

/* Returns the new process's pid. Sets `*pidfd` unless that is NULL. */
pid_t spawner_spawn(struct spawner_link *spawner, const struct spawn_request *request, const struct fds *fds,
                    int *pidfd, struct error *err);
int spawner_measure(struct spawner_link *spawner, pid_t pid, uint64_t *bytes);
/* These do nothing unless `pid` is above 0. Each process must be reaped, which also kills it. */
void spawner_kill(struct spawner_link *spawner, pid_t pid);
void spawner_reap(struct spawner_link *spawner, pid_t pid);
