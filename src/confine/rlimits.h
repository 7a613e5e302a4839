#pragma once

#include "protocol/packet.h"

#define GUEST_RLIMIT_COUNT 9

struct guest_rlimit {
    int resource;
    const char *label; /* in /proc/PID/limits */
    uint64_t value;
};

void rlimits_for_guest(const struct cell_config *config, struct guest_rlimit limits[GUEST_RLIMIT_COUNT]);
int rlimits_apply(const struct cell_config *config);
/* A core limit of 1 is the one value that also stops a dump to a pipe, as to systemd-coredump. */
int rlimits_forbid_cores(void);
