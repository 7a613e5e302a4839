#include "untrusted/decode.h"

#include "base/cleanup.h"
#include "base/strings.h"
#include "untrusted/json_check.h"
#include "untrusted/text.h"

#include <event2/http.h>
#include <jansson.h>

enum {
    DIAGNOSIS_MAX_BYTES = 256 * 1024,
    ESCAPE_MAX_BYTES = 6, /* the most that JSON takes for one byte of a string, as in "\u0041" */
    MEMBERS_MAX = 256,    /* each look-up decodes every key, on the loop that all clients share */
};

size_t decode_bom_bytes(const char *data, size_t size)
{
    return size >= 3 && memcmp(data, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
}

/* The check only says no. Jansson can say where, which is worth a tree if the body is small. */
static int diagnose(const char *data, size_t size, struct error *err)
{
    json_error_t fault = { 0 };
    if (size <= DIAGNOSIS_MAX_BYTES)
        json_decref(
            json_loadb(data, size, JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, &fault));
    if (fault.text[0] != '\0')
        return error_set(err, ERROR_OPTION, "the body is not JSON: %s, at byte %d", fault.text,
                         fault.position);
    return error_set(err, ERROR_OPTION,
                     "the body is not JSON, is nested over %d deep, or has a number of over %d digits",
                     JSON_MAX_DEPTH, JSON_MAX_NUMBER_BYTES);
}

int decode_object(char *body, size_t size, struct span *object, struct error *err)
{
    if (size == 0)
        return error_set(err, ERROR_OPTION, "the body is empty; send a JSON object");
    size_t start = decode_bom_bytes(body, size);
    json_flatten(body, size);
    if (!json_check(body + start, size - start))
        return diagnose(body + start, size - start, err);
    while (body[start] == ' ')
        start++;
    *object = (struct span){ body + start, size - start };
    if (!span_is(*object, '{'))
        return error_set(err, ERROR_OPTION, "the body must be a JSON object");
    size_t items = 0;
    for (struct span rest = *object, item; span_next(&rest, &item);)
        if (++items > 2 * MEMBERS_MAX)
            return error_set(err, ERROR_OPTION, "the body has more than %d fields", MEMBERS_MAX);
    return 0;
}

static int base64_digit(char c)
{
    if (c >= 'A' && c <= 'Z')
        return c - 'A';
    if (c >= 'a' && c <= 'z')
        return c - 'a' + 26;
    if (c >= '0' && c <= '9')
        return c - '0' + 52;
    if (c == '+' || c == '-')
        return 62;
    return c == '/' || c == '_' ? 63 : -1;
}

bool decode_base64(struct span text, struct buffer *bytes)
{
    char *room = buffer_reserve(bytes, text.size / 4 * 3 + 2);
    size_t written = 0;
    unsigned bits = 0, bit_count = 0;
    bool padded = false, valid = room != NULL;
    for (size_t at = 0; at < text.size && valid; at++) {
        int digit = base64_digit(text.data[at]);
        padded |= text.data[at] == '=';
        if (digit < 0 || padded) {
            valid = text.data[at] == '=' || text.data[at] == '\n' || text.data[at] == '\r';
            continue;
        }
        bits = (bits & 0xFF) << 6 | (unsigned)digit;
        bit_count += 6;
        if (bit_count >= 8) {
            bit_count -= 8;
            room[written++] = (char)(bits >> bit_count);
        }
    }
    if (room)
        buffer_commit(bytes, written);
    return valid && bit_count != 6;
}

void decode_percent(struct span text, bool plus_is_space, struct buffer *bytes)
{
    size_t size = 0;
    char *encoded = strndup(text.data, text.size);
    AUTO_FREE char *decoded = encoded ? evhttp_uridecode(encoded, plus_is_space, &size) : NULL;
    free(encoded);
    bytes->failed |= !decoded;
    buffer_add(bytes, decoded, size);
}

static void add_form_text(struct buffer *json, const char *encoded)
{
    AUTO_BUFFER struct buffer text = { 0 };
    decode_percent((struct span){ encoded, strlen(encoded) }, true, &text);
    json->failed |= text.failed;
    text_add_json(json, text.data, text.size);
}

void decode_form(struct span form, struct buffer *json)
{
    AUTO_BUFFER struct buffer copy = { 0 };
    const char *separator = "";
    buffer_add(&copy, form.data, form.size);
    buffer_add_text(json, "{");
    /* One over the cap is enough for decode_object() to refuse it. */
    size_t members = 0;
    for (char *rest = copy.data; rest && members++ <= MEMBERS_MAX; separator = ",") {
        char *value = strsep(&rest, "&");
        buffer_add_text(json, separator);
        add_form_text(json, strsep(&value, "="));
        buffer_add_text(json, ":");
        add_form_text(json, value ? value : "");
    }
    buffer_add_text(json, "}");
}

bool span_text(struct span value, struct buffer *text)
{
    buffer_drop_front(text, text->size);
    if (!span_is(value, '"'))
        return false;
    if (!memchr(value.data, '\\', value.size)) {
        buffer_add(text, value.data + 1, value.size - 2);
        return !text->failed;
    }
    json_auto_t *string = json_loadb(value.data, value.size, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
    if (string)
        buffer_add(text, json_string_value(string), json_string_length(string));
    return string && !text->failed;
}

struct span span_member(struct span object, const char *name)
{
    AUTO_BUFFER struct buffer text = { 0 };
    struct span found = { 0 };
    for (struct span key, value; span_next(&object, &key) && span_next(&object, &value);)
        if (key.size <= ESCAPE_MAX_BYTES * strlen(name) + 2 && span_text(key, &text) &&
            text.size == strlen(name) && text_equal(text.data, name))
            found = value;
    return found;
}
