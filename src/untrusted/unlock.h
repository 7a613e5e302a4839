/* A file or folder that the guest has closed to its owner, opened up until the end of a scope. */
#pragma once

#include <sys/stat.h>

#define AUTO_RELOCK __attribute__((cleanup(relock), unused))

struct unlocked {
    int dir_fd; /* -1 if nothing was changed */
    const char *name;
    mode_t mode;
};

/* `file` describes it. With no `name` it is the folder itself. */
struct unlocked unlock(int dir_fd, const char *name, const struct stat *file);
void relock(struct unlocked *unlocked);
