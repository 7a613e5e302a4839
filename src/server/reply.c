#include "server/reply.h"

#include "server/stream.h"

void reply_json(struct connection *connection, int status, struct buffer *json)
{
    buffer_add_text(json, "\n");
    response_send(connection, status, "application/json", json);
}

void reply_text(struct connection *connection, int status, const char *json)
{
    AUTO_BUFFER struct buffer body = { 0 };
    buffer_add_text(&body, json);
    response_send(connection, status, "application/json", &body);
}

void reply_empty(struct connection *connection)
{
    response_send(connection, 204, NULL, &(struct buffer){ 0 });
}

/* The type is fixed, so that a browser never runs a guest's HTML with this server's origin. */
void reply_file(struct connection *connection, const struct result *result)
{
    AUTO_BUFFER struct buffer bytes = { 0 };
    struct record files = record_of(&result->files);
    struct field file;
    if (!record_next(&files, &file)) {
        reply_problem(connection, PROBLEM_SANDBOX,
                      "the session sent no file; the guest has tampered with its answer");
        return;
    }
    buffer_add(&bytes, file.data, file.size);
    response_add_header(connection, "Content-Disposition", "attachment");
    response_send(connection, 200, "application/octet-stream", &bytes);
}

void reply_problem(struct connection *connection, enum problem problem, const char *text)
{
    AUTO_BUFFER struct buffer json = { 0 };
    const char *name, *value;
    int status = connection->write_problem(problem, text, &json);
    connection->log.problem = problem_type(problem);
    if (connection->streaming) {
        stream_end(connection, "error", &json);
        return;
    }
    if (problem_header(problem, &name, &value))
        response_add_header(connection, name, value);
    reply_json(connection, status, &json);
}

void reply_error(struct connection *connection, const struct error *err)
{
    reply_problem(connection, problem_of(err), err->text);
}
