/* Reads a number with a unit. web/options.js must accept the same text; a test compares the two. */
#include "untrusted/option_text.h"

#include <locale.h>
#include <stdlib.h>
#include <strings.h>

static bool spelled(const char *spellings, const char *word, size_t size)
{
    for (size_t length; (length = strcspn(spellings, " ")); spellings += length + !!spellings[length])
        if (length == size && strncasecmp(spellings, word, size) == 0)
            return true;
    return false;
}

/* 0 for an unknown unit. */
static uint64_t factor_of(const struct unit *unit, const char *text)
{
    text += strspn(text, " \t");
    size_t size = strcspn(text, " \t\r\n");
    if (text[size + strspn(text + size, " \t\r\n")] != '\0')
        return 0;
    for (; unit->spellings[0]; unit++)
        if (spelled(unit->spellings, text, size))
            return unit->factor;
    return size == 0 ? unit->factor : 0;
}

/* Returns the rest of the text, or NULL. It takes only decimal numbers, and ignores the caller's locale. */
static const char *read_number(const char *text, double *number)
{
    char *end;
    locale_t plain = newlocale(LC_NUMERIC_MASK, "C", NULL);
    if (!plain)
        return NULL;
    *number = strtod_l(text, &end, plain);
    freelocale(plain);
    return end > text && text + strspn(text, " \t+-0123456789.eE") >= end ? end : NULL;
}

bool quantity_parse(enum option_type type, const char *text, uint64_t *value)
{
    double number;
    const char *rest = read_number(text, &number);
    uint64_t factor = rest ? factor_of(quantity_kinds[type].units, rest) : 0;
    if (factor == 0)
        return false;
    double scaled = number * (double)factor;
    uint64_t rounded = scaled <= 0 ? 0 : scaled >= 1e19 ? UINT64_MAX : (uint64_t)(scaled + 0.5);
    if (type == OPTION_COUNT && rounded != 0 && rounded != UINT64_MAX && (double)rounded != scaled)
        return false;
    *value = rounded;
    return true;
}
