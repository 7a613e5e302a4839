#include "untrusted/server_headers.h"

#include "base/strings.h"
#include "untrusted/decode.h"

#include <strings.h>

/* True if `text`, up to the first of `delimiters`, is `word` in any case. */
static bool starts_with_word(const char *text, const char *word, const char *delimiters)
{
    return text && strcspn(text, delimiters) == strlen(word) && strncasecmp(text, word, strlen(word)) == 0;
}

/* NULL if Authorization is absent or has another scheme. */
static const char *find_credentials(const struct server_request *request, const char *scheme)
{
    const char *value = server_request_header(request, "Authorization");
    if (!starts_with_word(value, scheme, " "))
        return NULL;
    value += strlen(scheme);
    return value + strspn(value, " \t");
}

/* For clients that have no setting for a key, but can be given a URL with a password in it. */
static bool read_password(const char *encoded, struct buffer *key)
{
    AUTO_BUFFER struct buffer pair = { 0 };
    if (!decode_base64((struct span){ encoded, strlen(encoded) }, &pair))
        return false;
    const char *colon = memchr(pair.data, ':', pair.size);
    if (colon)
        buffer_add(key, colon + 1, pair.size - (size_t)(colon + 1 - pair.data));
    return colon && !key->failed;
}

bool headers_read_key(const struct server_request *request, struct buffer *key)
{
    const char *plain = server_request_header(request, "X-Api-Key") ?: find_credentials(request, "Bearer");
    if (plain) {
        buffer_add_text(key, plain);
        return !key->failed;
    }
    const char *encoded = find_credentials(request, "Basic");
    return encoded && read_password(encoded, key);
}

void headers_read_user(const struct server_request *request, struct buffer *name)
{
    AUTO_BUFFER struct buffer pair = { 0 };
    const char *encoded = find_credentials(request, "Basic");
    if (encoded && decode_base64((struct span){ encoded, strlen(encoded) }, &pair))
        buffer_add(name, pair.data, strcspn(pair.data, ":"));
}

bool headers_declare_type(const struct server_request *request, const char *type)
{
    return starts_with_word(server_request_header(request, "Content-Type"), type, "; \t");
}

/* Browsers add these headers, and a page cannot remove them. "none" marks a URL that the user typed. */
bool headers_come_from_page(const struct server_request *request)
{
    const char *site = server_request_header(request, "Sec-Fetch-Site");
    return server_request_header(request, "Origin") || (site && !text_equal(site, "none"));
}

bool headers_name_domain(const struct server_request *request)
{
    const char *host = server_request_header(request, "Host");
    if (!host || host[0] == '[' || starts_with_word(host, "localhost", ":"))
        return false;
    return strspn(host, "0123456789.") != strcspn(host, ":");
}
