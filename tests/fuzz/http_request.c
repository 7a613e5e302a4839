/* The head of a request to the proxy, and the host in it. */
#include "untrusted/http_request.h"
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

/* Whatever came in, what goes out is one head with one Host, at most one length, and no line break but CRLF.
 */
static void check_rewritten(struct evbuffer *out)
{
    if (evbuffer_add(out, "", 1) < 0)
        abort();
    const char *head = (const char *)evbuffer_pullup(out, -1);
    size_t lines = occurrences(head, "\r\n");
    if (strlen(head) + 1 != evbuffer_get_length(out) || occurrences(head, "\nhost:") != 1 ||
        occurrences(head, "\r\n\r\n") != 1 || occurrences(head, "\n") != lines ||
        occurrences(head, "\r") != lines || occurrences(head, "\n ") + occurrences(head, "\n\t") > 0 ||
        occurrences(head, "\ncontent-length:") + occurrences(head, "\ntransfer-encoding:") > 1)
        abort();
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
    struct evbuffer *out = evbuffer_new();
    if (http_request_read_head(&request, buffer_text(&head), head.size, out) == SCAN_DONE) {
        check_target(&request.target);
        if (!request.is_tunnel)
            check_rewritten(out);
        else if (evbuffer_get_length(out) > 0)
            abort();
    }
    evbuffer_free(out);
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
