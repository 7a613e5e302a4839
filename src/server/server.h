/*
 * `hutch serve`: one event loop between HTTP clients and one supervisor for each tenant.
 *
 *   connection, head        what is read from a client, and for how long
 *   routes, browser         which handler gets a request, if any
 *   decode, fields          the body, into a message for a supervisor
 *   api, sessions, compat_* the handlers
 *   task, queue, tenant     the message's wait, its turn, and the supervisor that answers it
 *   reply, stream, problem  the answer
 *   health, metrics, log    what the operator sees
 */
#pragma once

#include "server/config.h"
#include "server/health.h"
#include "server/metrics.h"

#include <sys/queue.h>

#define URL_MAX_BYTES 96

struct server {
    const struct config *config;
    struct event_base *events;
    struct evhttp *http;
    struct evconnlistener *listener;
    char url[URL_MAX_BYTES];
    bool on_loopback;

    TAILQ_HEAD(, connection) connections;
    size_t connection_count;
    struct tenant *tenants;
    size_t tenant_count;

    struct event *queue_wake;
    size_t slots, slots_taken; /* runs at once, for all tenants together */
    uint64_t turns;

    struct health health;
    struct metrics metrics;
    bool serving, draining;
    uint64_t drain_until_us;
    struct error *failure; /* server_run()'s */
};

/* The first probe has ended: start to serve, or give up with `err`. */
void server_checked(struct server *server, const struct error *err);
/* Accepts connections, or leaves them in the kernel's backlog, as there is room. */
void server_update_listener(struct server *server);
