/* Whether this server can run a guest, found by running one every few seconds. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct connection;
struct server;

struct health {
    uint64_t probed_us; /* when the latest probe started */
    uint64_t passed_us; /* when the latest one ended, if it passed; else 0 */
    bool probing;
};

/* Starts a probe if one is due. */
void health_tick(struct server *server);
bool health_is_good(const struct server *server);
void health_answer(struct connection *connection);
