#include "untrusted/e2b_fields.h"

#include "base/clock.h"
#include "untrusted/record.h"

#include <endian.h>
#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>

#define DIGITS "0123456789"

enum {
    TIMEOUT_MAX_DIGITS = 10, /* as the Connect protocol says */
};

int e2b_next_message(char **stream, size_t *size, struct span *object, struct error *err)
{
    uint32_t length = 0;
    if (*size >= CONNECT_PREFIX_BYTES)
        memcpy(&length, *stream + 1, sizeof length);
    length = be32toh(length);
    if (*size < CONNECT_PREFIX_BYTES || length > *size - CONNECT_PREFIX_BYTES || **stream != 0)
        return error_set(err, ERROR_OPTION,
                         "the body is not a stream of Connect messages with no compression");
    char *message = *stream + CONNECT_PREFIX_BYTES;
    *stream = message + length;
    *size -= CONNECT_PREFIX_BYTES + length;
    return decode_object(message, length, object, err);
}

int e2b_read_query(const char *query, struct buffer *json, struct span *object, struct error *err)
{
    decode_form((struct span){ query, strlen(query) }, json);
    return json->failed ? error_no_memory(err) : decode_object(json->data, json->size, object, err);
}

static void drop_component(struct buffer *resolved, size_t start)
{
    char *slash =
        resolved->size > start ? memrchr(resolved->data + start, '/', resolved->size - start) : NULL;
    if (!slash)
        return;
    *slash = '\0';
    resolved->size = (size_t)(slash - resolved->data);
}

static void add_components(struct buffer *resolved, size_t start, const char *path)
{
    for (size_t size; *(path += strspn(path, "/")); path += size) {
        size = strcspn(path, "/");
        if (size == 2 && text_starts(path, "..")) {
            drop_component(resolved, start);
        } else if (size > 1 || path[0] != '.') {
            buffer_add_text(resolved, "/");
            buffer_add(resolved, path, size);
        }
    }
}

void e2b_resolve_path(const char *home, const char *path, struct buffer *resolved)
{
    size_t start = resolved->size;
    bool names_home = path[0] == '~' && (path[1] == '\0' || path[1] == '/');
    if (path[0] != '/')
        add_components(resolved, start, home);
    add_components(resolved, start, path + names_home);
    if (resolved->size == start)
        buffer_add_text(resolved, "/");
}

int e2b_read_path(const char *name, struct span value, const char *home, struct buffer *resolved,
                  struct error *err)
{
    AUTO_BUFFER struct buffer path = { 0 };
    if (!span_is_unset(value) && field_read_name(name, value, &path, err) < 0)
        return -1;
    e2b_resolve_path(home, buffer_text(&path), resolved);
    return resolved->failed ? error_no_memory(err) : 0;
}

int e2b_read_whole(const char *name, struct span value, uint64_t max, uint64_t *number, struct error *err)
{
    double found = (double)*number;
    if (field_read_number(name, value, &found, err) < 0)
        return -1;
    if (!span_is_unset(value) && !(found >= 0 && found <= (double)max))
        return error_set(err, ERROR_OPTION, "%s: give a number from 0 to %" PRIu64, name, max);
    *number = span_is_unset(value) ? *number : (uint64_t)found;
    return 0;
}

int e2b_check_strings(const char *name, struct span object, struct error *err)
{
    AUTO_BUFFER struct buffer text = { 0 };
    if (field_check_container(name, object, '{', err) < 0)
        return -1;
    for (struct span item; span_next(&object, &item);)
        if (field_read_name(name, item, &text, err) < 0)
            return -1;
    return 0;
}

int e2b_read_time(const char *name, struct span value, uint64_t *time_ms, struct error *err)
{
    AUTO_BUFFER struct buffer text = { 0 };
    struct tm parts = { 0 };
    uint64_t fraction_ms = 0;
    if (span_is_unset(value))
        return 0;
    const char *rest = span_text(value, &text) ? strptime(text.data, "%Y-%m-%dT%H:%M:%S", &parts) : NULL;
    if (rest && *rest == '.') {
        rest++;
        for (uint64_t unit = 100; *rest >= '0' && *rest <= '9'; unit /= 10)
            fraction_ms += unit * (uint64_t)(*rest++ - '0');
    }
    rest = rest ? strptime(rest, "%z", &parts) : NULL;
    if (!rest || *rest)
        return error_set(err, ERROR_OPTION, "%s: give a time such as 2030-01-31T12:00:00Z", name);
    long offset_s = parts.tm_gmtoff; /* timegm() clears it */
    time_t seconds = timegm(&parts) - offset_s;
    *time_ms = seconds < 0 ? 0 : (uint64_t)seconds * 1000 + fraction_ms;
    return 0;
}

/* The clients encode each name and value once more than a query needs. */
static int read_encoded(struct span value, struct buffer *decoded, struct error *err)
{
    AUTO_BUFFER struct buffer text = { 0 };
    if (field_read_name("metadata", value, &text, err) < 0)
        return -1;
    decode_percent((struct span){ text.data, text.size }, false, decoded);
    return decoded->failed ? error_no_memory(err) : 0;
}

int e2b_read_filter(struct span value, struct buffer *record, struct error *err)
{
    AUTO_BUFFER struct buffer query = { 0 }, json = { 0 };
    struct span pairs;
    if (!span_text(value, &query) || query.size == 0)
        return 0;
    if (e2b_read_query(query.data, &json, &pairs, err) < 0)
        return -1;
    for (struct span key, item; span_next(&pairs, &key) && span_next(&pairs, &item);) {
        AUTO_BUFFER struct buffer name = { 0 }, wanted = { 0 };
        if (read_encoded(key, &name, err) < 0 || read_encoded(item, &wanted, err) < 0)
            return -1;
        record_add_pair(record, "pair", buffer_text(&name), buffer_text(&wanted), wanted.size);
    }
    return record->failed ? error_no_memory(err) : 0;
}

/* The metadata is parsed once, since a scan for each of the filter's pairs would hold up every client. */
bool e2b_passes_filter(struct span metadata, struct record filter)
{
    json_auto_t *object =
        filter.size > 0 && metadata.size > 0 ? json_loadb(metadata.data, metadata.size, 0, NULL) : NULL;
    struct field wanted;

    for (struct field pair; record_next(&filter, &pair) && pair_split(pair.data, pair.size, &wanted);) {
        const char *found = json_string_value(json_object_get(object, wanted.name));
        if (!found || strlen(found) != wanted.size || !text_equal(found, wanted.data))
            return false;
    }
    return true;
}

uint64_t e2b_read_timeout_us(const char *header)
{
    if (!header || strlen(header) > TIMEOUT_MAX_DIGITS || header[strspn(header, DIGITS)] != '\0')
        return 0;
    return strtoull(header, NULL, 10) * US_PER_MS;
}

const char *e2b_guest_text(struct span object, const char *name, struct buffer *text)
{
    struct span value = span_plain_member(object, name);
    if (!span_text(value, text) && span_is(value, '"'))
        buffer_add(text, value.data + 1, value.size - 2);
    return buffer_text(text);
}

double e2b_guest_number(struct span object, const char *name, double max, double fallback)
{
    double number = -1;
    struct error ignored;
    bool is_number = field_read_number(name, span_plain_member(object, name), &number, &ignored) == 0;
    return is_number && number >= 0 && number <= max ? number : fallback;
}
