/*
 * A guest has one user and one group, and the kernel will not copy up a file that has any other. So such
 * files of an overlay are copied when the root is built, into a layer that lies over the host's folder.
 */
#pragma once

#include "base/error.h"

#include <stdint.h>

/* A folder in which this many entries, taken from the top down, are all the guest's is not searched further.
 */
#define FOREIGN_SEARCH_ENTRIES 4096

/*
 * Copies what is readable in `source` but not this user's. Makes the folder `copies` only if it finds any.
 * Fails with ENOSPC if they would not fit in scratch space of `max_bytes`.
 */
int foreign_files_copy(const char *source, const char *copies, uint64_t max_bytes);
