/* A client's connection and its current request. Here are the caps that evhttp lacks. */
#pragma once

#include "server/decode.h"
#include "server/problem.h"
#include "server/server.h"
#include "server/trace.h"

enum phase {
    PHASE_HEAD, /* idle, or reading a head */
    PHASE_BODY,
    PHASE_WORK, /* a handler has the request */
    PHASE_SEND,
    PHASE_REFUSED, /* answered early; what the client still sends is dropped, so that it gets to read that */
};

struct connection {
    struct server *server;
    struct bufferevent *stream;
    struct evhttp_connection *http;
    struct event *timer;
    TAILQ_ENTRY(connection) in_server;
    uint64_t keyed_us;    /* when it opened, or last began or ended a request with a key */
    bool is_last_request; /* where the next one starts is in doubt */

    /* The rest is of the current request. */
    enum phase phase;
    uint64_t phase_since_us;
    struct buffer head;
    size_t head_bytes, received_bytes;
    uint64_t promised_bytes;             /* Content-Length */
    size_t request_charge, reply_charge; /* its part of the tenant's counts */
    struct tenant *tenant;               /* NULL without a valid key */
    problem_writer *write_problem;
    struct evhttp_request *request; /* during PHASE_WORK */
    struct task *task;
    bool streaming;
    struct trace trace;
};

/* Makes `server->http` hand its connections to this module, and their requests to routes_dispatch(). */
void connections_attach(struct server *server);
/* At the cap, closes those that have shown no key for a while, or are over their tenant's share. */
void connections_shed(struct server *server);
/* True if any has a request that is not yet answered in full. */
bool connections_busy(const struct server *server);
void connections_close(struct server *server);

/* Counts bytes that wait to be sent against the tenant. */
void connection_charge_reply(struct connection *connection, size_t bytes);
/* The answer's last bytes are about to be queued: takes the request, and starts the client's time to read. */
struct evhttp_request *connection_finish(struct connection *connection);
