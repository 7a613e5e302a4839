#include "untrusted/text.h"

#include <string.h>

#define REPLACEMENT "\xEF\xBF\xBD"

size_t utf8_step(const char *data, size_t size, bool *valid)
{
    const unsigned char *bytes = (const unsigned char *)data;
    unsigned lead = bytes[0];
    *valid = lead < 0x80;
    if (lead < 0xC2 || lead > 0xF4)
        return 1;
    size_t length = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
    /* The second byte's range rules out overlong forms, surrogates and values past U+10FFFF. */
    unsigned low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
    unsigned high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
    for (size_t i = 1; i < length; i++, low = 0x80, high = 0xBF)
        if (i >= size || bytes[i] < low || bytes[i] > high)
            return i;
    *valid = true;
    return length;
}

bool utf8_valid(const char *data, size_t size)
{
    bool valid = true;
    for (size_t at = 0; at < size && valid;)
        at += utf8_step(data + at, size - at, &valid);
    return valid;
}

static void add_escape(struct buffer *out, unsigned char byte)
{
    static const char digits[] = "0123456789abcdef";
    const char quoted[] = { '\\', (char)(byte == '\n' ? 'n' : byte) };
    const char numbered[] = { '\\', 'u', '0', '0', digits[byte >> 4], digits[byte & 15] };
    if (byte == '\n' || byte == '"' || byte == '\\')
        buffer_add(out, quoted, sizeof quoted);
    else
        buffer_add(out, numbered, sizeof numbered);
}

void text_add_json(struct buffer *out, const char *data, size_t size)
{
    size_t plain_from = 0;
    buffer_add(out, "\"", 1);
    for (size_t at = 0, step; at < size; at += step) {
        unsigned char byte = (unsigned char)data[at];
        bool valid;
        step = utf8_step(data + at, size - at, &valid);
        if (valid && byte >= 0x20 && byte != '"' && byte != '\\' && byte != 0x7F)
            continue;
        buffer_add(out, data + plain_from, at - plain_from);
        if (valid)
            add_escape(out, byte);
        else
            buffer_add_text(out, REPLACEMENT);
        plain_from = at + step;
    }
    if (plain_from < size)
        buffer_add(out, data + plain_from, size - plain_from);
    buffer_add(out, "\"", 1);
}

void text_add_base64(struct buffer *out, const char *data, size_t size)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    char *start = buffer_reserve(out, (size + 2) / 3 * 4 + 2);
    char *next = start;
    if (!start)
        return;
    *next++ = '"';
    for (size_t at = 0; at < size; at += 3) {
        unsigned char group[3] = { 0 };
        size_t count = size - at < 3 ? size - at : 3;
        memcpy(group, data + at, count);
        unsigned bits = (unsigned)group[0] << 16 | (unsigned)group[1] << 8 | group[2];
        for (size_t i = 0; i < 4; i++)
            *next++ = (char)(i <= count ? digits[bits >> (18 - 6 * i) & 63] : '=');
    }
    *next++ = '"';
    buffer_commit(out, (size_t)(next - start));
}

void text_add_printable(struct buffer *out, const char *data, size_t size)
{
    for (size_t at = 0, step; at < size; at += step) {
        const unsigned char *bytes = (const unsigned char *)data + at;
        bool valid;
        step = utf8_step(data + at, size - at, &valid);
        if (!valid || bytes[0] < 0x20 || bytes[0] == 0x7F || (bytes[0] == 0xC2 && bytes[1] < 0xA0))
            buffer_add_text(out, REPLACEMENT);
        else
            buffer_add(out, bytes, step);
    }
}

int text_append_lines(struct error *err, const char *data, size_t size, const char *separator)
{
    for (const char *end = data + size; data < end;) {
        AUTO_BUFFER struct buffer line = { 0 };
        const char *stop = memchr(data, '\n', (size_t)(end - data));
        text_add_printable(&line, data, (size_t)((stop ? stop : end) - data));
        data = stop ? stop + 1 : end;
        error_append(err, "%s%s", buffer_text(&line), data < end ? separator : "");
    }
    return -1;
}

void text_quote_log(struct error *err, const struct buffer *output)
{
    size_t size = output->size < TEXT_QUOTED_BYTES ? output->size : TEXT_QUOTED_BYTES;
    if (size > 0)
        error_append(err, "\n  ");
    text_append_lines(err, buffer_text(output) + output->size - size, size, "\n  ");
}
