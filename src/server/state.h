/* The running server's state. */
#pragma once

#include "base/queue.h"
#include "server/config.h"
#include "server/launcher_link.h"
#include "server/metrics.h"

#define URL_MAX_BYTES 96

struct server {
    const struct config *config;
    const struct launcher_link *launcher;
    int notify_fd; /* to the service manager, or -1 */
    struct event_base *events;
    struct evconnlistener *listener;
    char url[URL_MAX_BYTES];
    bool on_loopback;

    TAILQ_HEAD(, connection) connections;
    size_t connection_count;
    struct tenant *tenants;
    size_t tenant_count;
    struct queue queue; /* of tasks, with a group for each tenant */

    struct health {
        uint64_t probed_us; /* when the latest probe started */
        uint64_t passed_us; /* when the latest one ended, if it passed; else 0 */
        bool probing;
        /* Called when the first probe ends; `err` is NULL if it passed. */
        void (*first_probe_ended)(struct server *server, const struct error *err);
    } health;
    struct metrics metrics;
    void *extension_state;
    bool serving, draining;
    uint64_t drain_until_us;
    struct error *failure; /* what server_run() will report */
};
