/* A chunked request body: the server must get the same bytes however it is cut into packets. */
#include "base/buffer.h"
#include "fuzz.h"
#include "untrusted/http_request.h"

#include <stdlib.h>
#include <string.h>

static enum scan forward(const char *body, size_t size, size_t cut, struct buffer *sent)
{
    static const char head[] = "POST http://a.test/ HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n";
    struct http_request request;
    struct evbuffer *out = evbuffer_new();
    if (!out || http_request_read_head(&request, head, strlen(head), out) != SCAN_DONE)
        abort();
    evbuffer_drain(out, evbuffer_get_length(out));
    enum scan scan = SCAN_MORE;
    for (size_t at = 0; at < size && scan != SCAN_BAD; at += cut)
        scan = http_request_read_body(&request, body + at, cut);
    if (evbuffer_get_length(out) > 0)
        buffer_add(sent, evbuffer_pullup(out, -1), evbuffer_get_length(out));
    evbuffer_free(out);
    return scan;
}

static bool equal(const struct buffer *a, const struct buffer *b)
{
    return a->size == b->size && memcmp(buffer_text(a), buffer_text(b), a->size) == 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_BUFFER struct buffer at_once = { 0 }, by_bytes = { 0 }, again = { 0 };
    enum scan scan = forward((const char *)data, size, size, &at_once);
    if (forward((const char *)data, size, 1, &by_bytes) != scan || !equal(&at_once, &by_bytes))
        abort();
    /* What was sent on is itself a body, which ends only if the guest's did. */
    enum scan second = forward(buffer_text(&at_once), at_once.size, at_once.size, &again);
    if (second != (scan == SCAN_DONE ? SCAN_DONE : SCAN_MORE) || !equal(&at_once, &again))
        abort();
    return 0;
}
