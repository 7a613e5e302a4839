/* An HTTP request to the server, and the key file. */
#include "fuzz.h"

#include "server/keys.h"
#include "untrusted/decode.h"
#include "untrusted/server_headers.h"

#include <sys/param.h>

static size_t feed_in_pieces(struct server_request *request, struct span bytes, size_t piece)
{
    size_t used = 0;
    server_request_init(request);
    for (size_t at = 0; at < bytes.size; at += piece)
        used += server_request_feed(request, bytes.data + at, MIN(piece, bytes.size - at));
    return used;
}

static bool are_equal(const struct buffer *a, const struct buffer *b)
{
    return a->size == b->size && memcmp(buffer_text(a), buffer_text(b), a->size) == 0;
}

static void check_complete(const struct server_request *request)
{
    AUTO_BUFFER struct buffer key = { 0 }, id = { 0 }, rest = { 0 };
    assert(request->target.size + request->headers.size <= SERVER_HEAD_MAX_BYTES);
    assert(request->has_body || request->body.size == 0);
    /* A body that was left unread would be taken for the next request. */
    assert(!request->keep_alive || request->body.size >= request->content_length);
    if (headers_read_key(request, &key))
        assert(server_request_header(request, "Authorization") ||
               server_request_header(request, "X-Api-Key"));
    headers_declare_type(request, "application/json");
    headers_come_from_page(request);
    headers_name_domain(request);
    if (server_request_matches(request, "/{id}/f/{path}", &id, &rest))
        assert(id.size + rest.size < strlen(request->path));
}

/* How the bytes are split into reads must not change where the request ends, or what it holds. */
static void check_request(struct span bytes)
{
    struct server_request whole, split;
    size_t whole_used = feed_in_pieces(&whole, bytes, bytes.size);
    size_t split_used = feed_in_pieces(&split, bytes, 1 + bytes.size % 7);
    assert(whole.state == split.state);
    if (whole.state == REQUEST_COMPLETE) {
        assert(whole_used == split_used && whole.keep_alive == split.keep_alive);
        assert(are_equal(&whole.headers, &split.headers) && are_equal(&whole.body, &split.body));
        check_complete(&whole);
    }
    server_request_free(&whole);
    server_request_free(&split);
}

static void check_key_file(struct span bytes)
{
    AUTO_BUFFER struct buffer text = { 0 };
    struct keys keys = { 0 };
    struct error err;
    buffer_add(&text, bytes.data, bytes.size);
    if (keys_parse(&keys, text.data, text.size, &err) == 0)
        for (size_t i = 0; i < keys.secrets.count; i++)
            assert(keys_find(&keys, keys.secrets.items[i], strlen(keys.secrets.items[i])) == (int)i);
    keys_free(&keys);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span all = { (const char *)data, size };
    check_request(all);
    check_key_file(all);
    return 0;
}
