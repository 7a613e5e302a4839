#include "client/result.h"
#include "protocol/layout.h"
#include "untrusted/text.h"

#include <inttypes.h>

/* Adds a comma unless this is the first item of a list or object. */
static void separate(struct buffer *json)
{
    if (json->size > 0 && !strchr("[{", json->data[json->size - 1]))
        buffer_add_text(json, ",");
}

static void add_key(struct buffer *json, const char *key)
{
    separate(json);
    text_add_json(json, key, strlen(key));
    buffer_add_text(json, ":");
}

static void add_raw(struct buffer *json, const char *key, const char *value)
{
    add_key(json, key);
    buffer_add_text(json, value);
}

static void add_text(struct buffer *json, const char *key, const char *text)
{
    add_raw(json, key, text ? "" : "null");
    if (text)
        text_add_json(json, text, strlen(text));
}

static void add_code(struct buffer *json, const char *key, int32_t code)
{
    add_raw(json, key, code == OUTCOME_NONE ? "null" : "");
    if (code != OUTCOME_NONE)
        buffer_printf(json, "%" PRId32, code);
}

static void add_stream(struct buffer *json, const char *key, const char *exact_key,
                       const struct buffer *bytes)
{
    add_key(json, key);
    text_add_json(json, buffer_text(bytes), bytes->size);
    if (!utf8_valid(bytes->data, bytes->size)) {
        add_key(json, exact_key);
        text_add_base64(json, bytes->data, bytes->size);
    }
}

void result_write_streams(const struct result *result, struct buffer *json)
{
    add_stream(json, "stdout", "stdout_base64", &result->out);
    add_stream(json, "stderr", "stderr_base64", &result->err);
}

static void add_exception(struct buffer *json, const struct buffer *exception)
{
    static const char *const keys[] = { "type", "message", "traceback" };
    add_raw(json, "error", exception->size ? "{" : "null");
    for (size_t i = 0; exception->size && i < 3; i++) {
        struct record record = record_of(exception);
        struct field field;
        bool found = record_find(&record, keys[i], &field);
        add_key(json, keys[i]);
        text_add_json(json, found ? field.data : "", found ? field.size : 0);
    }
    buffer_add_text(json, exception->size ? "}" : "");
}

static void add_files(struct buffer *json, struct record files)
{
    add_raw(json, "files", "{");
    for (struct field file; record_next(&files, &file);) {
        add_key(json, file.name);
        text_add_base64(json, file.data, file.size);
    }
    buffer_add_text(json, "}");
}

static void add_usage(struct buffer *json, const struct outcome *outcome)
{
    add_key(json, "usage");
    buffer_printf(json,
                  "{\"wall_ms\":%" PRIu64 ".%03" PRIu64 ",\"cpu_ms\":%" PRIu64 ".%03" PRIu64
                  ",\"peak_memory_bytes\":%" PRIu64 "}",
                  outcome->wall_us / 1000, outcome->wall_us % 1000, outcome->cpu_us / 1000,
                  outcome->cpu_us % 1000, outcome->peak_memory_bytes);
    add_raw(json, "limits_hit", "[");
    for (unsigned limit = 0; limit < LIMIT_COUNT; limit++) {
        if (outcome->limits_hit & 1U << limit) {
            separate(json);
            buffer_printf(json, "\"%s\"", limit_name(limit));
        }
    }
    buffer_add_text(json, "]");
}

static void add_limit_values(struct buffer *json, struct record values)
{
    if (values.size == 0)
        return;
    add_raw(json, "limit_values", "{");
    for (struct field value; record_next(&values, &value);)
        add_text(json, value.name, value.data);
    buffer_add_text(json, "}");
}

static void add_denied(struct buffer *json, struct record denied)
{
    add_raw(json, "denied", "[");
    for (struct field denial; record_next(&denied, &denial);) {
        separate(json);
        buffer_add_text(json, "{");
        add_text(json, "kind", denial.name);
        add_text(json, "target", denial.data);
        buffer_add_text(json, "}");
    }
    buffer_add_text(json, "]");
}

static void add_sandbox(struct buffer *json, struct record ready)
{
    static const char *const keys[] = { "isolation", "python", "image", "image_digest" };
    add_raw(json, "sandbox", "{");
    for (size_t i = 0; i < 4; i++)
        add_text(json, keys[i], record_text(ready, keys[i]));
    add_raw(json, "layers", "[");
    for (struct field layer; record_find(&ready, "layer", &layer);) {
        separate(json);
        text_add_json(json, layer.data, layer.size);
    }
    buffer_add_text(json, "]}");
}

void result_write_json(const struct result *result, struct record ready, struct buffer *json)
{
    const struct outcome *outcome = &result->outcome;
    buffer_add_text(json, "{");
    add_text(json, "status", status_name(outcome->status));
    add_code(json, "exit_code", outcome->exit_code);
    add_code(json, "signal", outcome->signal);
    add_raw(json, "session_ended", outcome->session_ended ? "true" : "false");
    if (outcome->rolled_back != ROLLBACK_NOT_ASKED)
        add_raw(json, "rolled_back", outcome->rolled_back == ROLLBACK_DONE ? "true" : "false");
    result_write_streams(result, json);
    add_raw(json, "truncated", outcome->truncated ? "true" : "false");
    add_exception(json, &result->exception);
    add_raw(json, "value", result->value.size ? result->value.data : "null");
    add_raw(json, "outputs", "[");
    buffer_add(json, result->displays.data, result->displays.size);
    buffer_add_text(json, "]");
    add_files(json, record_of(&result->files));
    add_usage(json, outcome);
    add_limit_values(json, record_of(&result->limit_values));
    add_denied(json, record_of(&result->denied));
    add_sandbox(json, ready);
    buffer_add_text(json, "}");
}
