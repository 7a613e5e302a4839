#include "server/head.h"

#include <strings.h>

static struct span after(struct span text, size_t bytes)
{
    return (struct span){ text.data + bytes, text.size - bytes };
}

/* Takes what comes before `mark` off `rest`, and the mark too. */
static bool take_until(struct span *rest, char mark, struct span *before)
{
    const char *found = rest->size > 0 ? memchr(rest->data, mark, rest->size) : NULL;
    if (!found)
        return false;
    *before = (struct span){ rest->data, (size_t)(found - rest->data) };
    *rest = after(*rest, before->size + 1);
    return true;
}

static bool take_line(struct span *rest, struct span *line)
{
    if (!take_until(rest, '\n', line))
        return false;
    line->size -= line->size > 0 && line->data[line->size - 1] == '\r';
    return true;
}

static struct span trim(struct span text)
{
    while (text.size > 0 && (text.data[0] == ' ' || text.data[0] == '\t'))
        text = after(text, 1);
    while (text.size > 0 && (text.data[text.size - 1] == ' ' || text.data[text.size - 1] == '\t'))
        text.size--;
    return text;
}

static bool is_token(struct span text, const char *token)
{
    return text.size == strlen(token) && strncasecmp(text.data, token, text.size) == 0;
}

size_t head_measure(struct span received, size_t *lines)
{
    struct span rest = received, line;
    for (*lines = 0; take_line(&rest, &line); ++*lines)
        if (line.size == 0)
            return received.size - rest.size;
    return 0;
}

struct span head_path(struct span head)
{
    struct span line, method, target = { 0 }, path;
    if (take_line(&head, &line) && take_until(&line, ' ', &method))
        take_until(&line, ' ', &target);
    return take_until(&target, '?', &path) ? path : target;
}

struct span head_field(struct span head, const char *name)
{
    for (struct span line, found; take_line(&head, &line) && line.size > 0;)
        if (take_until(&line, ':', &found) && is_token(found, name))
            return trim(line);
    return (struct span){ 0 };
}

uint64_t head_body_bytes(struct span head)
{
    struct span digits = head_field(head, "Content-Length");
    uint64_t bytes = 0;
    for (size_t at = 0; at < digits.size && digits.data[at] >= '0' && digits.data[at] <= '9'; at++)
        bytes = bytes > UINT64_MAX / 16 ? UINT64_MAX : bytes * 10 + (uint64_t)(digits.data[at] - '0');
    return bytes;
}

/* For clients that know of no key, but can be given a URL with a password in it. */
static int find_password(struct span encoded, const struct keys *keys)
{
    AUTO_BUFFER struct buffer decoded = { 0 };
    if (!decode_base64(encoded, &decoded))
        return -1;
    struct span password = { decoded.data, decoded.size }, user;
    return take_until(&password, ':', &user) ? keys_find(keys, password.data, password.size) : -1;
}

static int find_authorization(struct span value, const struct keys *keys)
{
    struct span scheme;
    if (!take_until(&value, ' ', &scheme))
        return -1;
    value = trim(value);
    if (is_token(scheme, "Basic"))
        return find_password(value, keys);
    return is_token(scheme, "Bearer") ? keys_find(keys, value.data, value.size) : -1;
}

int head_find_key(struct span head, const struct keys *keys)
{
    struct span plain = head_field(head, "X-Api-Key");
    if (plain.data)
        return keys_find(keys, plain.data, plain.size);
    return find_authorization(head_field(head, "Authorization"), keys);
}
