#include "server/reply.h"

#include "server/stream.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/http.h>
#include <stdlib.h>
#include <sys/socket.h>

void reply_add_header(struct connection *connection, const char *name, const char *value)
{
    evhttp_add_header(evhttp_request_get_output_headers(connection->request), name, value);
}

void reply_add_usual_headers(struct connection *connection, const char *type)
{
    if (type)
        reply_add_header(connection, "Content-Type", type);
    reply_add_header(connection, "X-Content-Type-Options", "nosniff");
    reply_add_header(connection, "Cache-Control", "no-store");
    if (connection->server->draining || connection->is_last_request)
        reply_add_header(connection, "Connection", "close");
}

static void release_body(const void *data, size_t size, void *allocation)
{
    (void)data, (void)size;
    free(allocation);
}

static bool move_body(struct evhttp_request *request, struct buffer *body)
{
    /* evhttp would send a body even in answer to HEAD. */
    if (body->size == 0 || evhttp_request_get_command(request) == EVHTTP_REQ_HEAD)
        return true;
    if (evbuffer_add_reference(evhttp_request_get_output_buffer(request), body->data, body->size,
                               release_body, body->data) < 0)
        return false;
    *body = (struct buffer){ 0 };
    return true;
}

void reply_bytes(struct connection *connection, int status, const char *type, struct buffer *body)
{
    connection_charge_reply(connection, body->size);
    if (body->failed || !move_body(connection->request, body)) {
        status = HTTP_INTERNAL;
        type = NULL;
    }
    buffer_free(body);
    reply_add_usual_headers(connection, type);
    trace_end(connection->server, &connection->trace, status);
    evhttp_send_reply(connection_finish(connection), status, NULL, NULL);
}

void reply_json(struct connection *connection, int status, struct buffer *json)
{
    buffer_add_text(json, "\n");
    reply_bytes(connection, status, "application/json", json);
}

void reply_text(struct connection *connection, int status, const char *json)
{
    AUTO_BUFFER struct buffer body = { 0 };
    buffer_add_text(&body, json);
    reply_bytes(connection, status, "application/json", &body);
}

void reply_empty(struct connection *connection)
{
    reply_bytes(connection, HTTP_NOCONTENT, NULL, &(struct buffer){ 0 });
}

void reply_problem(struct connection *connection, enum problem problem, const char *text)
{
    AUTO_BUFFER struct buffer json = { 0 };
    const char *name, *value;
    int status = connection->write_problem(problem, text, &json);
    connection->trace.problem = problem_type(problem);
    if (connection->streaming) {
        stream_end(connection, "error", &json);
        return;
    }
    if (problem_header(problem, &name, &value))
        reply_add_header(connection, name, value);
    reply_json(connection, status, &json);
}

void reply_error(struct connection *connection, const struct error *err)
{
    reply_problem(connection, problem_of(err), err->text);
}

void reply_early(struct connection *connection, enum problem problem, const char *text)
{
    AUTO_BUFFER struct buffer json = { 0 }, all = { 0 };
    const char *name, *value;
    int fd = bufferevent_getfd(connection->stream);
    int status = connection->write_problem(problem, text, &json);
    buffer_printf(&all, "HTTP/1.1 %d Refused\r\nConnection: close\r\nContent-Type: application/json\r\n",
                  status);
    if (problem_header(problem, &name, &value))
        buffer_printf(&all, "%s: %s\r\n", name, value);
    buffer_printf(&all, "Content-Length: %zu\r\n\r\n%s\n", json.size + 1, buffer_text(&json));
    /* It is short enough for one write, unless the client has left an earlier answer unread. */
    (void)send(fd, all.data, all.size, MSG_NOSIGNAL);
    shutdown(fd, SHUT_WR);
    connection->trace.problem = problem_type(problem);
    trace_end(connection->server, &connection->trace, status);
}
