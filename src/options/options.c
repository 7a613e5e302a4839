#include "options/options.h"

#include "options/quantity.h"

#include <stdlib.h>

_Static_assert(offsetof(struct options, limits) == 0, "one offset serves struct options and struct limits");

void *option_value(const void *base, const struct option_spec *spec)
{
    return (char *)base + spec->offset;
}

const struct option_spec *option_find(const char *name)
{
    for (const struct option_spec *spec = option_specs; spec->name; spec++)
        if (text_equal(spec->name, name))
            return spec;
    return NULL;
}

bool option_is_limit(const struct option_spec *spec)
{
    return spec->offset < sizeof(struct limits);
}

bool option_is_on_by_default(const struct option_spec *spec)
{
    return spec->type == OPTION_SWITCH && spec->fallback;
}

const char *options_default_isolation(void)
{
    const char *chosen = getenv(ISOLATION_VARIABLE);
    return chosen && *chosen ? chosen : option_find("isolation")->fallback;
}

static void set_default(struct options *options, const struct option_spec *spec)
{
    void *value = option_value(options, spec);
    if (spec->type == OPTION_SWITCH)
        *(bool *)value = true;
    else if (spec->type == OPTION_TEXT)
        *(char **)value = strdup(value == &options->isolation ? options_default_isolation() : spec->fallback);
    else
        *(uint64_t *)value = spec->default_amount;
}

void options_init(struct options *options)
{
    *options = (struct options){ 0 };
    for (const struct option_spec *spec = option_specs; spec->name; spec++)
        if (spec->fallback)
            set_default(options, spec);
}

void options_free(struct options *options)
{
    for (const struct option_spec *spec = option_specs; spec->name; spec++) {
        if (spec->type == OPTION_TEXT)
            free(*(char **)option_value(options, spec));
        if (spec->type == OPTION_LIST)
            strings_free(option_value(options, spec));
    }
    *options = (struct options){ 0 };
}

static void save_one(const void *base, const struct option_spec *spec, struct buffer *record)
{
    const void *value = option_value(base, spec);
    char text[QUANTITY_TEXT_BYTES];
    if (spec->type == OPTION_LIST) {
        record_add_texts(record, spec->name, value);
    } else if (spec->type == OPTION_TEXT) {
        if (*(char *const *)value)
            record_add_text(record, spec->name, *(char *const *)value);
    } else if (spec->type == OPTION_SWITCH) {
        if (*(const bool *)value != option_is_on_by_default(spec))
            record_add_text(record, spec->name, *(const bool *)value ? "true" : "false");
    } else if (*(const uint64_t *)value) {
        quantity_format(spec->type, *(const uint64_t *)value, text);
        record_add_text(record, spec->name, text);
    }
}

void options_save(const struct options *options, struct buffer *record)
{
    for (const struct option_spec *spec = option_specs; spec->name; spec++)
        save_one(options, spec, record);
}

uint64_t options_number(const struct options *options, const struct option_spec *spec)
{
    return *(const uint64_t *)option_value(options, spec);
}

uint64_t limits_get(const struct limits *limits, const struct option_spec *spec)
{
    return *(const uint64_t *)option_value(limits, spec);
}

void limits_save(const struct limits *limits, struct buffer *record)
{
    for (const struct option_spec *spec = option_specs; spec->name; spec++)
        if (option_is_limit(spec))
            save_one(limits, spec, record);
}
