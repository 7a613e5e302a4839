/* Option text, for every option: what is accepted is saved and loaded unchanged. And a request's record. */
#include "fuzz.h"

#include "untrusted/option_text.h"
#include "untrusted/request.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_BUFFER struct buffer text = { 0 }, saved = { 0 };
    AUTO_OPTIONS struct options options = { 0 }, loaded = { 0 };
    struct request request;
    struct error err;
    buffer_add(&text, data, size);
    for (const struct option_spec *spec = option_specs; spec->name; spec++)
        options_set(&options, spec->name, text.data, &err);
    options_save(&options, &saved);
    int result = options_load(&loaded, record_of(&saved), &err);
    assert(result == 0 && memcmp(&options.limits, &loaded.limits, sizeof options.limits) == 0);
    const struct frame frame = { { (uint32_t)size, 0, MSG_RUN }, (const char *)data };
    request_parse(&request, &frame, &options.limits, &err);
    return 0;
}
