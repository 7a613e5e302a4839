#include "untrusted/multipart.h"

#include "protocol/record.h"

#include <strings.h>

enum {
    BOUNDARY_MAX_BYTES = 70, /* RFC 2046 */
    HEAD_MAX_BYTES = 16 * 1024,
    PARTS_MAX = 10000,
};

/* Clients write a quote or a line break in a file's name as a browser does, and some escape with a backslash.
 */
static void add_quoted(const char *text, struct buffer *value)
{
    static const char *const escapes[][2] = {
        { "%22", "\"" }, { "%0D", "\r" }, { "%0A", "\n" }, { "\\\\", "\\" }, { "\\\"", "\"" },
    };
    while (*text && *text != '"') {
        size_t i = 0, count = sizeof escapes / sizeof *escapes;
        while (i < count && !text_starts(text, escapes[i][0]))
            i++;
        buffer_add(value, i < count ? escapes[i][1] : text, 1);
        text += i < count ? strlen(escapes[i][0]) : 1;
    }
}

/* `name` ends with "=". The header ends at a CR or a NUL. */
static bool read_parameter(const char *header, const char *name, struct buffer *value)
{
    bool is_quoted = false;
    for (const char *at = header; *at && *at != '\r'; at++) {
        is_quoted ^= *at == '"';
        if (is_quoted || *at != ';')
            continue;
        const char *start = at + 1 + strspn(at + 1, " \t");
        if (strncasecmp(start, name, strlen(name)) != 0)
            continue;
        start += strlen(name);
        if (*start == '"')
            add_quoted(start + 1, value);
        else
            buffer_add(value, start, strcspn(start, "; \t\r"));
        return true;
    }
    return false;
}

/* Takes all before `mark` off the front of `rest`, and the mark with it. */
static bool cut(struct span *rest, const char *mark, struct span *before)
{
    const char *found = memmem(rest->data, rest->size, mark, strlen(mark));
    if (!found)
        return false;
    *before = (struct span){ rest->data, (size_t)(found - rest->data) };
    *rest = (struct span){ found + strlen(mark), rest->size - before->size - strlen(mark) };
    return true;
}

/* `part` starts with the line end that follows its boundary. */
static bool read_part(struct span part, struct buffer *record)
{
    AUTO_BUFFER struct buffer text = { 0 }, name = { 0 };
    struct span head;
    if (!cut(&part, "\r\n\r\n", &head) || head.size > HEAD_MAX_BYTES || memchr(head.data, '\0', head.size))
        return false;
    buffer_add(&text, head.data, head.size);
    const char *disposition = strcasestr(buffer_text(&text), "\r\nContent-Disposition:");
    if (disposition && read_parameter(disposition + 2, "filename=", &name))
        record_add_pair(record, "file", buffer_text(&name), part.data, part.size);
    record->failed |= text.failed || name.failed;
    return true;
}

int multipart_read_files(const char *type, struct span body, struct buffer *record, struct error *err)
{
    AUTO_BUFFER struct buffer boundary = { 0 };
    char mark[sizeof "\r\n--" + BOUNDARY_MAX_BYTES];
    struct span part;
    if (!read_parameter(type, "boundary=", &boundary) || boundary.size == 0 ||
        text_format(mark, sizeof mark, "\r\n--%s", boundary.data) < 0)
        return error_set(err, ERROR_OPTION, "Content-Type must name the form's boundary");
    bool is_whole = cut(&body, mark + 2, &part);
    for (size_t count = 0; is_whole && !(body.size >= 2 && memcmp(body.data, "--", 2) == 0); count++) {
        if (count == PARTS_MAX)
            return error_set(err, ERROR_OPTION, "the form has more than %d parts", PARTS_MAX);
        is_whole = cut(&body, mark, &part) && read_part(part, record);
    }
    if (!is_whole)
        return error_set(err, ERROR_OPTION, "the body is not a whole multipart form");
    return record->failed ? error_no_memory(err) : 0;
}
