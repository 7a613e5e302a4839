#include "untrusted/address.h"

#include "base/cleanup.h"

#include <arpa/inet.h>
#include <string.h>

enum {
    IPV4_OFFSET = 12,
    IPV4_SIZE = 4
};

struct range {
    uint8_t prefix[16];
    unsigned bits;
};

static const struct range special_ipv4[] = {
    { { 0 }, 8 },                 /* "this network": 0.0.0.0 reaches loopback */
    { { 10 }, 8 },                /* private */
    { { 100, 64 }, 10 },          /* carrier NAT; some clouds' metadata */
    { { 127 }, 8 },               /* loopback */
    { { 168, 63, 129, 16 }, 32 }, /* looks public, but is each Azure machine's own host */
    { { 169, 254 }, 16 },         /* link-local; most clouds' metadata */
    { { 172, 16 }, 12 },          /* private */
    { { 192, 0, 0 }, 24 },        /* protocol assignments */
    { { 192, 0, 2 }, 24 },        /* documentation */
    { { 192, 88, 99 }, 24 },      /* 6to4 relays */
    { { 192, 168 }, 16 },         /* private */
    { { 198, 18 }, 15 },          /* benchmarking */
    { { 198, 51, 100 }, 24 },     /* documentation */
    { { 203, 0, 113 }, 24 },      /* documentation */
    { { 224 }, 3 },               /* multicast, reserved, broadcast */
};

/* All global IPv6 lies in 2000::/3, so only the exceptions inside it are listed. */
static const struct range unicast_ipv6 = { { 0x20 }, 3 };
static const struct range special_ipv6[] = {
    { { 0x20, 0x01 }, 23 },             /* protocol assignments; Teredo wraps an IPv4 address */
    { { 0x20, 0x01, 0x0d, 0xb8 }, 32 }, /* documentation */
    { { 0x20, 0x02 }, 16 },             /* 6to4 wraps an IPv4 address */
    { { 0x3f, 0xff }, 20 },             /* documentation */
};

static const struct range mapped = { { [10] = 0xff, 0xff }, 96 };
/* On an IPv6-only network this is how every IPv4 host is reached. */
static const struct range nat64 = { { 0x00, 0x64, 0xff, 0x9b }, 96 };

static bool in_range(const uint8_t *bytes, const struct range *range)
{
    unsigned whole = range->bits / 8;
    unsigned rest = range->bits % 8;
    if (memcmp(bytes, range->prefix, whole) != 0)
        return false;
    return rest == 0 || (bytes[whole] ^ range->prefix[whole]) >> (8 - rest) == 0;
}

static bool in_any(const uint8_t *bytes, const struct range *ranges, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (in_range(bytes, &ranges[i]))
            return true;
    return false;
}

bool address_is_ipv4(const struct address *address)
{
    return in_range(address->bytes, &mapped);
}

bool address_is_global(const struct address *address)
{
    const uint8_t *bytes = address->bytes;
    if (address_is_ipv4(address) || in_range(bytes, &nat64))
        return !in_any(bytes + IPV4_OFFSET, special_ipv4, COUNT_OF(special_ipv4));
    return in_range(bytes, &unicast_ipv6) && !in_any(bytes, special_ipv6, COUNT_OF(special_ipv6));
}

bool address_equal(const struct address *a, const struct address *b)
{
    return memcmp(a->bytes, b->bytes, sizeof a->bytes) == 0;
}

bool address_parse(const char *text, struct address *out)
{
    struct address address;
    memcpy(address.bytes, mapped.prefix, sizeof address.bytes);
    if (inet_pton(AF_INET, text, address.bytes + IPV4_OFFSET) != 1 &&
        inet_pton(AF_INET6, text, address.bytes) != 1)
        return false;
    *out = address;
    return true;
}

void address_format(const struct address *address, char out[INET6_ADDRSTRLEN])
{
    if (address_is_ipv4(address))
        inet_ntop(AF_INET, address->bytes + IPV4_OFFSET, out, INET6_ADDRSTRLEN);
    else
        inet_ntop(AF_INET6, address->bytes, out, INET6_ADDRSTRLEN);
}

bool address_from_sockaddr(const struct sockaddr *from, struct address *out)
{
    if (from->sa_family == AF_INET) {
        memcpy(out->bytes, mapped.prefix, IPV4_OFFSET);
        memcpy(out->bytes + IPV4_OFFSET, &((const struct sockaddr_in *)from)->sin_addr, IPV4_SIZE);
    } else if (from->sa_family == AF_INET6) {
        memcpy(out->bytes, &((const struct sockaddr_in6 *)from)->sin6_addr, sizeof out->bytes);
    }
    return from->sa_family == AF_INET || from->sa_family == AF_INET6;
}

socklen_t address_to_sockaddr(const struct address *address, uint16_t port, struct sockaddr_storage *out)
{
    if (address_is_ipv4(address)) {
        struct sockaddr_in ipv4 = { .sin_family = AF_INET, .sin_port = htons(port) };
        memcpy(&ipv4.sin_addr, address->bytes + IPV4_OFFSET, IPV4_SIZE);
        memcpy(out, &ipv4, sizeof ipv4);
        return sizeof ipv4;
    }
    struct sockaddr_in6 ipv6 = { .sin6_family = AF_INET6, .sin6_port = htons(port) };
    memcpy(&ipv6.sin6_addr, address->bytes, sizeof address->bytes);
    memcpy(out, &ipv6, sizeof ipv6);
    return sizeof ipv6;
}
