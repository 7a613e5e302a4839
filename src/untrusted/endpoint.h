/* A host and a port, as a guest asks for one or an operator lists one. The input is untrusted. No I/O. */
#pragma once

#include "untrusted/address.h"

#include <stddef.h>

enum {
    HOST_NAME_BYTES = 253,
    ENDPOINT_TEXT_SIZE = HOST_NAME_BYTES + sizeof ":65535",
};

struct endpoint {
    char host[HOST_NAME_BYTES + 1]; /* lower case, no final dot; an address in its canonical form */
    bool is_address;
    struct address address;
    uint16_t port; /* 0 if none was given */
};

/* Reads NAME, IPV4 or [IPV6], each with an optional :PORT. On failure, returns what was expected. */
const char *endpoint_parse(const char *text, size_t size, struct endpoint *out);

/* HOST, or HOST:PORT if there is a port; an IPv6 address gets its brackets. */
void endpoint_format(const struct endpoint *endpoint, char out[ENDPOINT_TEXT_SIZE]);
