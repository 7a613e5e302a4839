/* The allow-list: every decision on where a guest may connect. No I/O. */
#pragma once

#include "untrusted/endpoint.h"

struct rule {
    struct endpoint endpoint; /* with no port, 80 and 443 */
    bool wildcard;            /* every name beneath the host, but not the host itself */
};

struct rules {
    const struct rule *items;
    size_t count;
};

/* Reads one entry of `allow_hosts`. On failure, returns what was expected. */
const char *rule_parse(const char *text, struct rule *out);

/* May the guest ask for this? Decided before any name is looked up. */
bool rules_allow_request(const struct rules *rules, const struct endpoint *asked);

/* May an allowed request be carried to this address? */
bool rules_allow_address(const struct rules *rules, const struct address *address, uint16_t port);

/* Does a TLS ClientHello's server name (NULL if it has none) agree with the host asked for? */
bool rules_allow_server_name(const struct endpoint *asked, const char *name, size_t size);
