/* An answer as server-sent events. Each event's data is one line of JSON, so no guest can forge another. */
#pragma once

#include "base/clock.h"
#include "server/connection.h"
#include "wire/protocol.h"

#define STREAM_HEARTBEAT_US (15 * US_PER_S)

/* The start of a character whose other bytes have not come, for stdout and for stderr. */
struct stream_carry {
    struct buffer out, err;
};

void stream_start(struct connection *connection, const char *run_id);
/* Sends the event for a supervisor's frame, if it has one. */
void stream_relay(struct connection *connection, struct stream_carry *carry, const struct frame *frame);
/* Sends what is carried, now that no more will come. */
void stream_flush(struct connection *connection, struct stream_carry *carry);
/* Keeps proxies from closing a quiet stream. Does nothing if there is no stream. */
void stream_heartbeat(struct connection *connection);
/* The last event. As after a reply, the caller uses the connection no more. */
void stream_end(struct connection *connection, const char *event, const struct buffer *json);
