/* The listening socket. */
#pragma once

#include "server/server.h"

/* Binds `config->listen`, and sets the server's `listener`, `url` and `on_loopback`. It does not yet accept.
 */
int listen_start(struct server *server, struct error *err);
