/* The head of a request to the proxy, and the host in it. */
#include "egress/http_request.h"
#include "base/buffer.h"
#include "fuzz.h"

#include <stdlib.h>
#include <string.h>

static size_t occurrences(const char *text, const char *word)
{
    size_t count = 0;
    for (; (text = strcasestr(text, word)); text++)
        count++;
    return count;
}

/* Whatever came in, what goes out is one head with one Host, and no line break but CRLF. */
static void check_rewritten(const struct http_request *request)
{
    struct evbuffer *out = evbuffer_new();
    if (!out || http_request_write(request, out) < 0 || evbuffer_add(out, "", 1) < 0)
        abort();
    const char *head = (const char *)evbuffer_pullup(out, -1);
    size_t lines = occurrences(head, "\r\n");
    if (strlen(head) + 1 != evbuffer_get_length(out) || occurrences(head, "\nhost:") != 1 ||
        occurrences(head, "\r\n\r\n") != 1 || occurrences(head, "\n") != lines ||
        occurrences(head, "\r") != lines)
        abort();
    evbuffer_free(out);
}

static void check_target(const struct endpoint *target)
{
    char text[ENDPOINT_TEXT_SIZE];
    struct endpoint again;
    endpoint_format(target, text);
    if (endpoint_parse(text, strlen(text), &again) || strcmp(again.host, target->host) != 0 ||
        again.port != target->port)
        abort();
}

static void check_between(const char *before, const uint8_t *data, size_t size, const char *after)
{
    AUTO_BUFFER struct buffer head = { 0 };
    struct http_request request;
    buffer_add_text(&head, before);
    buffer_add(&head, data, size);
    buffer_add_text(&head, after);
    if (http_request_parse(buffer_text(&head), head.size, &request) != SCAN_DONE)
        return;
    check_target(&request.target);
    if (!request.is_tunnel)
        check_rewritten(&request);
}

/* The input also stands for each part of a valid head, so that a short run gets past the first line. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    check_between("", data, size, "");
    check_between("CONNECT ", data, size, " HTTP/1.1\r\n\r\n");
    check_between("GET http://", data, size, " HTTP/1.1\r\n\r\n");
    check_between("POST http://a.test/ HTTP/1.1\r\n", data, size, "\r\n\r\n");
    check_between("POST http://a.test/ HTTP/1.1\r\nContent-Length:", data, size, "\r\n\r\n");
    return 0;
}
