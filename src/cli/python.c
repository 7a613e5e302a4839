/* The commands whose best libraries are Python's. */
#include "base/install.h"
#include "cli/commands.h"
#include "cli/interactive.h"
#include "untrusted/record.h"
#include "untrusted/text.h"

#include <unistd.h>

/* Not -m, which would let a hutch.py in the current folder stand in for the package. */
#define ENTRY                                                                                                \
    "import sys; sys.path[:] = filter(None, sys.path); from hutch._cli import main; sys.exit(main())"

/* A JSON list of [name, value, kind]. */
static void write_options(struct record given, struct buffer *json)
{
    buffer_add_text(json, "[");
    for (struct field field; record_next(&given, &field);) {
        enum option_type type = option_find(field.name)->type;
        buffer_printf(json, "%s[\"%s\",", json->size > 1 ? "," : "", field.name);
        text_add_json(json, field.data, field.size);
        buffer_printf(json, ",\"%s\"]",
                      type == OPTION_LIST     ? "list"
                      : type == OPTION_SWITCH ? "switch"
                                              : "text");
    }
    buffer_add_text(json, "]");
}

static int hand_over(const char *command, struct record given, const struct strings *arguments)
{
    AUTO_STRINGS struct strings argv = { 0 };
    AUTO_BUFFER struct buffer json = { 0 };
    char python[PATH_MAX];
    struct error err;
    install_python(python);
    write_options(given, &json);
    const char *const start[] = { python, "-c", ENTRY, command, buffer_text(&json) };
    for (size_t i = 0; i < sizeof start / sizeof start[0]; i++)
        strings_add(&argv, start[i]);
    strings_extend(&argv, arguments);
    if (!argv.failed && !json.failed && !arguments->failed)
        execvp(python, argv.items);
    error_errno(&err, ERROR_UNAVAILABLE, "`hutch %s` needs the hutch Python package, but cannot start %s",
                command, python);
    return flags_report(&err);
}

int python_main(int argc, char **argv)
{
    const struct strings arguments = { .items = argv + 1, .count = (size_t)argc - 1 };
    return hand_over(argv[0], (struct record){ 0 }, &arguments);
}

static int parse_and_hand_over(char **argv, bool is_interactive)
{
    AUTO_OPTIONS struct options options = { 0 };
    AUTO_STRINGS struct strings rest = { 0 };
    AUTO_BUFFER struct buffer given = { 0 };
    struct flag_reader reader = { .arguments = argv + 1, .options = &options, .given = &given };
    struct error err;
    while (*reader.arguments) {
        if (flags_next(&reader, &err) == FLAGS_FAILED)
            return flags_report(&err);
        if (text_equal(reader.arguments[-1], "--")) {
            for (reader.arguments--; *reader.arguments;)
                strings_add(&rest, *reader.arguments++);
        } else if (*reader.arguments) {
            strings_add(&rest, *reader.arguments++);
        }
    }
    if (is_interactive)
        interactive_add_defaults(&options, &given);
    return hand_over(argv[0], record_of(&given), &rest);
}

int python_main_with_options(int argc, char **argv)
{
    (void)argc;
    return parse_and_hand_over(argv, false);
}

int python_main_interactive(int argc, char **argv)
{
    (void)argc;
    return parse_and_hand_over(argv, true);
}
