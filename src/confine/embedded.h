/* The files of guest/, built into the program. */
#pragma once

#include <stddef.h>

struct embedded_file {
    const char *path; /* beneath GUEST_AGENT */
    const char *data;
    size_t size;
};

/* Ends with an entry whose path is NULL. */
extern const struct embedded_file embedded_files[];
