/* The listening socket. */
#pragma once

#include "server/state.h"

#include <event2/listener.h>

/* Binds `config->listen`, and sets `listener`, `url` and `on_loopback`. It does not yet accept. */
int listen_start(struct server *server, evconnlistener_cb on_accepted, struct error *err);
/* Accepts connections while there is room for them, and otherwise leaves them in the kernel's backlog. */
void listen_update(struct server *server);
