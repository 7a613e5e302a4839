/* Reads what the supervisor needs of a built image. */
#pragma once

#include "base/strings.h"

#include <limits.h>

#define IMAGE_FORMAT 2

struct image {
    char folder[PATH_MAX];
    char *name, *digest, *python;
    char *rootfs; /* or NULL */
    struct strings preload;
    /* Of the container image that it was built from, if any. */
    struct strings variables; /* NAME=VALUE */
    struct strings folders;   /* the guest paths of that image's own Python code */
    int lock_fd;              /* while it is held, nothing removes the folder */
};

/* `reference` is a name under HUTCH_HOME or, if it has a slash, a folder. */
struct image *image_open(const char *reference, struct error *err);
void image_free(struct image *image);
