#include "options/options.h"

#include "options/quantity.h"

#include <stdlib.h>

enum {
    VALUE_MAX_BYTES = 120 * 1024
}; /* under the kernel's cap on one argument or variable */

_Static_assert(offsetof(struct options, limits) == 0, "one offset serves struct options and struct limits");

static void *member(const void *base, const struct option_spec *spec)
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

static int set_number(void *base, const struct option_spec *spec, const char *text, struct error *err)
{
    uint64_t value, floor = 1, ceiling = 0;
    if (!quantity_parse(spec->type, text, &value))
        return error_set(err, ERROR_OPTION, "%s: cannot read \"%.80s\"; give %s", spec->name, text,
                         quantity_example(spec->type));
    quantity_parse(spec->type, spec->floor, &floor);
    quantity_parse(spec->type, spec->ceiling, &ceiling);
    if (value < floor || value > ceiling)
        return error_set(err, ERROR_OPTION, "%s: %.80s is out of range; give from %s to %s", spec->name, text,
                         spec->floor, spec->ceiling);
    *(uint64_t *)member(base, spec) = value;
    return 0;
}

static int set_switch(bool *on, const struct option_spec *spec, const char *text, struct error *err)
{
    if (!text_equal(text, "true") && !text_equal(text, "false"))
        return error_set(err, ERROR_OPTION, "%s: cannot read \"%.80s\"; give true or false", spec->name,
                         text);
    *on = text_equal(text, "true");
    return 0;
}

int option_check_item(const struct option_spec *spec, const char *value, struct error *err)
{
    if (value[0] == '\0' || strlen(value) > VALUE_MAX_BYTES)
        return error_set(err, ERROR_OPTION, "%s: a value is empty or over 120 KiB", spec->name);
    const char *expected = spec->fault ? spec->fault(value) : NULL;
    if (expected)
        return error_set(err, ERROR_OPTION, "%s: cannot use \"%.80s\"; give %s", spec->name, value, expected);
    return 0;
}

static int set_text(void *target, const struct option_spec *spec, const char *value, struct error *err)
{
    if (option_check_item(spec, value, err) < 0)
        return -1;
    if (spec->type == OPTION_LIST) {
        struct strings *list = target;
        strings_add(list, value);
        return list->failed ? error_no_memory(err) : 0;
    }
    char **text = target;
    free(*text);
    *text = strdup(value);
    return *text ? 0 : error_no_memory(err);
}

int options_set(struct options *options, const char *name, const char *value, struct error *err)
{
    const struct option_spec *spec = option_find(name);
    if (!spec)
        return error_set(err, ERROR_OPTION, "there is no option called \"%.80s\"", name);
    if (spec->type == OPTION_SWITCH)
        return set_switch(member(options, spec), spec, value, err);
    if (spec->type == OPTION_TEXT || spec->type == OPTION_LIST)
        return set_text(member(options, spec), spec, value, err);
    return set_number(options, spec, value, err);
}

int options_load(struct options *options, struct record record, struct error *err)
{
    for (struct field field; record_next(&record, &field);) {
        if (field.name[0] == '_')
            continue;
        if (strlen(field.data) != field.size)
            return error_set(err, ERROR_OPTION, "%.80s: a value holds a NUL character", field.name);
        if (options_set(options, field.name, field.data, err) < 0)
            return -1;
    }
    return record.size == 0 ? 0 : error_set(err, ERROR_SANDBOX, "the options arrived damaged");
}

void options_init(struct options *options)
{
    struct error ignored;
    *options = (struct options){ 0 };
    for (const struct option_spec *spec = option_specs; spec->name; spec++)
        if (spec->fallback)
            options_set(options, spec->name, spec->fallback, &ignored);
}

void options_free(struct options *options)
{
    for (const struct option_spec *spec = option_specs; spec->name; spec++) {
        if (spec->type == OPTION_TEXT)
            free(*(char **)member(options, spec));
        if (spec->type == OPTION_LIST)
            strings_free(member(options, spec));
    }
    *options = (struct options){ 0 };
}

static void save_one(const void *base, const struct option_spec *spec, struct buffer *record)
{
    const void *value = member(base, spec);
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

int limits_set(struct limits *limits, const struct option_spec *spec, const char *value, struct error *err)
{
    return set_number(limits, spec, value, err);
}

uint64_t options_number(const struct options *options, const struct option_spec *spec)
{
    return *(const uint64_t *)member(options, spec);
}

uint64_t limits_get(const struct limits *limits, const struct option_spec *spec)
{
    return *(const uint64_t *)member(limits, spec);
}

void limits_save(const struct limits *limits, struct buffer *record)
{
    for (const struct option_spec *spec = option_specs; spec->name; spec++)
        if (option_is_limit(spec))
            save_one(limits, spec, record);
}
