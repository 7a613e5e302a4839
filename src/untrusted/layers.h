/* A cell's overlays, as the supervisor reaches them. confine/overlay.h describes each one's layers. */
#pragma once

#include "base/cleanup.h"
#include "base/strings.h"

#include <fcntl.h>

struct layers {
    int fd;                        /* the cell's folder of layers, or -1 if there are no overlays */
    const struct strings *targets; /* the guest's path for each overlay */
    const char *workdir;
};

static inline size_t layers_count(const struct layers *layers)
{
    return layers->targets ? layers->targets->count : 0;
}

/* `name` is "lower", "upper" or "merged". The guest may have closed the last two to their owner. */
static inline int layers_open(const struct layers *layers, size_t index, const char *name)
{
    char path[48];
    text_format(path, sizeof path, "%zu/%s", index, name);
    return openat(layers->fd, path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}
