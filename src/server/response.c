#include "server/response.h"

#include "base/cleanup.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/util.h>

static const char *reason_phrase(int status)
{
    static const struct {
        int status;
        const char *phrase;
    } phrases[] = {
        { 200, "OK" },
        { 201, "Created" },
        { 204, "No Content" },
        { 400, "Bad Request" },
        { 401, "Unauthorized" },
        { 403, "Forbidden" },
        { 404, "Not Found" },
        { 405, "Method Not Allowed" },
        { 409, "Conflict" },
        { 413, "Content Too Large" },
        { 415, "Unsupported Media Type" },
        { 422, "Unprocessable Content" },
        { 429, "Too Many Requests" },
        { 431, "Request Header Fields Too Large" },
        { 500, "Internal Server Error" },
        { 502, "Bad Gateway" },
        { 503, "Service Unavailable" },
        { 504, "Gateway Timeout" },
    };
    for (size_t i = 0; i < COUNT_OF(phrases); i++)
        if (phrases[i].status == status)
            return phrases[i].phrase;
    return "";
}

void response_cut(struct connection *connection)
{
    shutdown(bufferevent_getfd(connection->socket), SHUT_RDWR);
}

static void put(struct connection *connection, const char *data, size_t size)
{
    if (bufferevent_write(connection->socket, data, size) < 0)
        response_cut(connection);
}

static void put_text(struct connection *connection, const char *text)
{
    put(connection, text, strlen(text));
}

static void charge(struct connection *connection, size_t bytes)
{
    connection->reply_charge += bytes;
    if (connection->tenant)
        connection->tenant->reply_bytes += bytes;
}

void response_continue(struct connection *connection)
{
    put_text(connection, "HTTP/1.1 100 Continue\r\n\r\n");
}

void response_add_header(struct connection *connection, const char *name, const char *value)
{
    buffer_printf(&connection->extra_headers, "%s: %s\r\n", name, value);
}

static void put_head(struct connection *connection, int status, const char *type)
{
    struct server_request *request = &connection->request;
    char date[32];
    /* After an early refusal the rest of the request is unread, so no other request can follow it. */
    request->keep_alive &= connection->phase == PHASE_WORK && !connection->server->draining;
    if (!request->keep_alive || request->is_http_1_0)
        response_add_header(connection, "Connection", request->keep_alive ? "keep-alive" : "close");
    if (type)
        response_add_header(connection, "Content-Type", type);
    evutil_date_rfc1123(date, sizeof date, NULL);
    if (connection->extra_headers.failed ||
        evbuffer_add_printf(bufferevent_get_output(connection->socket),
                            "HTTP/1.%d %d %s\r\nDate: %s\r\nX-Content-Type-Options: nosniff\r\n"
                            "Cache-Control: no-store\r\n%s\r\n",
                            !request->is_http_1_0, status, reason_phrase(status), date,
                            buffer_text(&connection->extra_headers)) < 0)
        response_cut(connection);
}

static void finish(struct connection *connection, int status)
{
    connection->server->metrics.responses[status]++;
    log_request(&connection->log, status);
    connection_enter(connection, PHASE_SEND);
}

static void release_body(const void *data, size_t size, void *allocation)
{
    (void)data, (void)size;
    free(allocation);
}

/* A body can be large, so libevent is given its memory rather than a copy. */
static void put_body(struct connection *connection, struct buffer *body)
{
    charge(connection, body->size);
    if (evbuffer_add_reference(bufferevent_get_output(connection->socket), body->data, body->size,
                               release_body, body->data) < 0)
        response_cut(connection);
    else
        *body = (struct buffer){ 0 };
}

void response_send(struct connection *connection, int status, const char *type, struct buffer *body)
{
    const char *method = connection->request.method;
    if (body->failed) {
        buffer_free(body);
        status = 500;
        type = NULL;
    }
    if (status != 204)
        buffer_printf(&connection->extra_headers, "Content-Length: %zu\r\n", body->size);
    put_head(connection, status, type);
    if (body->size > 0 && !(method && text_equal(method, "HEAD")))
        put_body(connection, body);
    buffer_free(body);
    finish(connection, status);
}

/* HTTP/1.0 has no chunks. There, the body ends when the connection does. */
void response_start_chunks(struct connection *connection, const char *type)
{
    if (connection->request.is_http_1_0)
        connection->request.keep_alive = false;
    else
        response_add_header(connection, "Transfer-Encoding", "chunked");
    put_head(connection, 200, type);
}

void response_add_chunk(struct connection *connection, const struct span *parts, size_t count)
{
    bool is_framed = !connection->request.is_http_1_0;
    char size_line[24];
    size_t size = 0;
    for (size_t i = 0; i < count; i++)
        size += parts[i].size;
    charge(connection, size);
    text_format(size_line, sizeof size_line, "%zx\r\n", size);
    if (is_framed)
        put_text(connection, size_line);
    for (size_t i = 0; i < count; i++)
        put(connection, parts[i].data, parts[i].size);
    if (is_framed)
        put_text(connection, "\r\n");
}

void response_end_chunks(struct connection *connection)
{
    if (!connection->request.is_http_1_0)
        put_text(connection, "0\r\n\r\n");
    finish(connection, 200);
}
