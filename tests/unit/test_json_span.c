#include "untrusted/json_span.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

static void a_member_is_found_only_at_the_top_of_an_object(void **state)
{
    const char *const cases[][2] = {
        { "{\"pid\":7}", "7" },
        { "{ \"a\" : {\"pid\":1}, \"pid\" : [\"]\\\"\"] }", "[\"]\\\"\"]" },
        { "{\"a\":\"pid\",\"pids\":1}", "" },
        { "[\"pid\",7]", "" },
        { "\"pid\"", "" },
        { "{}", "" },
        { "", "" },
    };
    (void)state;
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        struct span found = span_plain_member((struct span){ cases[i][0], strlen(cases[i][0]) }, "pid");
        assert_int_equal(found.size, strlen(cases[i][1]));
        assert_memory_equal(found.data, cases[i][1], found.size);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(a_member_is_found_only_at_the_top_of_an_object) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
