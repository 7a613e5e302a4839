/* Finds the server name in a TLS ClientHello. A pure function; hostile input. */
#pragma once

#include "egress/scan.h"

#include <stdbool.h>
#include <stdint.h>

/* The most that is read, record headers included, before a verdict. */
enum {
    TLS_HELLO_BYTES = 16 * 1024
};

struct tls_hello {
    bool has_name;
    bool hides_name; /* Encrypted Client Hello: the server would act on a name that we cannot see */
    size_t name_size;
    char name[255];
};

enum scan tls_hello_parse(const uint8_t *data, size_t size, struct tls_hello *out);
