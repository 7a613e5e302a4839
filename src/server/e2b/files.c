/* Reading and writing whole files, and whether a sandbox is running. */
#include "server/e2b/accept.h"
#include "server/e2b/handlers.h"
#include "server/reply.h"
#include "untrusted/multipart.h"
#include "untrusted/server_headers.h"

#include <strings.h>

struct upload {
    struct e2b_call call;
    bool is_gzip;
};

static const struct e2b_kind upload_kind = { .size = sizeof(struct upload) };

static void answer_health(struct e2b_call *call, const struct task *task)
{
    (void)task;
    e2b_reply(call, 204, NULL);
}

void e2b_health(const struct call *request)
{
    struct e2b_call *call = e2b_accept(request, &e2b_plain_kind, NULL);
    if (call)
        e2b_begin(call, answer_health);
}

/* Leaves the call's `path` empty if the query has none. */
static int read_query(struct e2b_call *call, struct error *err)
{
    AUTO_BUFFER struct buffer json = { 0 }, user = { 0 };
    struct span query;
    if (e2b_read_query(call->client->request.query, &json, &query, err) < 0)
        return -1;
    struct span path = span_member(query, "path");
    span_text(span_member(query, "username"), &user);
    if (e2b_check_user(buffer_text(&user), err) < 0)
        return -1;
    return path.data ? e2b_read_path("path", path, e2b_sandbox_home(call->sandbox), &call->path, err) : 0;
}

static void answer_file(struct e2b_call *call, const struct task *task)
{
    reply_file(call->client, &task->result);
    e2b_end(call);
}

static void read_file(struct e2b_call *call, const struct task *task)
{
    (void)task;
    e2b_operate_on_path(call, "read_file", answer_file);
}

void e2b_download(const struct call *request)
{
    struct e2b_call *call = e2b_accept(request, &e2b_plain_kind, NULL);
    struct error err;
    if (call && read_query(call, &err) < 0)
        e2b_fail_with(call, &err);
    else if (call)
        e2b_begin(call, read_file);
}

static void describe_written(struct buffer *json, const char *path)
{
    buffer_add_text(json, json->size > 1 ? ",{" : "{");
    json_add_member(json, "name", strrchr(path, '/') + 1);
    buffer_add_text(json, ",\"type\":\"file\",");
    json_add_member(json, "path", path);
    buffer_add_text(json, "}");
}

static void write_next(struct e2b_call *call, const struct task *task)
{
    AUTO_BUFFER struct buffer path = { 0 };
    struct buffer fields = { 0 };
    struct field pair, file;
    (void)task;
    if (!e2b_next_field(call, &pair) || !pair_split(pair.data, pair.size, &file)) {
        buffer_add_text(&call->answer, "]");
        e2b_reply_built(call, 200);
        return;
    }
    e2b_resolve_path(e2b_sandbox_home(call->sandbox), call->path.size > 0 ? call->path.data : file.name,
                     &path);
    if (path.failed) {
        e2b_fail(call, PROBLEM_SANDBOX, "out of memory");
        return;
    }
    describe_written(&call->answer, path.data);
    record_add_text(&fields, "path", path.data);
    record_add(&fields, "data", file.data, file.size);
    if (((struct upload *)call)->is_gzip)
        record_add_text(&fields, "gzip", "true");
    e2b_operate(call, "write_file", &fields, 0, write_next);
}

/* The query's path stands for the file's name. With many files, the answer would repeat it for each. */
static int read_form(struct e2b_call *call, const struct call *request, struct error *err)
{
    const char *type = server_request_header(&request->client->request, "Content-Type");
    struct field first;

    if (multipart_read_files(type, (struct span){ request->body, request->body_size }, &call->record, err) <
        0)
        return -1;

    struct record files = record_of(&call->record);
    if (call->path.size > 0 && record_next(&files, &first) && files.size > 0)
        return error_set(err, ERROR_OPTION, "path: the form has several files, so leave it out of the query");
    return 0;
}

static int read_upload(struct upload *upload, const struct call *request, struct error *err)
{
    struct e2b_call *call = &upload->call;
    const struct server_request *head = &request->client->request;
    const char *encoding = server_request_header(head, "Content-Encoding") ?: "identity";
    bool is_form = headers_declare_type(head, "multipart/form-data");
    upload->is_gzip = !is_form && strcasecmp(encoding, "gzip") == 0;
    if (read_query(call, err) < 0)
        return -1;
    if (!upload->is_gzip && strcasecmp(encoding, "identity") != 0)
        return error_set(err, ERROR_OPTION,
                         "only gzip is unpacked, and only if the body is one file's bytes");
    if (is_form)
        return read_form(call, request, err);
    if (call->path.size == 0)
        return error_set(err, ERROR_OPTION, "path: give the file's path in the query");
    record_add_pair(&call->record, "file", "", request->body, request->body_size);
    return call->record.failed ? error_no_memory(err) : 0;
}

void e2b_upload(const struct call *request)
{
    struct e2b_call *call = e2b_accept(request, &upload_kind, NULL);
    struct error err;
    if (!call)
        return;
    buffer_add_text(&call->answer, "[");
    if (read_upload((struct upload *)call, request, &err) < 0)
        e2b_fail_with(call, &err);
    else
        e2b_begin(call, write_next);
}
