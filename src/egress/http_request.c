#include "egress/http_request.h"

#include "base/cleanup.h"

#include <event2/util.h>
#include <string.h>

enum {
    LENGTH_DIGITS = 18
};

/* These speak of the hop to the proxy, or are written anew. */
static const char *const dropped_headers[] = {
    "host", "connection", "keep-alive", "upgrade", "proxy-connection", "proxy-authorization",
};

static struct span skip(struct span span, size_t size)
{
    return (struct span){ span.data + size, span.size - size };
}

/* Removes from `rest`, and returns, all that comes before `separator`: everything if there is none. */
static struct span split(struct span *rest, const char *separator)
{
    const char *at = memmem(rest->data, rest->size, separator, strlen(separator));
    struct span first = { rest->data, at ? (size_t)(at - rest->data) : rest->size };
    *rest = skip(*rest, at ? first.size + strlen(separator) : first.size);
    return first;
}

static bool starts_with(struct span span, const char *word)
{
    return span.size >= strlen(word) && evutil_ascii_strncasecmp(span.data, word, strlen(word)) == 0;
}

static bool is_word(struct span span, const char *word)
{
    return span.size == strlen(word) && starts_with(span, word);
}

static bool is_token(struct span span)
{
    for (size_t i = 0; i < span.size; i++)
        if (span.data[i] <= ' ' || span.data[i] > '~' || strchr("\"(),/:;<=>?@[\\]{}", span.data[i]))
            return false;
    return span.size > 0;
}

static bool is_text(struct span span)
{
    for (size_t i = 0; i < span.size; i++)
        if (((unsigned char)span.data[i] < ' ' && span.data[i] != '\t') || span.data[i] == '\x7f')
            return false;
    return true;
}

static struct span trim(struct span span)
{
    while (span.size > 0 && (span.data[0] == ' ' || span.data[0] == '\t'))
        span = skip(span, 1);
    while (span.size > 0 && (span.data[span.size - 1] == ' ' || span.data[span.size - 1] == '\t'))
        span.size--;
    return span;
}

static const char *parse_url(struct span url, struct http_request *request)
{
    if (!starts_with(url, "http://"))
        return "this is a proxy: ask for an http:// URL, or use CONNECT for HTTPS";
    url = skip(url, strlen("http://"));
    size_t size = 0;
    while (size < url.size && url.data[size] != '/' && url.data[size] != '?')
        size++;
    request->path = skip(url, size);
    if (endpoint_parse(url.data, size, &request->target))
        return "the URL's host or port is malformed";
    if (request->target.port == 0)
        request->target.port = 80;
    return NULL;
}

static const char *parse_first_line(struct span line, struct http_request *request)
{
    bool printable = is_text(line) && !memchr(line.data, '\t', line.size);
    request->method = split(&line, " ");
    struct span target = split(&line, " ");
    request->version = line;
    if (!printable || !is_token(request->method) || !(is_word(line, "HTTP/1.1") || is_word(line, "HTTP/1.0")))
        return "this is not an HTTP/1 request";
    request->is_tunnel = is_word(request->method, "CONNECT");
    if (!request->is_tunnel)
        return parse_url(target, request);
    bool malformed = endpoint_parse(target.data, target.size, &request->target) || request->target.port == 0;
    return malformed ? "CONNECT needs a well-formed HOST:PORT" : NULL;
}

static const char *parse_length(struct span value, struct http_request *request)
{
    if (value.size == 0 || value.size > LENGTH_DIGITS)
        return "Content-Length is not a number";
    for (size_t i = 0; i < value.size; i++) {
        if (value.data[i] < '0' || value.data[i] > '9')
            return "Content-Length is not a number";
        request->length = request->length * 10 + (uint64_t)(value.data[i] - '0');
    }
    request->has_length = true;
    return NULL;
}

static const char *parse_header(struct span line, struct http_request *request)
{
    bool well_formed = is_text(line) && memchr(line.data, ':', line.size);
    struct span name = split(&line, ":");
    if (!well_formed || !is_token(name))
        return "a header is malformed";
    bool is_length = is_word(name, "content-length");
    if (!is_length && !is_word(name, "transfer-encoding"))
        return NULL;
    /* If the server and we disagreed on where the body ends, the rest could be an unchecked request. */
    if (request->has_length || request->chunked)
        return "the length of the body is given twice";
    if (is_length)
        return parse_length(trim(line), request);
    request->chunked = is_word(trim(line), "chunked") && is_word(request->version, "HTTP/1.1");
    return request->chunked ? NULL : "the only Transfer-Encoding carried is HTTP/1.1's chunked";
}

enum scan http_request_parse(const char *data, size_t size, struct http_request *out)
{
    *out = (struct http_request){ 0 };
    const char *end = memmem(data, size < HTTP_HEAD_BYTES ? size : HTTP_HEAD_BYTES, "\r\n\r\n", 4);
    if (!end) {
        /* A client that speaks TLS or SOCKS to us would wait for ever for an answer. */
        if (size > 0 && !is_token((struct span){ data, 1 }))
            out->problem = "this is not an HTTP/1 request";
        else if (size >= HTTP_HEAD_BYTES)
            out->problem = "the request's head is over 32 KiB";
        return out->problem ? SCAN_BAD : SCAN_MORE;
    }
    struct span rest = { data, (size_t)(end - data) };
    out->head_size = rest.size + 4;
    out->problem = parse_first_line(split(&rest, "\r\n"), out);
    out->headers = rest;
    while (!out->problem && rest.size > 0)
        out->problem = parse_header(split(&rest, "\r\n"), out);
    return out->problem ? SCAN_BAD : SCAN_DONE;
}

static bool is_dropped(struct span line)
{
    struct span name = split(&line, ":");
    for (size_t i = 0; i < COUNT_OF(dropped_headers); i++)
        if (is_word(name, dropped_headers[i]))
            return true;
    return false;
}

static int write_first_lines(const struct http_request *request, struct evbuffer *out)
{
    struct endpoint target = request->target;
    char host[ENDPOINT_TEXT_SIZE];
    if (target.port == 80)
        target.port = 0;
    endpoint_format(&target, host);
    return evbuffer_add_printf(out, "%.*s %s%.*s HTTP/1.%c\r\nHost: %s\r\nConnection: close\r\n",
                               (int)request->method.size, request->method.data,
                               starts_with(request->path, "/") ? "" : "/", (int)request->path.size,
                               request->path.data, request->version.data[request->version.size - 1], host);
}

int http_request_write(const struct http_request *request, struct evbuffer *out)
{
    if (write_first_lines(request, out) < 0)
        return -1;
    for (struct span rest = request->headers; rest.size > 0;) {
        struct span line = split(&rest, "\r\n");
        if (!is_dropped(line) && evbuffer_add_printf(out, "%.*s\r\n", (int)line.size, line.data) < 0)
            return -1;
    }
    return evbuffer_add(out, "\r\n", 2);
}
