/*
 * A pair is two runs that take turns, such as tests and the solution that they test. Each has one tool, and
 * what one passes to it is the answer to the other's last call. The first run's first call starts the second
 * run. Once either has ended, the other's calls are answered with null.
 *
 * A run that waits in a tool has no slot, and is soon paused. So a pair needs only one slot at a time, and
 * each run's clock counts only its own turns.
 */
#pragma once

#include "supervisor/job.h"

/* Takes a PAIR message. Each run is answered under its own job number. */
void pair_begin(struct sandbox *sandbox, struct link *client, const struct frame *frame);
/* Takes the TOOL_CALL of a job that `is_paired`, and has given up its slot. */
void pair_pass(struct job *job, const char *call, size_t size);
/* The job is about to be freed. */
void pair_leave(struct job *job);
