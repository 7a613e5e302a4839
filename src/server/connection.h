/* A client's connection: it reads one request at a time, and is closed if the client is too slow. */
#pragma once

#include "server/log.h"
#include "server/problem.h"
#include "server/tenant.h"
#include "untrusted/server_request.h"

enum phase {
    PHASE_HEAD, /* idle, or reading a head */
    PHASE_BODY,
    PHASE_WORK, /* a handler has the request */
    PHASE_SEND,
    PHASE_CLOSING, /* input is discarded until the client closes; a reset could make it lose the answer */
};

/* A handler that keeps a request over several tasks is told of these, in place of the connection's task. */
struct connection_holder {
    void (*heartbeat)(void *context);
    void (*drained)(void *context); /* all output so far has been written */
    void (*abandoned)(void *context);
};

struct connection {
    struct server *server;
    const struct connection_handlers *handlers;
    struct bufferevent *socket;
    struct event *timer;
    TAILQ_ENTRY(connection) in_server;
    uint64_t last_used_us; /* when it opened, or last began or ended a request with a valid key */

    /* The rest describes the current request. */
    enum phase phase;
    uint64_t phase_since_us;
    struct server_request request;
    struct tenant *tenant;               /* NULL without a valid key */
    size_t request_charge, reply_charge; /* its part of the tenant's `request_bytes` and `reply_bytes` */
    struct buffer extra_headers;         /* for the response */
    const struct route *routes;          /* an extension's, if the request is for that */
    problem_writer *write_problem;
    struct task *task;
    const struct connection_holder *holder; /* or NULL */
    void *holder_context;
    bool streaming;
    struct request_log log;
};

/* A connection is freed only from the event loop, never while one of these runs. */
struct connection_handlers {
    void (*parsed)(struct connection *connection);    /* more of the request has been parsed */
    void (*heartbeat)(struct connection *connection); /* every 15 seconds during PHASE_WORK */
    void (*abandoned)(struct connection *connection); /* it is closing during PHASE_WORK */
};

/* Takes `fd`, even if it fails. */
void connection_start(struct server *server, int fd, const struct connection_handlers *handlers);
/* Starts the phase, and its deadline. PHASE_SEND ends by itself, once all output has been written. */
void connection_enter(struct connection *connection, enum phase phase);
void connection_set_tenant(struct connection *connection, struct tenant *tenant);

/* At --max-connections, closes those that have shown no key for a while, or are over their tenant's share. */
void connections_shed(struct server *server);
/* True if any has a tenant's request that is not yet answered in full. */
bool connections_busy(const struct server *server);
void connections_close(struct server *server);
