/* A cell's init: it makes the cell's namespaces ready, then holds them until it is killed. */
#pragma once

#include "jail/note.h"
#include "wire/record.h"

#include <sched.h>

#define NAMESPACE_FLAGS                                                                                      \
    (CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS)

/* Acts on NOTE_BUILD. The supervisor hears NOTE_BUILT from the new process, or NOTE_FAILED. */
void init_start(int notes_fd, const struct note *note, struct record plan);
