/* The server's side of its socket to the launcher (launcher/main.h). */
#pragma once

#include "options/options.h"

#include <sys/types.h>

struct launcher_link {
    pid_t pid;
    int fd; /* between calls, it is readable only if the launcher has died */
};

/* Forks the launcher. Call it before any key is read; the launcher erases its copy of $HUTCH_API_KEY. */
int launcher_link_open(struct launcher_link *link, const struct options *options, size_t count,
                       struct error *err);
int launcher_link_set_tenants(const struct launcher_link *link, size_t count, struct error *err);
/* Returns a connection to a new supervisor, whose first frame will be READY or FAILED. */
int launcher_link_start(const struct launcher_link *link, size_t supervisor, struct error *err);
void launcher_link_stop(const struct launcher_link *link, size_t supervisor);
/* Ends the launcher, and waits until it and every Sandbox are gone. */
void launcher_link_close(struct launcher_link *link);
