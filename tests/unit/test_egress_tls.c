/* What the proxy makes of a TLS ClientHello. */
#include "base/buffer.h"
#include "untrusted/tls_hello.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

#define NAME "\0\0\0\x09\0\x07\0\0\x04host"
#define BYTES(text) text, sizeof(text) - 1

/* A ClientHello with these extensions, in records of at most `cut` bytes. */
static struct buffer client_hello(const char *extensions, size_t size, size_t cut)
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

static enum scan parse_with(const char *extensions, size_t size, struct tls_hello *hello)
{
    AUTO_BUFFER struct buffer bytes = client_hello(extensions, size, 255);
    return tls_hello_parse((const uint8_t *)bytes.data, bytes.size, hello);
}

static void test_the_name_is_found_however_the_client_hello_is_cut(void **state)
{
    (void)state;
    for (size_t cut = 1; cut < 70; cut++) {
        AUTO_BUFFER struct buffer bytes = client_hello(BYTES("\0\x17\0\0" NAME), cut);
        struct tls_hello hello = { 0 };
        for (size_t size = 0; size <= bytes.size; size++)
            assert_int_equal(tls_hello_parse((const uint8_t *)bytes.data, size, &hello),
                             size < bytes.size ? SCAN_MORE : SCAN_DONE);
        assert_true(hello.has_name && hello.name_size == 4);
        assert_memory_equal(hello.name, "host", 4);
    }
}

static void test_a_client_hello_with_two_names_is_refused(void **state)
{
    (void)state;
    struct tls_hello hello = { 0 };
    assert_int_equal(parse_with(BYTES(NAME NAME), &hello), SCAN_BAD);
    assert_int_equal(parse_with(BYTES("\0\0\0\x0a\0\x08\0\0\x01x\0\0\x01y"), &hello), SCAN_BAD);
    assert_int_equal(parse_with(BYTES(NAME "\0\x17\0\x09"), &hello), SCAN_BAD);
    assert_int_equal(parse_with(BYTES(NAME "\xff\xce\0\0"), &hello), SCAN_BAD);
    assert_int_equal(parse_with(BYTES(""), &hello), SCAN_DONE);
    assert_false(hello.has_name);
}

static void test_an_encrypted_client_hello_gives_its_outer_name(void **state)
{
    (void)state;
    struct tls_hello hello = { 0 };
    assert_int_equal(parse_with(BYTES("\xfe\x0d\0\x02xy" NAME), &hello), SCAN_DONE);
    assert_true(hello.has_name && hello.name_size == 4);
    assert_memory_equal(hello.name, "host", 4);
    assert_int_equal(parse_with(BYTES("\xfe\x0d\0\x02xy"), &hello), SCAN_DONE);
    assert_false(hello.has_name);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_name_is_found_however_the_client_hello_is_cut),
        cmocka_unit_test(test_a_client_hello_with_two_names_is_refused),
        cmocka_unit_test(test_an_encrypted_client_hello_gives_its_outer_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
