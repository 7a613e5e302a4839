/* What the proxy makes of a TLS greeting and of a request's body. */
#include "base/buffer.h"
#include "base/cleanup.h"
#include "egress/http_body.h"
#include "egress/tls_hello.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

#define NAME "\0\0\0\x09\0\x07\0\0\x04host"
#define BYTES(text) text, sizeof(text) - 1

/* A ClientHello with these extensions, in records of at most `cut` bytes. */
static struct buffer greeting(const char *extensions, size_t size, size_t cut)
{
    uint8_t message[255] = { 1, 0, 0, (uint8_t)(43 + size), 3, 3, [40] = 2, [43] = 1, [46] = (uint8_t)size };
    struct buffer records = { 0 };
    memcpy(message + 47, extensions, size);
    for (size_t at = 0; at < 47 + size; at += cut) {
        size_t part = 47 + size - at < cut ? 47 + size - at : cut;
        buffer_add(&records, (uint8_t[]){ 22, 3, 1, 0, (uint8_t)part }, 5);
        buffer_add(&records, message + at, part);
    }
    return records;
}

static enum scan verdict_on(const char *extensions, size_t size, struct tls_hello *hello)
{
    AUTO_BUFFER struct buffer bytes = greeting(extensions, size, 255);
    return tls_hello_parse((const uint8_t *)bytes.data, bytes.size, hello);
}

static void test_the_name_is_found_however_the_greeting_is_cut(void **state)
{
    (void)state;
    for (size_t cut = 1; cut < 70; cut++) {
        AUTO_BUFFER struct buffer bytes = greeting(BYTES("\0\x17\0\0" NAME), cut);
        struct tls_hello hello = { 0 };
        for (size_t size = 0; size <= bytes.size; size++)
            assert_int_equal(tls_hello_parse((const uint8_t *)bytes.data, size, &hello),
                             size < bytes.size ? SCAN_MORE : SCAN_DONE);
        assert_true(hello.has_name && !hello.hides_name && hello.name_size == 4);
        assert_memory_equal(hello.name, "host", 4);
    }
}

static void test_a_second_or_hidden_name_does_not_pass(void **state)
{
    (void)state;
    struct tls_hello hello = { 0 };
    assert_int_equal(verdict_on(BYTES(NAME NAME), &hello), SCAN_BAD);
    assert_int_equal(verdict_on(BYTES("\0\0\0\x0a\0\x08\0\0\x01x\0\0\x01y"), &hello), SCAN_BAD);
    assert_int_equal(verdict_on(BYTES(NAME "\0\x17\0\x09"), &hello), SCAN_BAD);
    assert_int_equal(verdict_on(BYTES(NAME "\xfe\x0d\0\0"), &hello), SCAN_DONE);
    assert_true(hello.hides_name);
    assert_int_equal(verdict_on(BYTES(""), &hello), SCAN_DONE);
    assert_false(hello.has_name);
}

static void test_a_body_ends_where_its_framing_says(void **state)
{
    (void)state;
    static const char chunks[] = "A\r\n01234\r\n789\r\n0\r\n\r\nGET /next";
    size_t used;
    struct http_body body = http_body_start(true, 0);
    assert_int_equal(http_body_scan(&body, BYTES(chunks), &used), SCAN_DONE);
    assert_string_equal(chunks + used, "GET /next");
    body = http_body_start(false, 3);
    assert_int_equal(http_body_scan(&body, BYTES(chunks), &used), SCAN_DONE);
    assert_int_equal(used, 3);
}

static void test_chunks_that_servers_read_differently_are_refused(void **state)
{
    (void)state;
    static const char *const cases[] = { "1\nx", "1;a\r\n", "0x1\r\n",       "-1\r\n",
                                         "\r\n", "1\r\nxy", "100000001\r\n", "0\r\nA: b\r\n" };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        size_t used;
        struct http_body body = http_body_start(true, 0);
        assert_int_equal(http_body_scan(&body, cases[i], strlen(cases[i]), &used), SCAN_BAD);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_name_is_found_however_the_greeting_is_cut),
        cmocka_unit_test(test_a_second_or_hidden_name_does_not_pass),
        cmocka_unit_test(test_a_body_ends_where_its_framing_says),
        cmocka_unit_test(test_chunks_that_servers_read_differently_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
