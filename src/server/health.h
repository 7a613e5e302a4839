/* Whether this server can run a guest, found by running one every few seconds. */
#pragma once

#include "server/state.h"

/* Starts a probe if one is due. */
void health_tick(struct server *server);
bool health_is_good(const struct server *server);
