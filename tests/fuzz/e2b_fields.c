/* What the E2B routes parse: forms, Connect streams, queries, paths, times, and a guest's descriptions. */
#include "fuzz.h"

#include "untrusted/e2b_fields.h"
#include "untrusted/json_check.h"
#include "untrusted/multipart.h"
#include "untrusted/record.h"

static void check_form(const struct buffer *input)
{
    AUTO_BUFFER struct buffer record = { 0 };
    struct span body = { input->data, input->size };
    struct error err;
    multipart_read_files("multipart/form-data; boundary=b", body, &record, &err);
    multipart_read_files(input->data, body, &record, &err);
    assert(record_valid(record_of(&record)));
}

static void check_path(const char *path)
{
    AUTO_BUFFER struct buffer once = { 0 }, twice = { 0 };
    e2b_resolve_path("/home/user", path, &once);
    e2b_resolve_path("/other", once.data, &twice);
    assert(once.data[0] == '/' && strlen(once.data) == once.size && text_equal(once.data, twice.data));
    assert(!strstr(once.data, "//") && !strstr(once.data, "/../") && !strstr(once.data, "/./"));
}

static void check_members(struct span object)
{
    AUTO_BUFFER struct buffer text = { 0 }, record = { 0 };
    struct error err;
    double number = e2b_guest_number(object, "a", 9, 0);
    assert(number >= 0 && number <= 9);
    e2b_guest_text(object, "a", &text);
    for (struct span item; span_next(&object, &item);) {
        uint64_t whole = 0, time_ms = 0;
        e2b_read_whole("a", item, 9, &whole, &err);
        assert(whole <= 9);
        e2b_read_time("a", item, &time_ms, &err);
        e2b_read_filter(item, &record, &err);
        e2b_check_strings("a", item, &err);
    }
    assert(record_valid(record_of(&record)));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_BUFFER struct buffer input = { 0 }, json = { 0 };
    struct span object;
    struct error err;
    buffer_add(&input, data, size);
    check_form(&input);
    check_path(input.data);
    e2b_read_timeout_us(input.data);
    if (e2b_read_query(input.data, &json, &object, &err) == 0)
        check_members(object);
    if (decode_object(input.data, size, &object, &err) == 0)
        check_members(object);
    for (char *stream = input.data; e2b_next_message(&stream, &size, &object, &err) == 0;) {
        assert(json_check(object.data, object.size) && stream + size == input.data + input.size);
        check_members(object);
    }
    return 0;
}
