#include "server/stream.h"

#include "base/cleanup.h"
#include "server/response.h"
#include "untrusted/record.h"
#include "untrusted/text.h"

/* If there was no memory for its JSON, the event is left out. The result repeats all output. */
static void send_event(struct connection *connection, const char *event, const struct buffer *json)
{
    char prefix[40];
    text_format(prefix, sizeof prefix, "event: %s\ndata: ", event);
    const struct span parts[] = { { prefix, strlen(prefix) },
                                  { buffer_text(json), json->size },
                                  { "\n\n", 2 } };
    if (!json->failed)
        response_add_chunk(connection, parts, COUNT_OF(parts));
}

void stream_start(struct connection *connection, const char *run_id)
{
    AUTO_BUFFER struct buffer json = { 0 };
    connection->streaming = true;
    response_add_header(connection, "X-Accel-Buffering", "no");
    response_start_chunks(connection, "text/event-stream");
    buffer_printf(&json, "{\"id\":\"%s\"}", run_id);
    send_event(connection, "start", &json);
}

static void send_text(struct connection *connection, const char *event, struct buffer *bytes, size_t size)
{
    AUTO_BUFFER struct buffer json = { 0 };
    if (size == 0)
        return;
    buffer_add_text(&json, "{\"text\":");
    text_add_json(&json, bytes->data, size);
    buffer_add_text(&json, "}");
    buffer_drop_front(bytes, size);
    send_event(connection, event, &json);
}

size_t stream_complete_size(const struct buffer *bytes)
{
    for (size_t back = 1; back <= 3 && back <= bytes->size; back++) {
        const char *start = bytes->data + bytes->size - back;
        bool valid;
        if ((unsigned char)*start >= 0xC0)
            return utf8_step(start, back, &valid) == back && !valid ? bytes->size - back : bytes->size;
    }
    return bytes->size;
}

static void relay_output(struct connection *connection, const char *event, struct buffer *carried,
                         const struct frame *frame)
{
    buffer_add(carried, frame->data, frame->header.size);
    send_text(connection, event, carried, stream_complete_size(carried));
}

static void relay_display(struct connection *connection, const struct frame *frame)
{
    AUTO_BUFFER struct buffer json = { 0 };
    buffer_add(&json, frame->data, frame->header.size);
    send_event(connection, "display", &json);
}

/* The guest's JSON is known to be valid, but may have any type, so `empty` replaces a wrong one. */
static void add_argument(struct buffer *json, struct span *arguments, const char *name, const char *empty)
{
    struct span item;
    buffer_printf(json, ",\"%s\":", name);
    if (span_next(arguments, &item) && span_is(item, empty[0]))
        buffer_add(json, item.data, item.size);
    else
        buffer_add_text(json, empty);
}

static void relay_tool_call(struct connection *connection, const struct frame *frame)
{
    AUTO_BUFFER struct buffer json = { 0 };
    struct field call;
    if (!pair_split(frame->data, frame->header.size, &call))
        return;
    struct span arguments = { call.data, call.size };
    buffer_add_text(&json, "{");
    json_add_member(&json, "name", call.name);
    add_argument(&json, &arguments, "args", "[]");
    add_argument(&json, &arguments, "kwargs", "{}");
    buffer_add_text(&json, "}");
    send_event(connection, "tool_call", &json);
}

void stream_relay(struct connection *connection, struct stream_carry *carry, const struct frame *frame)
{
    if (frame->header.type == MSG_STDOUT)
        relay_output(connection, "stdout", &carry->out, frame);
    else if (frame->header.type == MSG_STDERR)
        relay_output(connection, "stderr", &carry->err, frame);
    else if (frame->header.type == MSG_DISPLAY)
        relay_display(connection, frame);
    else if (frame->header.type == MSG_TOOL_CALL)
        relay_tool_call(connection, frame);
}

void stream_flush(struct connection *connection, struct stream_carry *carry)
{
    send_text(connection, "stdout", &carry->out, carry->out.size);
    send_text(connection, "stderr", &carry->err, carry->err.size);
}

void stream_heartbeat(struct connection *connection)
{
    if (connection->streaming)
        response_add_chunk(connection, &(struct span){ ":\n\n", 3 }, 1);
}

void stream_end(struct connection *connection, const char *event, const struct buffer *json)
{
    send_event(connection, event, json);
    response_end_chunks(connection);
}
