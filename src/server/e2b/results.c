#include "server/e2b/results.h"

#include "base/cleanup.h"
#include "server/e2b/sandbox.h"
#include "untrusted/decode.h"
#include "untrusted/text.h"

#include <inttypes.h>

#define LAST_VALUE_MARK "application/vnd.hutch.last-value"

static const struct {
    const char *type, *member;
} formats[] = {
    { "text/plain", "text" },
    { "text/html", "html" },
    { "text/markdown", "markdown" },
    { "text/latex", "latex" },
    { "image/svg+xml", "svg" },
    { "image/png", "png" },
    { "image/jpeg", "jpeg" },
    { "application/pdf", "pdf" },
    { "application/json", "json" },
    { "application/javascript", "javascript" },
    { "application/vnd.hutch.table+json", "data" },
    { "application/vnd.hutch.chart+json", "chart" },
};

/* The Python SDK splits lines as str.splitlines() does, which also breaks at these three characters. */
static void add_line(struct buffer *lines, const struct buffer *json)
{
    static const char *const breaks[][2] = { { "\xC2\x85", "\\u0085" },
                                             { "\xE2\x80\xA8", "\\u2028" },
                                             { "\xE2\x80\xA9", "\\u2029" } };
    for (const char *at = buffer_text(json); *at;) {
        size_t i = 0;
        while (i < COUNT_OF(breaks) && !text_starts(at, breaks[i][0]))
            i++;
        size_t size = i < COUNT_OF(breaks) ? strlen(breaks[i][0]) : 1 + strcspn(at + 1, "\xC2\xE2");
        if (i < COUNT_OF(breaks))
            buffer_add_text(lines, breaks[i][1]);
        else
            buffer_add(lines, at, size);
        at += size;
    }
    buffer_add_text(lines, "\n");
    lines->failed |= json->failed;
}

void e2b_add_output(struct buffer *lines, const char *stream, struct span bytes)
{
    AUTO_BUFFER struct buffer json = { 0 };
    buffer_printf(&json, "{\"type\":\"%s\",\"timestamp\":%" PRIu64 "000000,\"text\":", stream, e2b_now_ms());
    text_add_json(&json, bytes.data, bytes.size);
    buffer_add_text(&json, "}");
    add_line(lines, &json);
}

static bool is_named(struct span key, const char *name)
{
    return key.size == strlen(name) + 2 && memcmp(key.data + 1, name, key.size - 2) == 0;
}

static const char *member_for(struct span type)
{
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (is_named(type, formats[i].type))
            return formats[i].member;
    return NULL;
}

/* E2B gives the repr of a string without its outer quotes. */
static void add_unquoted(struct buffer *json, struct span value)
{
    AUTO_BUFFER struct buffer text = { 0 };
    if (span_text(value, &text) && text.size >= 2 && (text.data[0] == '\'' || text.data[0] == '"') &&
        text.data[text.size - 1] == text.data[0])
        text_add_json(json, text.data + 1, text.size - 2);
    else
        buffer_add(json, value.data, value.size);
}

void e2b_add_result(struct buffer *lines, struct span display)
{
    AUTO_BUFFER struct buffer json = { 0 }, extra = { 0 };
    bool is_main = span_plain_member(display, LAST_VALUE_MARK).data != NULL;
    buffer_printf(&json, "{\"type\":\"result\",\"is_main_result\":%s", is_main ? "true" : "false");
    for (struct span type, value; span_next(&display, &type) && span_next(&display, &value);) {
        const char *member = member_for(type);
        if (span_is_unset(value) || is_named(type, LAST_VALUE_MARK))
            continue;
        if (!member) {
            e2b_add_span(&extra, extra.size > 0 ? "," : "", type);
            e2b_add_span(&extra, ":", value);
            continue;
        }
        buffer_printf(&json, ",\"%s\":", member);
        if (text_equal(member, "text"))
            add_unquoted(&json, value);
        else
            buffer_add(&json, value.data, value.size);
    }
    buffer_printf(&json, ",\"extra\":{%s}}", buffer_text(&extra));
    json.failed |= extra.failed;
    add_line(lines, &json);
}

void e2b_add_error(struct buffer *lines, const char *name, const char *value, const char *traceback)
{
    AUTO_BUFFER struct buffer json = { 0 };
    buffer_add_text(&json, "{\"type\":\"error\",");
    json_add_member(&json, "name", name);
    buffer_add_text(&json, ",");
    json_add_member(&json, "value", value);
    buffer_add_text(&json, ",");
    json_add_member(&json, "traceback", traceback);
    buffer_add_text(&json, "}");
    add_line(lines, &json);
}

static bool has_raised(const struct result *result)
{
    return result->outcome.status == STATUS_ERROR && !result->outcome.session_ended;
}

static const char *exception_text(const struct result *result, const char *name)
{
    return record_text(record_of(&result->exception), name) ?: "";
}

void e2b_explain(const struct result *result, struct error *err)
{
    struct record limits = record_of(&result->limit_values);
    if (has_raised(result)) {
        error_set(err, ERROR_OPTION, "%.80s: %.800s", exception_text(result, "type"),
                  exception_text(result, "message"));
        return;
    }
    error_set(err, ERROR_OPTION, "the code ended with the status %s", status_name(result->outcome.status));
    for (struct field limit; record_next(&limits, &limit);)
        error_append(err, "; the server's %s is %s", limit.name, limit.data);
    if (result->outcome.session_ended)
        error_append(err, ". The sandbox has ended");
}

void e2b_add_failure(struct buffer *lines, const struct result *result)
{
    enum status status = result->outcome.status;
    struct error err;
    if (has_raised(result)) {
        e2b_add_error(lines, exception_text(result, "type"), exception_text(result, "message"),
                      exception_text(result, "traceback"));
    } else if (status != STATUS_OK || result->outcome.session_ended) {
        const char *name = status == STATUS_TIMEOUT || status == STATUS_CPU_LIMIT ? "TimeoutError"
                           : status == STATUS_MEMORY_LIMIT                        ? "MemoryError"
                                                                                  : "SandboxError";
        e2b_explain(result, &err);
        e2b_add_error(lines, name, err.text, exception_text(result, "traceback"));
    }
}
