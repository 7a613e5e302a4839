/* Landlock: the files that a process may open. For a guest it repeats the mounts' rules, as a second layer.
 */
#pragma once

#include "base/fds.h"

#include <stdbool.h>

/* 0 if this kernel has no Landlock that can allow rename(), which came with version 2. */
int landlock_version(void);

/* These do nothing where landlock_version() is 0. */

/* For a guest: it may read all of its root, and write only to its scratch space and devices. `proof` may be
 * NULL. */
int landlock_restrict(struct fds *proof);
/* For a template: it keeps its files, but cannot trace any process that it did not start, such as a new init.
 */
int landlock_separate(void);
/* For one of hutch's processes: it may use plain files and folders beneath `folders`, and nothing else, but
 * that it may read the folder `readable` if that is not NULL. */
int landlock_restrict_to(const struct fds *folders, const char *readable, bool signals_others);

/* These build a ruleset piece by piece. A new one forbids every file, TCP, and signals to other processes. */
enum landlock_grant {
    LANDLOCK_LIST,   /* folders may be listed */
    LANDLOCK_READ,   /* and files read and run */
    LANDLOCK_DEVICE, /* it may be read and written, but not truncated */
    LANDLOCK_ALL,
};
int landlock_new_ruleset(void);
/* For `fd` and all that is beneath it. */
int landlock_grant(int ruleset_fd, int fd, enum landlock_grant grant);
int landlock_apply(int ruleset_fd);

/*
 * /proc does not show whether a process is under Landlock. But the kernel records in each open file whether
 * its opener was allowed to truncate it. So landlock_restrict() adds to `proof` a file that the guest may
 * write but not truncate, and whoever receives it can try. This needs Linux 6.2.
 */
bool landlock_has_proof(void);
bool landlock_proof_holds(int proof_fd);
