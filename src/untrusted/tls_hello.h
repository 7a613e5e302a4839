/* Finds the server name in a TLS ClientHello. The input is untrusted. No I/O. */
#pragma once

#include "untrusted/scan.h"

#include <stdbool.h>
#include <stdint.h>

/* A longer ClientHello is refused. Record headers count. */
enum {
    TLS_HELLO_BYTES = 16 * 1024
};

struct tls_hello {
    bool has_name;
    size_t name_size;
    char name[255];
};

enum scan tls_hello_parse(const uint8_t *data, size_t size, struct tls_hello *out);
