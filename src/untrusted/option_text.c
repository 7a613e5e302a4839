#include "untrusted/option_text.h"

#include "untrusted/host_rules.h"
#include "untrusted/text.h"

#include <ctype.h>
#include <stdlib.h>

/* Below the kernel's limit on the size of one argument or variable. */
enum {
    VALUE_MAX_BYTES = 120 * 1024
};

static const char *module_fault(const char *value)
{
    for (const unsigned char *at = (const unsigned char *)value; *at; at++)
        if (!isalnum(*at) && *at != '_' && *at != '.' && *at < 0x80)
            return "the name of one module, such as matplotlib.pyplot";
    return NULL;
}

static const char *mount_fault(const char *value)
{
    const char *colon = strrchr(value, ':');
    return colon && colon != value && colon[1] == '/' ? NULL : "HOST:GUEST, with an absolute guest path";
}

const char *option_folder_fault(const char *value)
{
    char path[FOLDER_MAX_BYTES + 1];
    bool fits = text_format(path, sizeof path, "%s/", value) == 0;
    size_t size = strlen(path);
    while (size > 1 && path[size - 2] == '/')
        path[--size] = '\0';
    bool is_plain = !strstr(path, "//") && !strstr(path, "/./") && !strstr(path, "/../");
    return fits && size > 1 && path[0] == '/' && is_plain && utf8_valid(path, size)
               ? NULL
               : "a plain absolute path below the root, of at most 255 bytes, such as /mnt/data";
}

/* NULL if the value is well formed, or else a description of what was expected. */
static const char *syntax_fault(enum option_syntax syntax, const char *value)
{
    switch (syntax) {
    case SYNTAX_ANY:
        return NULL;
    case SYNTAX_VARIABLE:
        return value[0] != '=' && strchr(value, '=') ? NULL : "NAME=VALUE";
    case SYNTAX_MODULE:
        return module_fault(value);
    case SYNTAX_MOUNT:
        return mount_fault(value);
    case SYNTAX_FOLDER:
        return option_folder_fault(value);
    case SYNTAX_HOST:
        return rule_parse(value, &(struct rule){ 0 });
    }
    abort(); /* the compiler warns if the table names a syntax that has no case above */
}

static int set_number(void *base, const struct option_spec *spec, const char *text, struct error *err)
{
    uint64_t value;
    if (!quantity_parse(spec->type, text, &value))
        return error_set(err, ERROR_OPTION, "%s: cannot read \"%.80s\"; give %s", spec->name, text,
                         quantity_example(spec->type));
    if (value < spec->min_amount || value > spec->max_amount)
        return error_set(err, ERROR_OPTION, "%s: %.80s is out of range; give from %s to %s", spec->name, text,
                         spec->floor, spec->ceiling);
    *(uint64_t *)option_value(base, spec) = value;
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

static int check_choice(const struct option_spec *spec, const char *value, struct error *err)
{
    for (const char *const *choice = spec->choices; *choice; choice++)
        if (text_equal(*choice, value))
            return 0;
    error_set(err, ERROR_OPTION, "%s: cannot use \"%.80s\"; give %s", spec->name, value, spec->choices[0]);
    for (const char *const *choice = spec->choices + 1; *choice; choice++)
        error_append(err, "%s %s", choice[1] ? "," : " or", *choice);
    return -1;
}

int option_check_item(const struct option_spec *spec, const char *value, struct error *err)
{
    if (value[0] == '\0' || strlen(value) > VALUE_MAX_BYTES)
        return error_set(err, ERROR_OPTION, "%s: a value is empty or over 120 KiB", spec->name);
    if (spec->choices)
        return check_choice(spec, value, err);
    const char *expected = syntax_fault(spec->syntax, value);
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
        if (spec->syntax == SYNTAX_FOLDER && !list->failed)
            path_cut_final_slashes(list->items[list->count - 1]);
        return list->failed ? error_no_memory(err) : 0;
    }
    char **text = target;
    free(*text);
    *text = strdup(value);
    if (spec->syntax == SYNTAX_FOLDER && *text)
        path_cut_final_slashes(*text);
    return *text ? 0 : error_no_memory(err);
}

int options_set(struct options *options, const char *name, const char *value, struct error *err)
{
    const struct option_spec *spec = option_find(name);
    if (!spec)
        return error_set(err, ERROR_OPTION, "there is no option called \"%.80s\"", name);
    if (spec->type == OPTION_SWITCH)
        return set_switch(option_value(options, spec), spec, value, err);
    if (spec->type == OPTION_TEXT || spec->type == OPTION_LIST)
        return set_text(option_value(options, spec), spec, value, err);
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

int limits_set(struct limits *limits, const struct option_spec *spec, const char *value, struct error *err)
{
    return set_number(limits, spec, value, err);
}
