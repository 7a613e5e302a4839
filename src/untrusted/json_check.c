#include "untrusted/json_check.h"

#include "untrusted/text.h"

#include <string.h>

struct cursor {
    const char *at, *end;
};

static bool take_one_of(struct cursor *cursor, const char *choices)
{
    if (cursor->at == cursor->end || *cursor->at == '\0' || !strchr(choices, *cursor->at))
        return false;
    cursor->at++;
    return true;
}

static bool take_digits(struct cursor *cursor)
{
    const char *start = cursor->at;
    while (cursor->at < cursor->end && *cursor->at >= '0' && *cursor->at <= '9')
        cursor->at++;
    return cursor->at > start;
}

static void skip_spaces(struct cursor *cursor)
{
    while (cursor->at < cursor->end && *cursor->at == ' ')
        cursor->at++;
}

static bool take_token(struct cursor *cursor, const char *token)
{
    size_t size = strlen(token);
    skip_spaces(cursor);
    if ((size_t)(cursor->end - cursor->at) < size || memcmp(cursor->at, token, size) != 0)
        return false;
    cursor->at += size;
    return true;
}

static bool take_number(struct cursor *cursor)
{
    const char *start = cursor->at;
    take_one_of(cursor, "-");
    if (!take_one_of(cursor, "0") && !take_digits(cursor))
        return false;
    if (take_one_of(cursor, ".") && !take_digits(cursor))
        return false;
    if (take_one_of(cursor, "eE")) {
        take_one_of(cursor, "+-");
        if (!take_digits(cursor))
            return false;
    }
    return cursor->at - start <= JSON_MAX_NUMBER_BYTES;
}

static bool take_escape(struct cursor *cursor)
{
    if (!take_one_of(cursor, "u"))
        return take_one_of(cursor, "\"\\/bfnrt");
    for (int i = 0; i < 4; i++)
        if (!take_one_of(cursor, "0123456789abcdefABCDEF"))
            return false;
    return true;
}

static bool take_string_rest(struct cursor *cursor)
{
    bool valid = true;
    while (valid && cursor->at < cursor->end) {
        unsigned char byte = (unsigned char)*cursor->at;
        cursor->at += utf8_step(cursor->at, (size_t)(cursor->end - cursor->at), &valid);
        if (byte == '"')
            return true;
        if (byte < 0x20 || (byte == '\\' && !take_escape(cursor)))
            return false;
    }
    return false;
}

static bool take_value(struct cursor *cursor, int depth);

static bool take_items(struct cursor *cursor, int depth, const char *closer)
{
    if (depth > JSON_MAX_DEPTH)
        return false;
    if (take_token(cursor, closer))
        return true;
    do {
        if (*closer == '}' &&
            !(take_token(cursor, "\"") && take_string_rest(cursor) && take_token(cursor, ":")))
            return false;
        if (!take_value(cursor, depth))
            return false;
    } while (take_token(cursor, ","));
    return take_token(cursor, closer);
}

static bool take_value(struct cursor *cursor, int depth)
{
    if (take_token(cursor, "\""))
        return take_string_rest(cursor);
    if (take_token(cursor, "["))
        return take_items(cursor, depth + 1, "]");
    if (take_token(cursor, "{"))
        return take_items(cursor, depth + 1, "}");
    return take_token(cursor, "null") || take_token(cursor, "true") || take_token(cursor, "false") ||
           take_number(cursor);
}

bool json_check(const char *data, size_t size)
{
    struct cursor cursor = { data, data + size };
    if (!take_value(&cursor, 0))
        return false;
    skip_spaces(&cursor);
    return cursor.at == cursor.end;
}
