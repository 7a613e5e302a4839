#include "options/quantity.h"

#include <inttypes.h>

void quantity_format(enum option_type type, uint64_t value, char text[QUANTITY_TEXT_BYTES])
{
    const struct unit *unit = quantity_kinds[type].units;
    while (unit->spellings[0] && value % unit->factor != 0)
        unit++;
    if (value % unit->factor != 0)
        text_format(text, QUANTITY_TEXT_BYTES, "%" PRIu64 ".%03" PRIu64, value / unit->factor,
                    value % unit->factor);
    else
        text_format(text, QUANTITY_TEXT_BYTES, "%" PRIu64 "%.*s", value / unit->factor,
                    (int)strcspn(unit->spellings, " "), unit->spellings);
}

const char *quantity_example(enum option_type type)
{
    return quantity_kinds[type].example;
}
