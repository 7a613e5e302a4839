#include "untrusted/option_text.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void quantities_are_read_as_people_write_them(void **state)
{
    const struct {
        enum option_type type;
        const char *text;
        uint64_t value;
    } cases[] = {
        { OPTION_SIZE, "256m", 256 << 20 },   { OPTION_SIZE, "256MiB", 256 << 20 },
        { OPTION_SIZE, "1.5 GB", 3 << 29 },   { OPTION_SIZE, " 100 ", 100 },
        { OPTION_DURATION, "500ms", 500000 }, { OPTION_DURATION, "2m", 120000000 },
        { OPTION_DURATION, "1e-05", 10 },     { OPTION_SHARE, "0.25", 250 },
        { OPTION_COUNT, "8.0", 8 },
    };
    (void)state;
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        char text[QUANTITY_TEXT_BYTES];
        uint64_t value, again;
        assert_true(quantity_parse(cases[i].type, cases[i].text, &value));
        assert_int_equal(value, cases[i].value);
        quantity_format(cases[i].type, value, text);
        assert_true(quantity_parse(cases[i].type, text, &again));
        assert_int_equal(again, value);
    }
}

static void wrong_values_name_their_option(void **state)
{
    const char *cases[][2] = { { "timeout", "0" },     { "timeout", "-1" },   { "timeout", "inf" },
                               { "timeout", "nan" },   { "memory", "0x10m" }, { "memory", "1,5g" },
                               { "memory", "1e30" },   { "memory", "2 m b" }, { "processes", "1.5" },
                               { "fresh", "perhaps" }, { "env", "=x" },       { "isolation", "docker" } };
    AUTO_OPTIONS struct options options;
    struct error err;
    (void)state;
    options_init(&options);
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        assert_int_equal(options_set(&options, cases[i][0], cases[i][1], &err), -1);
        assert_int_equal(err.kind, ERROR_OPTION);
        assert_true(text_starts(err.text, cases[i][0]));
    }
    assert_int_equal(options.limits.memory_bytes, 512 << 20);
}

static void saved_options_load_whole(void **state)
{
    AUTO_OPTIONS struct options saved, loaded = { 0 };
    AUTO_BUFFER struct buffer record = { 0 };
    struct error err;
    (void)state;
    options_init(&saved);
    assert_int_equal(options_set(&saved, "preload", "a.b", &err) | options_set(&saved, "fresh", "true", &err),
                     0);
    options_save(&saved, &record);
    assert_int_equal(options_load(&loaded, record_of(&record), &err), 0);
    assert_memory_equal(&loaded.limits, &saved.limits, sizeof saved.limits);
    assert_true(loaded.fresh && strings_has(&loaded.preload, "a.b"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(quantities_are_read_as_people_write_them),
        cmocka_unit_test(wrong_values_name_their_option),
        cmocka_unit_test(saved_options_load_whole),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
