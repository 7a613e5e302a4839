#include "server/stream.h"

#include "server/reply.h"
#include "server/routes.h"
#include "wire/record.h"
#include "wire/text.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/http.h>

/* evhttp would queue each chunk in an allocation of its own, of 1 KiB at least, so a backlog is copied. */
static void send_chunk(struct evhttp_request *request, struct evbuffer *chunk)
{
    struct evhttp_connection *peer = evhttp_request_get_connection(request);
    struct evbuffer *backlog = peer ? bufferevent_get_output(evhttp_connection_get_bufferevent(peer)) : NULL;
    size_t size = evbuffer_get_length(chunk);
    if (!backlog || evbuffer_get_length(backlog) == 0 || size > 4096 ||
        evbuffer_expand(backlog, size + 16) < 0) {
        evhttp_send_reply_chunk(request, chunk);
        return;
    }
    bool chunked = evhttp_find_header(evhttp_request_get_output_headers(request), "Transfer-Encoding");
    if (chunked)
        evbuffer_add_printf(backlog, "%zx\r\n", size);
    evbuffer_add(backlog, evbuffer_pullup(chunk, -1), size);
    if (chunked)
        evbuffer_add(backlog, "\r\n", 2);
}

/* A NULL `event` makes a comment. Short of memory the event is left out; the result has it all again. */
static void send_event(struct connection *connection, const char *event, const struct buffer *json)
{
    struct evbuffer *chunk = json->failed ? NULL : evbuffer_new();
    if (!chunk)
        return;
    int opened = event ? evbuffer_add_printf(chunk, "event: %s\ndata: ", event) : evbuffer_add(chunk, ":", 1);
    if (opened >= 0 && evbuffer_add(chunk, buffer_text(json), json->size) == 0 &&
        evbuffer_add(chunk, "\n\n", 2) == 0) {
        connection_charge_reply(connection, evbuffer_get_length(chunk));
        send_chunk(connection->request, chunk);
    }
    evbuffer_free(chunk);
}

void stream_start(struct connection *connection, const char *run_id)
{
    AUTO_BUFFER struct buffer json = { 0 };
    const char *persistence = request_header(connection, "Connection");
    /* To keep an HTTP/1.0 connection alive, evhttp would declare the stream to be empty. */
    if (persistence && strcasestr(persistence, "keep-alive"))
        evhttp_remove_header(evhttp_request_get_input_headers(connection->request), "Connection");
    connection->streaming = true;
    reply_add_usual_headers(connection, "text/event-stream");
    reply_add_header(connection, "X-Accel-Buffering", "no");
    evhttp_send_reply_start(connection->request, HTTP_OK, NULL);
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

/* The bytes before a last character that more bytes could complete. */
static size_t settled_size(const struct buffer *bytes)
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
    send_text(connection, event, carried, settled_size(carried));
}

static void relay_display(struct connection *connection, const struct frame *frame)
{
    AUTO_BUFFER struct buffer json = { 0 };
    buffer_add(&json, frame->data, frame->header.size);
    send_event(connection, "display", &json);
}

/* The guest's JSON has been checked for syntax, not for shape. */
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
        send_event(connection, NULL, &(struct buffer){ 0 });
}

void stream_end(struct connection *connection, const char *event, const struct buffer *json)
{
    send_event(connection, event, json);
    trace_end(connection->server, &connection->trace, HTTP_OK);
    evhttp_send_reply_end(connection_finish(connection));
}
