/* A request's body: JSON into a supervisor's record, queries, forms and base64. */
#include "fuzz.h"

#include "base/cleanup.h"
#include "untrusted/json_check.h"
#include "untrusted/option_text.h"
#include "untrusted/server_fields.h"
#include "untrusted/text.h"

#define ALLOWED " command cwd env stdin_base64 timeout data data_base64 end wait signal port path to size "

static void check_items(struct span container)
{
    for (struct span item; span_next(&container, &item);) {
        assert(json_check(item.data, item.size));
        check_items(item);
    }
}

/* Whatever the body says, it sets no option of the Sandbox and raises no limit. */
static void check_record(struct record record, const struct limits *ceilings)
{
    struct limits asked = { 0 };
    struct error err;
    assert(record_valid(record));
    for (struct field field; record_next(&record, &field);) {
        const struct option_spec *spec = option_find(field.name);
        assert(!text_equal(field.name, "session") && !text_equal(field.name, "name"));
        if (text_equal(field.name, "arguments"))
            assert(field.size > 0 && field.data[0] == '[');
        if (!spec || text_equal(field.name, "env"))
            continue;
        assert(option_is_limit(spec) && limits_set(&asked, spec, field.data, &err) == 0);
        assert(limits_get(ceilings, spec) == 0 || limits_get(&asked, spec) <= limits_get(ceilings, spec));
    }
}

static void check_object(struct span object)
{
    static const enum body_kind kinds[] = { BODY_RUN,     BODY_CALL, BODY_SESSION,
                                            BODY_SNIPPET, BODY_EXEC, BODY_OPERATION };
    AUTO_OPTIONS struct options options;
    struct error err;
    options_init(&options);
    check_items(object);
    struct span member = span_plain_member(object, "pid");
    assert(member.size == 0 || json_check(member.data, member.size));
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        AUTO_BUILDER struct message_builder builder = { .ceilings = &options.limits, .allowed = ALLOWED };
        if (builder_add_body(&builder, kinds[i], object, &err) == 0)
            check_record(record_of(&builder.record), &options.limits);
    }
}

static void check_query(const char *query)
{
    struct limits ceilings = { 0 };
    AUTO_BUILDER struct message_builder builder = { .ceilings = &ceilings, .allowed = " path size wait " };
    struct error err;
    if (builder_add_query(&builder, query, query[0] & 1, &err) == 0)
        check_record(record_of(&builder.record), &ceilings);
}

static void check_base64(struct span bytes)
{
    AUTO_BUFFER struct buffer encoded = { 0 }, decoded = { 0 };
    text_add_base64(&encoded, bytes.data, bytes.size);
    assert(decode_base64((struct span){ encoded.data + 1, encoded.size - 2 }, &decoded));
    assert(decoded.size == bytes.size && memcmp(decoded.data, bytes.data, bytes.size) == 0);
    decode_base64(bytes, &decoded);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_BUFFER struct buffer body = { 0 }, kind = { 0 };
    struct span object;
    struct error err;
    buffer_add(&body, data, size);
    check_base64((struct span){ body.data, body.size });
    check_query(buffer_text(&body));
    decode_form((struct span){ body.data, body.size }, &kind);
    assert(json_check(kind.data, kind.size));
    if (decode_object(body.data, body.size, &object, &err) == 0)
        check_object(object);
    return 0;
}
