#include "untrusted/glob.h"
#include "untrusted/guest_frames.h"
#include "untrusted/json_check.h"
#include "untrusted/record.h"
#include "untrusted/text.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void record_round_trips_and_stops_at_any_cut(void **state)
{
    AUTO_BUFFER struct buffer bytes = { 0 };
    struct field field;
    (void)state;
    record_add(&bytes, "a", "x\0y", 3);
    struct record record = record_of(&bytes);
    assert_true(record_next(&record, &field));
    assert_string_equal(field.name, "a");
    assert_memory_equal(field.data, "x\0y", 4);
    for (size_t size = 1; size < bytes.size; size++)
        assert_false(record_valid((struct record){ bytes.data, size }));
}

static void json_is_checked_strictly(void **state)
{
    const char *good[] = { "null", "-0.5e+3", "[1, {\"a\": \"\\ud800\"}]", "123456789012345678901234567890" };
    const char *bad[] = {
        "", "NaN", "01", "[1,]", "{\"a\"}", "\"\xff\"", "\"\\x\"", "1 1", "[1,\n2]", "{1:2}"
    };
    (void)state;
    for (size_t i = 0; i < sizeof good / sizeof good[0]; i++)
        assert_true(json_check(good[i], strlen(good[i])));
    for (size_t i = 0; i < sizeof bad / sizeof bad[0]; i++)
        assert_false(json_check(bad[i], strlen(bad[i])));
}

static void json_depth_is_bounded(void **state)
{
    char nested[2 * (JSON_MAX_DEPTH + 1)];
    (void)state;
    memset(nested, '[', sizeof nested / 2);
    memset(nested + sizeof nested / 2, ']', sizeof nested / 2);
    assert_false(json_check(nested, sizeof nested));
    assert_true(json_check(nested + 1, sizeof nested - 2));
}

static void hostile_bytes_become_text(void **state)
{
    AUTO_BUFFER struct buffer out = { 0 };
    (void)state;
    text_add_json(&out, "a\"\n\x1b\xe2\x82", 6);
    text_add_base64(&out, "hi", 2);
    text_add_printable(&out, "\x1b[\xc2\x9b", 4);
    assert_string_equal(out.data, "\"a\\\"\\n\\u001b\uFFFD\"\"aGk=\"\uFFFD[\uFFFD");
}

static void paths_stay_in_the_workspace(void **state)
{
    const char *bad[] = { "", "/a", "..", "a/../b", "a//b", "a/", "./a", "\xff" };
    (void)state;
    assert_null(guest_path_fault("a/..b/.c"));
    for (size_t i = 0; i < sizeof bad / sizeof bad[0]; i++)
        assert_non_null(guest_path_fault(bad[i]));
}

static void globs_match_as_in_a_shell(void **state)
{
    (void)state;
    assert_true(glob_matches("*.png", "a.png"));
    assert_false(glob_matches("*.png", "plots/a.png"));
    assert_true(glob_matches("**/*.png", "a.png"));
    assert_true(glob_matches("**/b/*.png", "b/b/c/b/a.png"));
    assert_true(glob_matches("./out/**", "out/a/b"));
    assert_false(glob_matches("out/**", "outer/a"));
    assert_true(glob_matches("a[1].txt", "a[1].txt"));
}

static void a_guest_may_not_send_a_result(void **state)
{
    (void)state;
    assert_true(guest_may_send(&(struct frame_header){ 1, 0, MSG_GUEST_EXIT }, PHASE_RUN));
    assert_false(guest_may_send(&(struct frame_header){ 2, 0, MSG_GUEST_EXIT }, PHASE_RUN));
    assert_false(guest_may_send(&(struct frame_header){ 1, 0, MSG_GUEST_READY }, PHASE_RUN));
    assert_false(guest_may_send(&(struct frame_header){ sizeof(struct outcome), 0, MSG_RESULT }, PHASE_RUN));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(record_round_trips_and_stops_at_any_cut),
        cmocka_unit_test(json_is_checked_strictly),
        cmocka_unit_test(json_depth_is_bounded),
        cmocka_unit_test(hostile_bytes_become_text),
        cmocka_unit_test(paths_stay_in_the_workspace),
        cmocka_unit_test(globs_match_as_in_a_shell),
        cmocka_unit_test(a_guest_may_not_send_a_result),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
