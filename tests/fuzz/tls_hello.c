/* The first bytes of a tunnel. */
#include "untrusted/tls_hello.h"
#include "fuzz.h"
#include "untrusted/host_rules.h"

#include <stdlib.h>
#include <string.h>

static void check(const uint8_t *data, size_t size)
{
    struct tls_hello hello;
    enum scan whole = tls_hello_parse(data, size, &hello);
    if (whole == SCAN_MORE && size >= TLS_HELLO_BYTES)
        abort();
    if (whole == SCAN_DONE && hello.has_name)
        (void)rules_allow_server_name(&(struct endpoint){ .host = "a.test" }, hello.name, hello.name_size);

    /* How the bytes were cut into packets must not change the result. */
    enum scan early = tls_hello_parse(data, size / 2, &hello);
    if (early != SCAN_MORE && early != whole)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    check(data, size);
    if (size > 200)
        return 0;
    /* Three lengths must agree before the extensions are read, which a short run would not find. */
    uint8_t framed[256] = {
        22, 3, 1, 0, (uint8_t)(44 + size), 1, 0, 0, (uint8_t)(40 + size), [48] = (uint8_t)size
    };
    memcpy(framed + 49, data, size);
    check(framed, 49 + size);
    return 0;
}
