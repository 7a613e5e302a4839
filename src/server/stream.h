/* An answer as server-sent events. Each event's data is one line of JSON, so no guest can forge another. */
#pragma once

#include "protocol/frames.h"
#include "server/connection.h"

/* The start of a character whose other bytes have not come, for stdout and for stderr. */
struct stream_carry {
    struct buffer out, err;
};

/* The size without the last UTF-8 character, if that one is incomplete. */
size_t stream_complete_size(const struct buffer *bytes);

void stream_start(struct connection *connection, const char *run_id);
/* Sends the event for a supervisor's frame, if it has one. */
void stream_relay(struct connection *connection, struct stream_carry *carry, const struct frame *frame);
/* Sends the bytes in `carry`, once the output has ended. */
void stream_flush(struct connection *connection, struct stream_carry *carry);
/* Keeps proxies from closing a quiet stream. Does nothing if there is no stream. */
void stream_heartbeat(struct connection *connection);
/* Sends the last event, and ends the response. */
void stream_end(struct connection *connection, const char *event, const struct buffer *json);
