/* The JSON checker against Jansson: it may accept more only in the ways that json_check.h gives. */
#include "fuzz.h"

#include "untrusted/json_check.h"
#include "untrusted/text.h"

#include <jansson.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *text = (const char *)data;
    json_error_t why;
    if (!json_check(text, size))
        return 0;
    json_t *value = json_loadb(text, size, JSON_DECODE_ANY | JSON_ALLOW_NUL, &why);
    assert(value || json_error_code(&why) == json_error_numeric_overflow || memmem(text, size, "\\u", 2));
    assert(utf8_valid(text, size) && !memchr(text, '\n', size));
    json_decref(value);
    return 0;
}
