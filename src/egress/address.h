/* IP addresses, and which of them belong to the public internet. Pure functions. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>

/* IPv4 is held in its IPv6-mapped form, so that one address has one spelling. */
struct address {
    uint8_t bytes[16];
};

/* Takes dotted-quad IPv4 and IPv6 without brackets or a zone; none of inet_aton's other spellings. */
bool address_parse(const char *text, struct address *out);
void address_format(const struct address *address, char out[INET6_ADDRSTRLEN]);
bool address_equal(const struct address *a, const struct address *b);
bool address_is_ipv4(const struct address *address);

/* False for loopback, private, link-local, multicast, reserved and every other special range. */
bool address_is_global(const struct address *address);

bool address_from_sockaddr(const struct sockaddr *from, struct address *out);
socklen_t address_to_sockaddr(const struct address *address, uint16_t port, struct sockaddr_storage *out);
