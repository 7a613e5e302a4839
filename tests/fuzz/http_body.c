/* A chunked request body: it must end at the same byte however it is cut into packets. */
#include "egress/http_body.h"
#include "fuzz.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    size_t used_at_once;
    struct http_body body = http_body_start(true, 0);
    enum scan at_once = http_body_scan(&body, (const char *)data, size, &used_at_once);

    size_t total = 0;
    enum scan by_bytes = SCAN_MORE;
    body = http_body_start(true, 0);
    for (size_t i = 0; i < size; i++) {
        size_t used;
        by_bytes = http_body_scan(&body, (const char *)data + i, 1, &used);
        total += used;
    }
    if (by_bytes != at_once || total != used_at_once)
        abort();
    return 0;
}
