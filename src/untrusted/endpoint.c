#include "untrusted/endpoint.h"

#include <stdio.h>
#include <string.h>

enum {
    LABEL_BYTES = 63
};

static const char *parse_port(const char *text, size_t size, uint16_t *out)
{
    unsigned port = 0;
    for (size_t i = 0; i < size && port <= UINT16_MAX; i++) {
        if (text[i] < '0' || text[i] > '9')
            return "the port as a number";
        port = port * 10 + (unsigned)(text[i] - '0');
    }
    if (port == 0 || port > UINT16_MAX)
        return "a port from 1 to 65535";
    *out = (uint16_t)port;
    return NULL;
}

static const char *check_name(const char *name)
{
    const char *label = name;
    for (;;) {
        size_t size = strspn(label, "abcdefghijklmnopqrstuvwxyz0123456789-_");
        if (label[size] != '.' && label[size] != '\0')
            return "a name of ASCII letters, digits, '-', '_' and '.', with any others in xn-- form";
        if (size == 0 || size > LABEL_BYTES)
            return "a name whose parts have 1 to 63 characters each";
        if (label[size] == '\0')
            break;
        label += size + 1;
    }
    /* Resolvers read 127.1, 0x7f000001 and 0177.0.0.1 as addresses, so they must not be accepted as names. */
    if (label[strspn(label, "0123456789")] == '\0' || strncmp(label, "0x", 2) == 0)
        return "an IPv4 address as four numbers from 0 to 255, with no leading zeros";
    return NULL;
}

static const char *parse_host(const char *text, size_t size, struct endpoint *out)
{
    bool bracketed = size >= 2 && text[0] == '[' && text[size - 1] == ']';
    if (bracketed) {
        text++;
        size -= 2;
    } else if (size > 0 && text[size - 1] == '.') {
        size--;
    }
    if (size == 0 || size > HOST_NAME_BYTES || memchr(text, '\0', size))
        return "a host of 1 to 253 characters";
    for (size_t i = 0; i < size; i++)
        out->host[i] = (char)(text[i] >= 'A' && text[i] <= 'Z' ? text[i] - 'A' + 'a' : text[i]);

    out->is_address = address_parse(out->host, &out->address);
    if (bracketed != (strchr(out->host, ':') != NULL) || (bracketed && !out->is_address))
        return "brackets around an IPv6 address and nothing else, as in [2001:db8::1]:443";
    if (!out->is_address)
        return check_name(out->host);
    address_format(&out->address, out->host);
    return NULL;
}

const char *endpoint_parse(const char *text, size_t size, struct endpoint *out)
{
    struct endpoint endpoint = { 0 };
    const char *colon = size > 0 && text[size - 1] != ']' ? memrchr(text, ':', size) : NULL;
    size_t host_size = colon ? (size_t)(colon - text) : size;
    const char *problem = parse_host(text, host_size, &endpoint);
    if (!problem && colon)
        problem = parse_port(colon + 1, size - host_size - 1, &endpoint.port);
    if (!problem)
        *out = endpoint;
    return problem;
}

void endpoint_format(const struct endpoint *endpoint, char out[ENDPOINT_TEXT_SIZE])
{
    int size = endpoint->is_address && !address_is_ipv4(&endpoint->address)
                   ? snprintf(out, ENDPOINT_TEXT_SIZE, "[%.*s]", INET6_ADDRSTRLEN, endpoint->host)
                   : snprintf(out, ENDPOINT_TEXT_SIZE, "%s", endpoint->host);
    if (endpoint->port)
        (void)snprintf(out + size, ENDPOINT_TEXT_SIZE - (size_t)size, ":%u", endpoint->port);
}
