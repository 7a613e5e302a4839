/* The supervisor's own check that a spare is confined, made before it is given a job. */
#pragma once

#include "jail/note.h"

struct namespace_ids {
    ino_t inode[NS_COUNT];
};

/* From the first NS_COUNT descriptors. */
int inspect_namespaces(const struct fds *fds, struct namespace_ids *ids);
/* `guest_fd` is the guest's folder in the cell's /proc. */
int inspect_guest(int guest_fd, const struct namespace_ids *ids, const struct cell_terms *terms,
                  struct error *err);
