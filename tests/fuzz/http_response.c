/* The start of a server's response: its status line must end at the same byte however it is cut. */
#include "untrusted/http_response.h"
#include "base/buffer.h"
#include "fuzz.h"

#include <stdlib.h>

/* Returns where the line ends, or 0. */
static size_t find_line_end(const struct buffer *response, size_t cut)
{
    llhttp_t parser;
    enum scan scan = SCAN_MORE;
    size_t at = 0;
    http_response_start(&parser);
    for (size_t used; at < response->size && scan == SCAN_MORE; at += used) {
        scan = http_response_read_status(&parser, response->data + at, cut, &used);
        if (used > cut)
            abort();
    }
    return scan == SCAN_DONE ? at : 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_BUFFER struct buffer response = { 0 };
    buffer_add_text(&response, "HTTP/1.1 ");
    buffer_add(&response, data, size);
    if (find_line_end(&response, response.size) != find_line_end(&response, 1))
        abort();
    return 0;
}
