#include "cli/flags.h"

#include "untrusted/option_text.h"

static bool is_named(const char *argument, const char *name, char letter)
{
    if (argument[1] != '-')
        return argument[1] == letter;
    size_t size = strcspn(argument + 2, "=");
    return name && strlen(name) == size && strncmp(argument + 2, name, size) == 0;
}

/* A value follows "=", or the letter, or is the next argument. */
static int take_value(struct flag_reader *reader, bool wanted, struct error *err)
{
    const char *argument = *reader->arguments++;
    const char *equals = strchr(argument, '=');
    reader->value = argument[1] == '-' ? (equals ? equals + 1 : NULL) : (argument[2] ? argument + 2 : NULL);
    if (!wanted && reader->value)
        return error_set(err, ERROR_OPTION, "%.80s: this flag takes no value", argument);
    if (wanted && !reader->value && !*reader->arguments)
        return error_set(err, ERROR_OPTION, "%.80s needs a value", argument);
    if (wanted && !reader->value)
        reader->value = *reader->arguments++;
    return 0;
}

struct flag flags_of_option(const struct option_spec *spec)
{
    return (struct flag){ spec->flag, spec->letter, spec->placeholder, spec->help };
}

/* For a switch that is on by default, "warm" from "no-warm". */
static const char *positive_flag(const struct option_spec *spec)
{
    return spec->flag + strlen("no-");
}

/* Beside --no-warm there are --warm and --warm=false, since every option's name is also a flag. */
static bool is_named_after_option(const char *argument, const struct option_spec *spec)
{
    return option_is_on_by_default(spec) && is_named(argument, positive_flag(spec), '\0');
}

static const struct option_spec *find_option(const char *argument)
{
    for (const struct option_spec *spec = option_specs; spec->name; spec++)
        if (is_named(argument, spec->flag, spec->letter) || is_named_after_option(argument, spec))
            return spec;
    return NULL;
}

static int take_option(struct flag_reader *reader, const struct option_spec *spec, struct error *err)
{
    struct error cause;
    bool by_name = is_named_after_option(*reader->arguments, spec);
    bool has_value = spec->type != OPTION_SWITCH || (by_name && strchr(*reader->arguments, '='));
    if (take_value(reader, has_value, err) < 0)
        return -1;
    const char *value = has_value                                   ? reader->value
                        : by_name || !option_is_on_by_default(spec) ? "true"
                                                                    : "false";
    /* The table's errors start with the option's name, which here is spelled as a flag. */
    if (options_set(reader->options, spec->name, value, &cause) < 0)
        return error_set(err, cause.kind, "--%s%s", by_name ? positive_flag(spec) : spec->flag,
                         cause.text + strcspn(cause.text, ":"));
    if (reader->given)
        record_add_text(reader->given, spec->name, value);
    return 0;
}

int flags_next(struct flag_reader *reader, struct error *err)
{
    for (const char *argument; (argument = *reader->arguments) && argument[0] == '-' && argument[1];) {
        if (text_equal(argument, "--")) {
            reader->arguments++;
            break;
        }
        if (is_named(argument, "help", 'h'))
            return FLAGS_HELP;
        for (const struct flag *flag = reader->own; flag && flag->help; flag++)
            if (is_named(argument, flag->name, flag->letter))
                return take_value(reader, flag->placeholder != NULL, err) < 0 ? FLAGS_FAILED
                                                                              : (int)(flag - reader->own);
        const struct option_spec *spec = reader->options ? find_option(argument) : NULL;
        if (!spec) {
            error_set(err, ERROR_OPTION, "there is no flag %.80s; add --help to see them all", argument);
            return FLAGS_UNKNOWN;
        }
        if (take_option(reader, spec, err) < 0)
            return FLAGS_FAILED;
    }
    return FLAGS_END;
}

static void print_flag(const struct flag *flag, const char *fallback)
{
    AUTO_BUFFER struct buffer left = { 0 };
    if (flag->letter)
        buffer_printf(&left, "-%c%s", flag->letter, flag->name ? ", " : "");
    if (flag->name)
        buffer_printf(&left, "%s--%s", flag->letter ? "" : "    ", flag->name);
    if (flag->placeholder)
        buffer_printf(&left, " %s", flag->placeholder);
    printf("  %-26s %s", buffer_text(&left), flag->help);
    if (fallback)
        printf(" [%s]", fallback);
    printf("\n");
}

void flags_print_help(const struct flag *own, bool with_options)
{
    for (const struct flag *flag = own; flag && flag->help; flag++)
        print_flag(flag, NULL);
    for (const struct option_spec *spec = option_specs; with_options && spec->name; spec++) {
        if (spec == option_specs)
            printf("\nLimits:\n");
        else if (option_is_limit(spec - 1) && !option_is_limit(spec))
            printf("\nSandbox:\n");
        const struct flag flag = flags_of_option(spec);
        print_flag(&flag, spec->placeholder ? spec->fallback : NULL);
    }
}

int flags_report(const struct error *err)
{
    (void)fprintf(stderr, "hutch: %s\n", err->text);
    return EXIT_OWN_ERROR;
}
