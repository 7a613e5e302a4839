/* IP addresses, and which of them belong to the public internet. No I/O. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>

/* IPv4 is held in its IPv6-mapped form, so that equal addresses have equal bytes. */
struct address {
    uint8_t bytes[16];
};

/* Reads dotted-quad IPv4, or IPv6 without brackets or a zone. Forms such as 127.1 are refused. */
bool address_parse(const char *text, struct address *out);
void address_format(const struct address *address, char out[INET6_ADDRSTRLEN]);
bool address_equal(const struct address *a, const struct address *b);
bool address_is_ipv4(const struct address *address);

/* False for loopback, private, link-local, multicast, reserved and every other special range. */
bool address_is_global(const struct address *address);

bool address_from_sockaddr(const struct sockaddr *from, struct address *out);
socklen_t address_to_sockaddr(const struct address *address, uint16_t port, struct sockaddr_storage *out);
