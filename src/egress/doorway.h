/* Where a guest finds the proxy: a socket on its cell's own loopback, which the supervisor holds. */
#pragma once

#include "base/strings.h"

struct event_base;

/* Makes the listening socket in the caller's network namespace. Returns it, or -1. */
int doorway_listen(void);
/* The same with a new, non-blocking TCP socket from any network namespace. Takes `socket_fd`. */
int doorway_listen_on(int socket_fd);

/* Adds the variables that send a guest's HTTP clients there. Adds none if `allow_hosts` is empty. */
void doorway_variables(const struct strings *allow_hosts, struct strings *variables);

/* Gives each connection that comes to `listener_fd`, which stays the caller's, to `accepted`. */
struct doorway *doorway_new(struct event_base *events, int listener_fd,
                            void (*accepted)(void *context, int fd), void *context);
void doorway_free(struct doorway *doorway);
