/* The guest's working folder and the writable folders that the user has added, read from inside its root. */
#pragma once

#include "options/options.h"
#include "protocol/layout.h"

/* The working folder, then each added folder. Each ends with a NUL. A root with the defaults has no file. */
#define FOLDERS_FILE GUEST_PREFIX "/folders"
#define FOLDERS_MAX 16 /* of `writable`, and of `overlays` */

struct folders {
    char list[(2 * FOLDERS_MAX + 2) * FOLDER_MAX_BYTES + 2]; /* an empty path ends it */
};

int folders_read(struct folders *folders);
/* The added folder after `path`, or NULL. Start with `folders->list`, which is the working folder. */
const char *folders_next(const char *path);
int folders_enter_workdir(void);
