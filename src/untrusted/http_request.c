#include "untrusted/http_request.h"

#include "base/cleanup.h"
#include "base/error.h"
#include "untrusted/http_syntax.h"

#include <event2/util.h>
#include <inttypes.h>
#include <string.h>

#define NOT_HTTP "this is not an HTTP/1 request"
/* A server that keeps these in signed integers could misread larger ones. */
#define LENGTH_MAX UINT64_C(999999999999999999)
#define CHUNK_MAX INT32_MAX

/* These are meant for the proxy, or the proxy writes its own. */
static const char *const dropped_headers[] = {
    "host",       "content-length", "transfer-encoding", "connection",
    "keep-alive", "upgrade",        "proxy-connection",  "proxy-authorization",
};

static bool starts_with(struct span span, const char *word)
{
    return span.size >= strlen(word) && evutil_ascii_strncasecmp(span.data, word, strlen(word)) == 0;
}

static bool is_word(struct span span, const char *word)
{
    return span.size == strlen(word) && starts_with(span, word);
}

static int refuse(struct http_request *request, const char *problem)
{
    request->problem = problem;
    return -1;
}

PRINTF_LIKE(2) static int emit(const struct http_request *request, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int size = request->is_tunnel ? 0 : evbuffer_add_vprintf(request->out, format, arguments);
    va_end(arguments);
    return size < 0 ? -1 : 0;
}

static int on_version(llhttp_t *parser)
{
    struct http_request *request = parser->data;
    struct endpoint target = request->target;
    char host[ENDPOINT_TEXT_SIZE];
    if (parser->http_major != 1)
        return refuse(request, NOT_HTTP);
    if (target.port == 80)
        target.port = 0;
    endpoint_format(&target, host);
    return emit(request, "%.*s %s%.*s HTTP/1.%d\r\nHost: %s\r\nConnection: close\r\n",
                (int)request->method.size, request->method.data, starts_with(request->path, "/") ? "" : "/",
                (int)request->path.size, request->path.data, parser->http_minor, host);
}

/* llhttp gets the head in one piece, so each name and each value arrives whole. */
static int on_header_name(llhttp_t *parser, const char *name, size_t size)
{
    struct http_request *request = parser->data;
    request->header_name = (struct span){ name, size };
    /* In the body it would be a trailer. llhttp 8 accepts spaces in a name. */
    return request->in_body || memchr(name, ' ', size) ? refuse(request, "a header is malformed") : 0;
}

static int on_header_value(llhttp_t *parser, const char *value, size_t size)
{
    struct http_request *request = parser->data;
    struct span name = request->header_name;
    while (size > 0 && value[size - 1] == ' ')
        size--;
    /* llhttp accepts other encodings before "chunked". It refuses a second "chunked", and two lengths. */
    if (is_word(name, "transfer-encoding") &&
        (!is_word((struct span){ value, size }, "chunked") || parser->http_minor != 1))
        return refuse(request, "the only Transfer-Encoding carried is HTTP/1.1's chunked");
    for (size_t i = 0; i < COUNT_OF(dropped_headers); i++)
        if (is_word(name, dropped_headers[i]))
            return 0;
    return emit(request, "%.*s: %.*s\r\n", (int)name.size, name.data, (int)size, value);
}

static int on_head_end(llhttp_t *parser)
{
    struct http_request *request = parser->data;
    request->in_body = true;
    request->data_left = parser->content_length;
    if (request->data_left > LENGTH_MAX)
        return refuse(request, "Content-Length is too large");
    if (parser->flags & F_CONTENT_LENGTH)
        return emit(request, "Content-Length: %" PRIu64 "\r\n\r\n", request->data_left);
    return emit(request, "%s\r\n", parser->flags & F_CHUNKED ? "Transfer-Encoding: chunked\r\n" : "");
}

static int on_chunk_start(llhttp_t *parser)
{
    struct http_request *request = parser->data;
    request->data_left = parser->content_length;
    return request->data_left > CHUNK_MAX ? -1 : emit(request, "%" PRIx64 "\r\n", request->data_left);
}

static int on_data(llhttp_t *parser, const char *data, size_t size)
{
    struct http_request *request = parser->data;
    request->data_left -= size;
    request->previous = '\0';
    return evbuffer_add(request->out, data, size);
}

/* llhttp 8 skips the two bytes after a chunk without checking that they are CRLF. */
static int on_chunk_end(llhttp_t *parser)
{
    struct http_request *request = parser->data;
    return request->previous == '\n' ? emit(request, "\r\n") : -1;
}

/* A paused parser reads no more. What follows would be a second request, for a host that was not checked. */
static int on_request_end(llhttp_t *parser)
{
    (void)parser;
    return HPE_PAUSED;
}

static const llhttp_settings_t callbacks = {
    .on_version_complete = on_version,
    .on_header_field = on_header_name,
    .on_header_value = on_header_value,
    .on_headers_complete = on_head_end,
    .on_chunk_header = on_chunk_start,
    .on_body = on_data,
    .on_chunk_complete = on_chunk_end,
    .on_message_complete = on_request_end,
};

static const char *parse_target(struct http_request *request, const char *text, size_t size)
{
    struct endpoint *target = &request->target;
    if (request->is_tunnel)
        return endpoint_parse(text, size, target) || !target->port ? "CONNECT needs a well-formed HOST:PORT"
                                                                   : NULL;
    if (!starts_with((struct span){ text, size }, "http://"))
        return "this is a proxy: ask for an http:// URL, or use CONNECT for HTTPS";
    const char *host = text + strlen("http://");
    size_t host_size = strcspn(host, "/? "); /* a space follows the target */
    request->path = (struct span){ host + host_size, (size_t)(text + size - host) - host_size };
    if (endpoint_parse(host, host_size, target))
        return "the URL's host or port is malformed";
    if (target->port == 0)
        target->port = 80;
    return NULL;
}

/* `head` ends in CRLF, which stops each search. */
static const char *parse_head(struct http_request *request, const char *head, const char *end)
{
    for (const char *at = head + 1; at < end; at++)
        if (!http_may_follow(at[-1], *at))
            return "a line is folded, has no name, or does not end in CRLF";
    request->method = (struct span){ head, strspn(head, HTTP_TOKEN_BYTES) };
    request->is_tunnel = is_word(request->method, "CONNECT");
    const char *target = head + request->method.size + 1, *rest = target;
    while (http_is_target_byte(*rest))
        rest++;
    if (target[-1] != ' ' || rest[0] != ' ' || rest[1] == ' ')
        return NOT_HTTP;
    const char *problem = parse_target(request, target, (size_t)(rest++ - target));
    if (problem)
        return problem;
    llhttp_execute(&request->parser, HTTP_FIRST_WORDS, strlen(HTTP_FIRST_WORDS));
    llhttp_errno_t result = llhttp_execute(&request->parser, rest, (size_t)(end - rest));
    if (result == HPE_OK || result == HPE_PAUSED)
        return NULL;
    return request->problem ? request->problem : llhttp_get_error_reason(&request->parser);
}

enum scan http_request_read_head(struct http_request *request, const char *data, size_t size,
                                 struct evbuffer *out)
{
    *request = (struct http_request){ .out = out };
    llhttp_init(&request->parser, HTTP_REQUEST, &callbacks);
    request->parser.data = request;
    const char *end = memmem(data, size < HTTP_HEAD_BYTES ? size : HTTP_HEAD_BYTES, "\r\n\r\n", 4);
    /* A client that speaks TLS or SOCKS to us sends no blank line, and would wait for ever. */
    if (size > 0 && !http_is_method_byte(data[0]))
        request->problem = NOT_HTTP;
    else if (end)
        request->problem = parse_head(request, data, end + 4);
    else if (size >= HTTP_HEAD_BYTES)
        request->problem = "the request's head is over 32 KiB";
    else
        return SCAN_MORE;
    request->head_size = end ? (size_t)(end + 4 - data) : 0;
    return request->problem ? SCAN_BAD : SCAN_DONE;
}

/* Bytes between chunks go to llhttp singly, so that each is checked first. ';' starts a chunk extension. */
enum scan http_request_read_body(struct http_request *request, const char *data, size_t size)
{
    llhttp_t *parser = &request->parser;
    for (size_t at = 0, step; at < size && llhttp_get_errno(parser) == HPE_OK; at += step) {
        step = size - at < request->data_left ? size - at : (size_t)request->data_left;
        if (step == 0) {
            if (data[at] == ';' || !http_may_follow(request->previous, data[at]))
                return SCAN_BAD;
            request->previous = data[at];
            step = 1;
        }
        llhttp_execute(parser, data + at, step);
    }
    if (llhttp_get_errno(parser) == HPE_OK)
        return SCAN_MORE;
    return llhttp_get_errno(parser) == HPE_PAUSED ? SCAN_DONE : SCAN_BAD;
}
