/* The allow-list and the address rules, as pure functions: nothing here opens a socket. */
#include "base/cleanup.h"
#include "untrusted/host_rules.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

static struct address address_of(const char *text)
{
    struct address address;
    assert_true(address_parse(text, &address));
    return address;
}

static struct endpoint endpoint_of(const char *text)
{
    struct endpoint endpoint;
    assert_null(endpoint_parse(text, strlen(text), &endpoint));
    return endpoint;
}

static struct rule rule_of(const char *text)
{
    struct rule rule;
    assert_null(rule_parse(text, &rule));
    return rule;
}

static void expect_global(const char *text, bool expected)
{
    struct address address = address_of(text);
    if (address_is_global(&address) != expected)
        fail_msg("%s should %sbe global", text, expected ? "" : "not ");
}

static void test_special_ranges_end_where_they_should(void **state)
{
    (void)state;
    /* The address before each range, its first, its last, and the one after. */
    static const char *const edges[][4] = {
        { NULL, "0.0.0.0", "0.255.255.255", "1.0.0.0" },
        { "9.255.255.255", "10.0.0.0", "10.255.255.255", "11.0.0.0" },
        { "100.63.255.255", "100.64.0.0", "100.127.255.255", "100.128.0.0" },
        { "126.255.255.255", "127.0.0.0", "127.255.255.255", "128.0.0.0" },
        { "168.63.129.15", "168.63.129.16", "168.63.129.16", "168.63.129.17" },
        { "169.253.255.255", "169.254.0.0", "169.254.255.255", "169.255.0.0" },
        { "172.15.255.255", "172.16.0.0", "172.31.255.255", "172.32.0.0" },
        { "191.255.255.255", "192.0.0.0", "192.0.0.255", "192.0.1.0" },
        { "192.0.1.255", "192.0.2.0", "192.0.2.255", "192.0.3.0" },
        { "192.88.98.255", "192.88.99.0", "192.88.99.255", "192.88.100.0" },
        { "192.167.255.255", "192.168.0.0", "192.168.255.255", "192.169.0.0" },
        { "198.17.255.255", "198.18.0.0", "198.19.255.255", "198.20.0.0" },
        { "198.51.99.255", "198.51.100.0", "198.51.100.255", "198.51.101.0" },
        { "203.0.112.255", "203.0.113.0", "203.0.113.255", "203.0.114.0" },
        { "223.255.255.255", "224.0.0.0", "255.255.255.255", NULL },
        { NULL, "::", "1fff:ffff::", "2000::" },
        { "2000:ffff::", "2001::", "2001:1ff:ffff::", "2001:200::" },
        { "2001:db7:ffff::", "2001:db8::", "2001:db8:ffff::", "2001:db9::" },
        { "2001:ffff::", "2002::", "2002:ffff::", "2003::" },
        { "3ffe:ffff::", "3fff::", "3fff:fff::", "3fff:1000::" },
        { "3fff:ffff::", "4000::", "ffff:ffff::", NULL },
    };
    for (size_t i = 0; i < COUNT_OF(edges); i++)
        for (size_t j = 0; j < 4; j++)
            if (edges[i][j])
                expect_global(edges[i][j], j == 0 || j == 3);
}

static void test_ipv6_forms_do_not_hide_an_address(void **state)
{
    (void)state;
    static const char *const special[] = {
        "::1",          "fe80::1",        "fd00:ec2::254",    "ff02::1",           "::ffff:127.0.0.1",
        "::ffff:a00:1", "::127.0.0.1",    "::ffff:0:7f00:1",  "64:ff9b::10.0.0.1", "64:ff9b:1::1.0.0.0",
        "fec0::1",      "2002:7f00:1::1", "2001:0:7f00:1::1",
    };
    for (size_t i = 0; i < COUNT_OF(special); i++)
        expect_global(special[i], false);
    expect_global("::ffff:1.0.0.0", true);
    expect_global("64:ff9b::1.0.0.0", true);
}

static void test_requests_match_by_host_and_port(void **state)
{
    (void)state;
    static const struct {
        const char *rule, *asked;
        bool allowed;
    } cases[] = {
        { "example.com", "example.com:80", true },
        { "example.com", "example.com:443", true },
        { "Example.COM.", "eXample.com.:443", true },
        { "example.com", "example.com:8080", false },
        { "example.com", "www.example.com:443", false },
        { "example.com", "example.com.evil.test:443", false },
        { "example.com:8443", "example.com:8443", true },
        { "example.com:8443", "example.com:443", false },
        { "*.example.com", "a.example.com:443", true },
        { "*.example.com", "a.b.example.com:80", true },
        { "*.example.com", "example.com:443", false },
        { "*.example.com", "badexample.com:443", false },
        { "*.example.com:81", "a.example.com:81", true },
        { "*.example.com:81", "a.example.com:80", false },
        { "10.0.0.5", "10.0.0.5:80", true },
        { "10.0.0.5", "[::ffff:10.0.0.5]:80", true },
        { "10.0.0.5", "10.0.0.50:80", false },
        { "::1", "[0:0::1]:443", true },
        { "[::1]:81", "[::1]:81", true },
        { "example.com", "1.0.0.0:443", false },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct rule rule = rule_of(cases[i].rule);
        struct endpoint asked = endpoint_of(cases[i].asked);
        if (rules_allow_request(&(struct rules){ &rule, 1 }, &asked) != cases[i].allowed)
            fail_msg("wrong verdict on %s under %s", cases[i].asked, cases[i].rule);
    }
}

static void test_a_private_address_must_be_listed_with_its_port(void **state)
{
    (void)state;
    const struct rule items[] = { rule_of("db.example.com:81"), rule_of("10.0.0.5:81") };
    struct address listed = address_of("10.0.0.5");
    struct address neighbour = address_of("10.0.0.6");
    struct address global = address_of("1.0.0.0");
    assert_true(rules_allow_address(&(struct rules){ items, 2 }, &listed, 81));
    assert_false(rules_allow_address(&(struct rules){ items, 2 }, &listed, 80));
    assert_false(rules_allow_address(&(struct rules){ items, 2 }, &neighbour, 81));
    assert_false(rules_allow_address(&(struct rules){ items, 1 }, &listed, 81));
    assert_true(rules_allow_address(&(struct rules){ items, 1 }, &global, 81));
}

static void test_bad_rules_say_what_is_wrong(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        { "", "1 to 253" },
        { "*", "wildcard" },
        { "a.*.com", "wildcard" },
        { "*.10.0.0.1", "wildcard" },
        { "https://a.com", "URL" },
        { "10.0.0.0/8", "range" },
        { "a.com,b.com", "one host" },
        { "a..com", "1 to 63" },
        { "a.com:0", "65535" },
        { "a.com:65536", "65535" },
        { "a.com:4294967376", "65535" },
        { "a.com:", "65535" },
        { "a.com:http", "number" },
        { "b\xc3\xbc.de", "xn--" },
        { "u@a.com", "ASCII" },
        { "127.1", "four numbers" },
        { "2130706433", "four numbers" },
        { "0x7f000001", "four numbers" },
        { "0177.0.0.1", "four numbers" },
        { "[a.com]", "brackets" },
        { "[10.0.0.1]", "brackets" },
        { "[fe80::1%eth0]", "brackets" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct rule rule;
        const char *problem = rule_parse(cases[i][0], &rule);
        if (!problem || !strstr(problem, cases[i][1]))
            fail_msg("'%s' gave: %s", cases[i][0], problem ? problem : "no error");
    }
}

static void test_the_server_name_must_be_the_host(void **state)
{
    (void)state;
    struct endpoint name = endpoint_of("example.com:443");
    struct endpoint address = endpoint_of("10.0.0.5:443");
    assert_true(rules_allow_server_name(&name, "EXAMPLE.com", 11));
    assert_false(rules_allow_server_name(&name, "example.org", 11));
    assert_false(rules_allow_server_name(&name, "example.com\0.evil.test", 22));
    assert_false(rules_allow_server_name(&name, "example.com:443", 15));
    assert_false(rules_allow_server_name(&name, NULL, 0));
    assert_true(rules_allow_server_name(&address, NULL, 0));
    assert_false(rules_allow_server_name(&address, "example.com", 11));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_special_ranges_end_where_they_should),
        cmocka_unit_test(test_ipv6_forms_do_not_hide_an_address),
        cmocka_unit_test(test_requests_match_by_host_and_port),
        cmocka_unit_test(test_a_private_address_must_be_listed_with_its_port),
        cmocka_unit_test(test_bad_rules_say_what_is_wrong),
        cmocka_unit_test(test_the_server_name_must_be_the_host),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
