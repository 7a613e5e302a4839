#include "untrusted/server_request.h"

#include "base/cleanup.h"
#include "base/strings.h"
#include "untrusted/decode.h"
#include "untrusted/http_syntax.h"

#include <event2/http.h>
#include <strings.h>
#include <sys/param.h>

static int stop(struct server_request *request, enum request_state state)
{
    request->state = state;
    return -1;
}

static int append(struct server_request *request, struct buffer *buffer, const char *data, size_t size)
{
    buffer_add(buffer, data, size);
    return buffer->failed ? stop(request, REQUEST_NO_MEMORY) : 0;
}

/* Trailers come through the same callbacks as headers, and are dropped. */
static int on_header_text(llhttp_t *parser, const char *data, size_t size)
{
    struct server_request *request = parser->data;
    return request->state == REQUEST_IN_HEAD ? append(request, &request->headers, data, size) : 0;
}

static int end_header_value(struct server_request *request)
{
    struct buffer *headers = &request->headers;
    if (!request->in_header_value)
        return 0;
    request->in_header_value = false;
    /* The NUL after the name ends this loop. */
    while (headers->data[headers->size - 1] == ' ' || headers->data[headers->size - 1] == '\t')
        headers->size--;
    return append(request, headers, "", 1);
}

static int on_header_name(llhttp_t *parser, const char *data, size_t size)
{
    if (memchr(data, ' ', size)) /* llhttp 8 accepts it */
        return -1;
    return end_header_value(parser->data) < 0 ? -1 : on_header_text(parser, data, size);
}

static int on_header_name_end(llhttp_t *parser)
{
    struct server_request *request = parser->data;
    if (request->state != REQUEST_IN_HEAD)
        return 0;
    if (++request->header_count >= SERVER_HEAD_MAX_LINES)
        return stop(request, REQUEST_HEAD_TOO_LARGE);
    request->in_header_value = true;
    return append(request, &request->headers, "", 1);
}

static bool split_target(struct server_request *request)
{
    request->uri = evhttp_uri_parse_with_flags(buffer_text(&request->target), EVHTTP_URI_NONCONFORMANT);
    if (!request->uri)
        return false;
    request->path = evhttp_uri_get_path(request->uri) ?: "";
    request->query = evhttp_uri_get_query(request->uri) ?: "";
    return true;
}

static const char *name_method(const char *text)
{
    static const char *const names[] = { "GET", "HEAD", "POST", "PUT", "PATCH", "DELETE" };
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (text_equal(names[i], text))
            return names[i];
    return "other";
}

static int on_head_end(llhttp_t *parser)
{
    struct server_request *request = parser->data;
    if (end_header_value(request) < 0)
        return -1;
    const char *coding = server_request_header(request, "Transfer-Encoding");
    const char *expectation = server_request_header(request, "Expect");
    request->is_http_1_0 = parser->http_major == 1 && parser->http_minor == 0;
    if (parser->http_major != 1 || (coding && (request->is_http_1_0 || strcasecmp(coding, "chunked") != 0)) ||
        !split_target(request))
        return -1;
    request->state = REQUEST_IN_BODY;
    request->method = name_method(buffer_text(&request->method_text));
    /* A proxy in front may not take a lone LF for a line end, and so may differ on where this request ends.
     */
    request->keep_alive = llhttp_should_keep_alive(parser) && !request->has_lone_lf;
    request->content_length = request->data_left = parser->content_length;
    request->has_body = coding || request->content_length > 0;
    request->expects_continue =
        !request->is_http_1_0 && expectation && strcasecmp(expectation, "100-continue") == 0;
    return 0;
}

static int on_chunk_start(llhttp_t *parser)
{
    struct server_request *request = parser->data;
    request->data_left = parser->content_length;
    return 0;
}

static int on_body(llhttp_t *parser, const char *data, size_t size)
{
    struct server_request *request = parser->data;
    return append(request, &request->body, data, size);
}

/* llhttp 8 skips the two bytes after a chunk without checking that they are CRLF. */
static int on_chunk_end(llhttp_t *parser)
{
    const struct server_request *request = parser->data;
    return request->previous == '\n' ? 0 : -1;
}

static int on_request_end(llhttp_t *parser)
{
    struct server_request *request = parser->data;
    request->state = REQUEST_COMPLETE;
    return HPE_PAUSED;
}

void server_request_init(struct server_request *request)
{
    static const llhttp_settings_t settings = {
        .on_header_field = on_header_name,
        .on_header_field_complete = on_header_name_end,
        .on_header_value = on_header_text,
        .on_headers_complete = on_head_end,
        .on_chunk_header = on_chunk_start,
        .on_body = on_body,
        .on_chunk_complete = on_chunk_end,
        .on_message_complete = on_request_end,
    };
    *request = (struct server_request){ .path = "", .query = "" };
    llhttp_init(&request->parser, HTTP_REQUEST, &settings);
    request->parser.data = request;
}

static bool is_reading(const struct server_request *request)
{
    return request->state == REQUEST_IN_HEAD || request->state == REQUEST_IN_BODY;
}

static bool parse(struct server_request *request, const char *data, size_t size)
{
    return llhttp_execute(&request->parser, data, size) == HPE_OK;
}

static bool take_word_byte(struct server_request *request, char byte)
{
    bool in_method = request->words_read == 0;
    struct buffer *word = in_method ? &request->method_text : &request->target;
    if (in_method && word->size == 0 && (byte == '\r' || byte == '\n'))
        return true;
    if (byte == ' ' && word->size > 0)
        return ++request->words_read < 2 || parse(request, HTTP_FIRST_WORDS, strlen(HTTP_FIRST_WORDS));
    return (in_method ? http_is_method_byte(byte) : http_is_target_byte(byte)) &&
           append(request, word, &byte, 1) == 0;
}

static bool take_checked_byte(struct server_request *request, char byte)
{
    char previous = request->previous;
    request->previous = byte;
    return http_may_follow(previous, byte) && parse(request, &byte, 1);
}

/* Bytes that are not body data go to llhttp singly, so that each is checked first. */
static bool take_byte(struct server_request *request, char byte)
{
    if (request->words_read < 2)
        return take_word_byte(request, byte);
    /* A head that was typed, or written by a shell script, has no CRs. */
    if (request->state == REQUEST_IN_HEAD && byte == '\n' && request->previous != '\r') {
        request->has_lone_lf = true;
        if (!take_checked_byte(request, '\r'))
            return false;
    }
    return take_checked_byte(request, byte);
}

static bool take_data(struct server_request *request, const char *data, size_t size)
{
    request->data_left -= size;
    request->previous = '\0';
    return parse(request, data, size);
}

size_t server_request_feed(struct server_request *request, const char *data, size_t size)
{
    size_t used = 0;
    while (used < size && is_reading(request)) {
        bool is_data = request->data_left > 0;
        size_t piece = is_data ? MIN(size - used, request->data_left) : 1;
        bool goes_on = is_data ? take_data(request, data + used, piece) : take_byte(request, data[used]);
        used += piece;
        request->received_bytes += piece;
        if (!goes_on && is_reading(request))
            request->state = REQUEST_MALFORMED;
        if (request->state == REQUEST_IN_HEAD && request->received_bytes == SERVER_HEAD_MAX_BYTES)
            request->state = REQUEST_HEAD_TOO_LARGE;
    }
    return used;
}

const char *server_request_header(const struct server_request *request, const char *name)
{
    for (size_t at = 0; at < request->headers.size;) {
        const char *found = request->headers.data + at, *value = found + strlen(found) + 1;
        if (strcasecmp(found, name) == 0)
            return value;
        at += strlen(found) + 1 + strlen(value) + 1;
    }
    return NULL;
}

void server_request_free(struct server_request *request)
{
    buffer_free(&request->method_text);
    buffer_free(&request->target);
    buffer_free(&request->headers);
    buffer_free(&request->body);
    if (request->uri)
        evhttp_uri_free(request->uri);
    request->uri = NULL;
    request->path = request->query = "";
}

bool server_request_matches(const struct server_request *request, const char *pattern, struct buffer *id,
                            struct buffer *rest)
{
    struct span parts[2] = { { "", 0 }, { "", 0 } };
    const char *path = request->path;
    while (*pattern && *path) {
        if (*pattern != '{') {
            if (*pattern++ != *path++)
                return false;
            continue;
        }
        struct span *part = &parts[!text_starts(pattern, "{id}")];
        *part = (struct span){ path, strcspn(path, text_starts(pattern, "{path}") ? "" : "/") };
        path += part->size;
        pattern = strchr(pattern, '}') + 1;
    }
    if (*pattern || *path)
        return false;
    if (id && rest) {
        decode_percent(parts[0], false, id);
        decode_percent(parts[1], false, rest);
    }
    return true;
}
