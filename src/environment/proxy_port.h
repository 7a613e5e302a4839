/* Where a guest finds the proxy: a socket on its cell's own loopback, which the supervisor holds. */
#pragma once

#include "base/strings.h"

/* Below the ports that the kernel hands out, and no well-known server's, so that a guest's own do not clash.
 */
#define PROXY_PORT_PORT 28080
#define PROXY_PORT_BACKLOG 512

struct event_base;

/* Makes the listening socket in the caller's network namespace. Returns it, or -1. */
int proxy_port_listen(void);
/* The same with a new, non-blocking TCP socket from any network namespace. Takes `socket_fd`. */
int proxy_port_listen_on(int socket_fd);

/* Adds the variables that send a guest's HTTP clients there. Adds none if `allow_hosts` is empty. */
void proxy_port_variables(const struct strings *allow_hosts, struct strings *variables);

/* Gives each connection that comes to `listener_fd`, which stays the caller's, to `accepted`. */
struct proxy_port *proxy_port_new(struct event_base *events, int listener_fd,
                                  void (*accepted)(void *context, int fd), void *context);
void proxy_port_free(struct proxy_port *proxy_port);
