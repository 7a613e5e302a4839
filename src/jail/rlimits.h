#pragma once

#include "jail/note.h"

int rlimits_apply(const struct cell_terms *terms);
/* A core limit of 1 is the one value that also stops a dump to a pipe, as to systemd-coredump. */
int rlimits_forbid_cores(void);
