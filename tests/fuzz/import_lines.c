/* A job's source, as the supervisor reads it to choose a template. It can ask only for the listed sets. */
#include "fuzz.h"

#include "protocol/warm_sets.h"
#include "untrusted/import_lines.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct import_hint hint = { 0 };
    import_lines_scan((const char *)data, size, &hint);
    assert(hint.wanted < WARM_BIT(WARM_SET_COUNT));
    return 0;
}
