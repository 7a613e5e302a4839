/* Rules of HTTP/1 that the server and the proxy check themselves, as some versions of llhttp do not. */
#pragma once

#include <stdbool.h>
#include <string.h>

#define HTTP_TOKEN_BYTES "!#$%&'*+-.^_`|~0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"

/*
 * llhttp refuses methods that are not on its list, such as Vault's LIST, and version 9 refuses URLs that are
 * not ASCII. Neither decides where a request ends, so callers read both and give llhttp these instead.
 */
#define HTTP_FIRST_WORDS "PUT / "

static inline bool http_is_method_byte(char byte)
{
    return byte != '\0' && strchr(HTTP_TOKEN_BYTES, byte);
}

static inline bool http_is_target_byte(char byte)
{
    return (unsigned char)byte > ' ' && byte != '\x7f';
}

/*
 * For bytes that are not body data. llhttp 8 accepts a lone CR or LF as a line end (CVE-2023-30589), a folded
 * header, and a header with no name.
 */
static inline bool http_may_follow(char previous, char byte)
{
    return (previous == '\r') == (byte == '\n') &&
           !(previous == '\n' && (byte == ' ' || byte == '\t' || byte == ':'));
}
