/* What the proxy sends on for a request, which requests it refuses, and where it finds a status line. */
#include "base/buffer.h"
#include "base/cleanup.h"
#include "untrusted/http_request.h"
#include "untrusted/http_response.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

#define POST "POST http://a.test/ HTTP/1.1\r\n"
#define CHUNKED "Transfer-Encoding: chunked\r\n\r\n"
#define OURS "Host: a.test\r\nConnection: close\r\n"
#define SENT "POST / HTTP/1.1\r\n" OURS

/* Reads `text`, its body in pieces of `cut` bytes. `sent` gets what the server would. */
static enum scan forward(const char *text, size_t cut, struct buffer *sent)
{
    struct http_request request;
    struct evbuffer *out = evbuffer_new();
    size_t size = strlen(text);
    enum scan scan = http_request_read_head(&request, text, size, out);
    if (scan == SCAN_DONE) {
        scan = http_request_read_body(&request, "", 0);
        for (size_t at = request.head_size; at < size && scan != SCAN_BAD; at += cut)
            scan = http_request_read_body(&request, text + at, size - at < cut ? size - at : cut);
        if (evbuffer_get_length(out) > 0)
            buffer_add(sent, evbuffer_pullup(out, -1), evbuffer_get_length(out));
    }
    evbuffer_free(out);
    return scan;
}

static void test_a_request_is_written_from_its_parts(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        { "GET http://A.test:80?q HTTP/1.0\r\n\r\n", "GET /?q HTTP/1.0\r\n" OURS "\r\n" },
        { "LIST HTTP://a.test/caf\xc3\xa9?{|}#x HTTP/1.1\r\n\r\n",
          "LIST /caf\xc3\xa9?{|}#x HTTP/1.1\r\n" OURS "\r\n" },
        { "VERSION-CONTROL http://a.test HTTP/1.1\r\n\r\n", "VERSION-CONTROL / HTTP/1.1\r\n" OURS "\r\n" },
        { "connect a.test:443 HTTP/1.0\r\nHost: b.test\r\n\r\n", "" },
        { POST "hOsT: b.test\r\nA:\tb\xff: c\r\nEmpty:\r\nProxy-Authorization: x\r\nZ: \r\n\r\n",
          SENT "A: b\xff: c\r\nEmpty: \r\nZ: \r\n\r\n" },
        { POST "Connection: upgrade\r\nUpgrade: h2c\r\n\r\nGET /next", SENT "\r\n" },
        { POST "Connection: upgrade\r\nUpgrade: h2c\r\nContent-Length: 1\r\n\r\nxy",
          SENT "Content-Length: 1\r\n\r\nx" },
        { POST "Content-Length: 0\r\n\r\nGET /next", SENT "Content-Length: 0\r\n\r\n" },
        { POST "content-length: 003 \r\nA: b\r\n\r\n;\n\r" POST "\r\n",
          SENT "A: b\r\nContent-Length: 3\r\n\r\n;\n\r" },
        { POST "transfer-encoding: Chunked \r\n\r\n00A\r\n 1234\r\n7;\r\r\n1\r\n\n\r\n0\r\n\r\n" POST "\r\n",
          SENT CHUNKED "a\r\n 1234\r\n7;\r\r\n1\r\n\n\r\n0\r\n\r\n" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        for (size_t cut = 1; cut < 80; cut++) {
            AUTO_BUFFER struct buffer sent = { 0 };
            enum scan scan = forward(cases[i][0], cut, &sent);
            assert_string_equal(buffer_text(&sent), cases[i][1]);
            assert_int_equal(scan, SCAN_DONE);
        }
    }
}

static void test_a_head_that_servers_read_differently_is_refused(void **state)
{
    (void)state;
    static const char *const heads[] = {
        "GET http://a.test/\r\n",
        "GET\r\n",
        "GET  http://a.test/ HTTP/1.1\r\n",
        "GET http://a.test/  HTTP/1.1\r\n",
        "GET http://a.test/\tx HTTP/1.1\r\n",
        "GET http://a.test/ x HTTP/1.1\r\n",
        "G(T http://a.test/ HTTP/1.1\r\n",
        "GET http://a.test/ HTTP/0.9\r\n",
        "GET http://a.test/ HTTP/1.2\r\n",
        "GET http://a.test/ HTTP/2.0\r\n",
        "GET http://a.test/ RTSP/1.0\r\n",
        "GET http://a.test/ HTTP/1.1\nA: b\r\n",
        "CONNECT a.test HTTP/1.1\r\n",
        "POST http://a.test/ HTTP/1.0\r\nTransfer-Encoding: chunked\r\n",
        POST " A: b\r\n",
        POST "A: b\r\n\tfolded\r\n",
        POST "A:\r\n folded\r\n",
        POST "A:\rxContent-Length: 1\r\n",
        POST "A: b\r\n\rxB: c\r\n",
        POST "A: b\r\n\nB: c\r\n",
        POST "A: b\nB: c\r\n",
        POST "A: \x01\r\n",
        POST "A: \x7f\r\n",
        POST "A\r\n",
        POST ": b\r\n",
        POST "Host : b.test\r\n",
        POST "Host\t: b.test\r\n",
        POST "Content-Length : 1\r\n",
        POST "Content-Length:\r\n",
        POST "Content-Length: +1\r\n",
        POST "Content-Length: 1 1\r\n",
        POST "Content-Length: 1, 1\r\n",
        POST "Content-Length: 1000000000000000000\r\n",
        POST "Content-Length: 18446744073709551617\r\n",
        POST "Content-Length: 1\r\nContent-Length: 1\r\n",
        POST "Content-Length: 0\r\nTransfer-Encoding: chunked\r\n",
        POST "Transfer-Encoding: chunked\r\nContent-Length: 0\r\n",
        POST "Transfer-Encoding:\r\nContent-Length: 1\r\n",
        POST "Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked\r\n",
        POST "Transfer-Encoding: gzip\r\nTransfer-Encoding: chunked\r\n",
        POST "Transfer-Encoding: gzip, chunked\r\n",
        POST "Transfer-Encoding: chunked, gzip\r\n",
        POST "Transfer-Encoding: chunkedx\r\n",
        POST "Transfer-Encoding: chunkedx, chunked\r\n",
        POST "Transfer-Encoding: chunkedx\r\nConnection: upgrade\r\nUpgrade: h2c\r\n",
    };
    for (size_t i = 0; i < COUNT_OF(heads); i++) {
        AUTO_BUFFER struct buffer head = { 0 }, sent = { 0 };
        buffer_printf(&head, "%s\r\n", heads[i]);
        if (forward(head.data, 1, &sent) != SCAN_BAD || sent.size > 0)
            fail_msg("not refused: %s", heads[i]);
    }
}

static void test_chunks_that_servers_read_differently_are_refused(void **state)
{
    (void)state;
    static const char *const bodies[] = {
        "1\nx",       "1\rxy",     "1;a\r\n",      "1 \r\n",        "0x1\r\n", "-1\r\n",   "\r\n",
        "1\r\nxyz\r", "1\r\nxy\n", "80000000\r\n", "0\r\nA: b\r\n", "0\r\n\n", "0\r\n\rx", "0\r\n:\r\n",
    };
    for (size_t i = 0; i < COUNT_OF(bodies); i++) {
        AUTO_BUFFER struct buffer text = { 0 }, sent = { 0 };
        buffer_printf(&text, POST CHUNKED "%s", bodies[i]);
        if (forward(text.data, 100, &sent) != SCAN_BAD || sent.size == 0)
            fail_msg("not refused for its body: %s", bodies[i]);
    }
}

static void test_the_final_status_line_is_found_however_the_response_is_cut(void **state)
{
    (void)state;
    static const char text[] = "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\nLink: x\r\n\r\n"
                               "HTTP/1.0 200\r\nnot a header";
    size_t line_end = (size_t)(strstr(text, "not") - text), used;
    llhttp_t parser;
    for (size_t cut = 0; cut < line_end; cut++) {
        http_response_start(&parser);
        assert_int_equal(http_response_read_status(&parser, text, cut, &used), SCAN_MORE);
        assert_int_equal(used, cut);
        assert_int_equal(http_response_read_status(&parser, text + cut, strlen(text + cut), &used),
                         SCAN_DONE);
        assert_int_equal(cut + used, line_end);
    }
    http_response_start(&parser);
    assert_int_equal(http_response_read_status(&parser, "ICY 200 OK\r\n", 12, &used), SCAN_BAD);
    assert_int_equal(used, 12);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_request_is_written_from_its_parts),
        cmocka_unit_test(test_a_head_that_servers_read_differently_is_refused),
        cmocka_unit_test(test_chunks_that_servers_read_differently_are_refused),
        cmocka_unit_test(test_the_final_status_line_is_found_however_the_response_is_cut),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
