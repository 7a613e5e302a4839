/* The first bytes of a tunnel. */
#include "egress/tls_hello.h"
#include "egress/rules.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct tls_hello hello;
    enum scan whole = tls_hello_parse(data, size, &hello);
    if (whole == SCAN_MORE && size >= TLS_HELLO_BYTES)
        abort();
    if (whole == SCAN_DONE && hello.has_name)
        (void)rules_allow_server_name(&(struct endpoint){ .host = "a.test" }, hello.name, hello.name_size);

    /* How the bytes were cut into packets must not change the verdict. */
    enum scan early = tls_hello_parse(data, size / 2, &hello);
    if (early != SCAN_MORE && early != whole)
        abort();
    return 0;
}
