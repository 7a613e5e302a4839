#include "egress/http_body.h"

struct http_body http_body_start(bool chunked, uint64_t length)
{
    if (chunked)
        return (struct http_body){ .state = BODY_SIZE_FIRST, .chunked = true };
    return (struct http_body){ .state = length ? BODY_DATA : BODY_ENDED, .left = length };
}

static enum http_body_state add_digit(struct http_body *body, char byte)
{
    char letter = (char)(byte | 0x20);
    bool decimal = byte >= '0' && byte <= '9';
    /* Servers that keep the size in 32 bits would wrap a larger one. */
    if ((!decimal && (letter < 'a' || letter > 'f')) || body->left >> 27)
        return BODY_BROKEN;
    body->left = body->left << 4 | (uint64_t)(decimal ? byte - '0' : letter - 'a' + 10);
    return BODY_SIZE;
}

static enum http_body_state after_framing(struct http_body *body, char byte)
{
    switch (body->state) {
    case BODY_SIZE_FIRST:
        return add_digit(body, byte);
    case BODY_SIZE:
        return byte == '\r' ? BODY_SIZE_LF : add_digit(body, byte);
    case BODY_SIZE_LF:
        if (byte != '\n')
            return BODY_BROKEN;
        return body->left ? BODY_DATA : BODY_LAST_CR;
    case BODY_DATA_CR:
        return byte == '\r' ? BODY_DATA_LF : BODY_BROKEN;
    case BODY_DATA_LF:
        return byte == '\n' ? BODY_SIZE_FIRST : BODY_BROKEN;
    case BODY_LAST_CR:
        return byte == '\r' ? BODY_LAST_LF : BODY_BROKEN;
    case BODY_LAST_LF:
        return byte == '\n' ? BODY_ENDED : BODY_BROKEN;
    default:
        return BODY_BROKEN;
    }
}

enum scan http_body_scan(struct http_body *body, const char *data, size_t size, size_t *used)
{
    size_t at = 0;
    while (at < size && body->state != BODY_ENDED && body->state != BODY_BROKEN) {
        if (body->state != BODY_DATA) {
            body->state = after_framing(body, data[at++]);
            continue;
        }
        size_t step = size - at < body->left ? size - at : (size_t)body->left;
        at += step;
        body->left -= step;
        if (body->left == 0)
            body->state = body->chunked ? BODY_DATA_CR : BODY_ENDED;
    }
    *used = at;
    if (body->state == BODY_BROKEN)
        return SCAN_BAD;
    return body->state == BODY_ENDED ? SCAN_DONE : SCAN_MORE;
}
