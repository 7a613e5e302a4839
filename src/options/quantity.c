#include "options/quantity.h"

#include "base/clock.h"

#include <inttypes.h>
#include <locale.h>
#include <stdlib.h>
#include <strings.h>

struct unit {
    const char *spellings; /* separated by spaces; the first is the one written */
    uint64_t factor;
};

/* Each list descends, and ends with the unit of a bare number. */
static const struct unit duration_units[] = {
    { "d day days", 86400 * US_PER_S },
    { "h hr hour hours", 3600 * US_PER_S },
    { "m min mins minute minutes", 60 * US_PER_S },
    { "s sec secs second seconds", US_PER_S },
    { "ms", US_PER_MS },
    { "us", 1 },
    { "", US_PER_S },
};
static const struct unit size_units[] = {
    { "t tb ti tib", UINT64_C(1) << 40 }, { "g gb gi gib", 1 << 30 }, { "m mb mi mib", 1 << 20 },
    { "k kb ki kib", 1 << 10 },           { "b byte bytes", 1 },      { "", 1 },
};
static const struct unit count_units[] = { { "", 1 } };
static const struct unit share_units[] = { { "", MILLI_PER_CPU } };

static const struct kind {
    const struct unit *units;
    const char *example;
} kinds[] = {
    [OPTION_DURATION] = { duration_units, "seconds, or a duration such as 500ms or 2m" },
    [OPTION_SIZE] = { size_units, "bytes, or a size such as 256m or 1.5GB" },
    [OPTION_COUNT] = { count_units, "a whole number" },
    [OPTION_SHARE] = { share_units, "a number such as 2 or 0.5" },
};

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

/* Decimal only, and with a point whatever the application's locale. */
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
    uint64_t factor = rest ? factor_of(kinds[type].units, rest) : 0;
    if (factor == 0)
        return false;
    double scaled = number * (double)factor;
    uint64_t rounded = scaled <= 0 ? 0 : scaled >= 1e19 ? UINT64_MAX : (uint64_t)(scaled + 0.5);
    if (type == OPTION_COUNT && rounded != 0 && rounded != UINT64_MAX && (double)rounded != scaled)
        return false;
    *value = rounded;
    return true;
}

void quantity_format(enum option_type type, uint64_t value, char text[QUANTITY_TEXT_BYTES])
{
    const struct unit *unit = kinds[type].units;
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
    return kinds[type].example;
}
