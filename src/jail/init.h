/* A cell's init: it makes the cell's namespaces ready, then holds them until it is killed. */
#pragma once

#include "jail/note.h"
#include "wire/record.h"

#include <sched.h>

#define NAMESPACE_FLAGS                                                                                      \
    (CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS)

/* Acts on NOTE_BUILD. The supervisor hears NOTE_BUILT from the new process, or NOTE_FAILED. */
void init_start(int notes_fd, const struct note *note, struct record plan);
/*
 * Starts an init before the root is built, so that its network namespace, which is slow to make, is made
 * meanwhile. Returns a socket to which one NOTE_BUILD may be sent once the root is finished, or -1.
 */
int init_start_early(int notes_fd, struct record plan);
