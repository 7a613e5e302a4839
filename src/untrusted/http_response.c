#include "untrusted/http_response.h"

static int on_status_line(llhttp_t *parser)
{
    return parser->status_code < 200 ? 0 : HPE_PAUSED;
}

void http_response_start(llhttp_t *parser)
{
    static const llhttp_settings_t callbacks = { .on_status_complete = on_status_line };
    llhttp_init(parser, HTTP_RESPONSE, &callbacks);
}

enum scan http_response_read_status(llhttp_t *parser, const char *data, size_t size, size_t *used)
{
    llhttp_errno_t result = llhttp_execute(parser, data, size);
    *used = result == HPE_PAUSED ? (size_t)(llhttp_get_error_pos(parser) - data) : size;
    if (result == HPE_OK)
        return SCAN_MORE;
    return result == HPE_PAUSED ? SCAN_DONE : SCAN_BAD;
}
