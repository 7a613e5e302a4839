/* The man page and shell completions, made from the tables of commands and options. */
#include "base/cleanup.h"
#include "cli/commands.h"

typedef void flag_printer(const struct command *command, const struct flag *flag, const char *fallback);

static void each_own_flag(const struct command *command, flag_printer *print)
{
    for (const struct flag *flag = command->flags; flag && flag->help; flag++)
        print(command, flag, NULL);
}

static void each_option(const struct command *command, flag_printer *print)
{
    for (const struct option_spec *spec = option_specs; spec->name; spec++) {
        const struct flag flag = flags_of_option(spec);
        print(command, &flag, spec->placeholder ? spec->fallback : NULL);
    }
}

static void each_flag(const struct command *command, flag_printer *print)
{
    each_own_flag(command, print);
    if (command->takes_options)
        each_option(command, print);
}

/* Writes `escape` before each character that is in `special`. */
static void print_escaped(const char *text, const char *special, const char *escape)
{
    for (; *text; text++)
        printf("%s%c", strchr(special, *text) ? escape : "", *text);
}

static void print_man_flag(const struct command *command, const struct flag *flag, const char *fallback)
{
    (void)command;
    printf(".TP\n\\fB");
    if (flag->letter)
        printf("\\-%c%s", flag->letter, flag->name ? ", " : "");
    printf("%s", flag->name ? "\\-\\-" : "");
    print_escaped(flag->name ? flag->name : "", "-", "\\");
    printf("\\fR \\fI%s\\fR\n\\&", flag->placeholder ? flag->placeholder : "");
    print_escaped(flag->help, "-\\", "\\");
    if (fallback)
        printf(" (default: %s)", fallback);
    printf("\n");
}

static void print_man(void)
{
    printf(
        ".TH HUTCH 1 \"\" \"hutch %s\"\n.SH NAME\nhutch \\- run untrusted Python behind an operating-system "
        "boundary\n.SH SYNOPSIS\n.B hutch run\n[OPTIONS] (FILE | \\-c CODE | \\-m MODULE | \\-) "
        "[ARG...]\n.br\n.B hutch exec\n[OPTIONS] (\\-\\- PROGRAM [ARG...] | \\-c TEXT)\n.br\n"
        ".B hutch\nCOMMAND [OPTIONS]\n.SH COMMANDS\nEach says more with \\fB\\-\\-help\\fR.\n",
        HUTCH_VERSION);
    for (const struct command *command = commands; command->name; command++) {
        if (!command->summary)
            continue;
        printf(".SS hutch %s\n%s%s\n", command->name, command->summary,
               command->takes_options ? "; it takes the OPTIONS below" : "");
        each_own_flag(command, print_man_flag);
    }
    printf(".SH OPTIONS\nA TIME is seconds, or text such as 500ms. A SIZE is bytes, or text such as 256m.\n");
    each_option(NULL, print_man_flag);
    printf(
        ".SH EXIT STATUS\n\\fBhutch run\\fR and \\fBhutch exec\\fR exit with the program's code, 128+N for "
        "signal N, 124 for a "
        "time "
        "limit, 137 for the memory or output limit, and 125 for hutch's own errors.\n.SH ENVIRONMENT\n.TP\n"
        ".B HUTCH_HOME\nwhere images and the tiers' parts are kept; by default hutch/ in the XDG data "
        "folder\n");
}

static void print_word(const struct command *command, const struct flag *flag, const char *fallback)
{
    (void)command, (void)fallback;
    if (flag->name)
        printf(" --%s", flag->name);
    else
        printf(" -%c", flag->letter);
}

static void print_bash(void)
{
    printf("_hutch() {\n    local words word=${COMP_WORDS[COMP_CWORD]}\n    case "
           "$COMP_CWORD:${COMP_WORDS[1]}:$word in\n"
           "    1:*) words='");
    for (const struct command *command = commands; command->name; command++)
        if (command->summary)
            printf(" %s", command->name);
    printf("' ;;\n");
    for (const struct command *command = commands; command->name; command++) {
        if (!command->summary)
            continue;
        printf("    *:%s:-*) words='--help", command->name);
        each_flag(command, print_word);
        printf("' ;;\n");
    }
    printf("    esac\n    COMPREPLY=($(compgen -W \"$words\" -- \"$word\"))\n}\ncomplete -o default -F "
           "_hutch hutch\n");
}

static void print_zsh(void)
{
    printf("autoload -Uz bashcompinit && bashcompinit\n");
    print_bash();
}

static void print_fish_flag(const struct command *command, const struct flag *flag, const char *fallback)
{
    (void)fallback;
    printf("complete -c hutch -n '__fish_seen_subcommand_from %s'%s", command->name,
           flag->placeholder ? " -r" : "");
    if (flag->letter)
        printf(" -s %c", flag->letter);
    if (flag->name)
        printf(" -l %s", flag->name);
    printf(" -d '");
    print_escaped(flag->help, "'\\", "\\");
    printf("'\n");
}

static void print_fish(void)
{
    for (const struct command *command = commands; command->name; command++) {
        if (!command->summary)
            continue;
        printf("complete -c hutch -n __fish_use_subcommand -f -a %s -d '", command->name);
        print_escaped(command->summary, "'\\", "\\");
        printf("'\n");
        each_flag(command, print_fish_flag);
    }
}

int manual_main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*print)(void);
    } kinds[] = {
        { "man", print_man }, { "bash", print_bash }, { "zsh", print_zsh }, { "fish", print_fish }
    };
    for (size_t i = 0; argc == 2 && i < COUNT_OF(kinds); i++) {
        if (text_equal(argv[1], kinds[i].name)) {
            kinds[i].print();
            return 0;
        }
    }
    bool asked = argc == 2 && (text_equal(argv[1], "--help") || text_equal(argv[1], "-h"));
    (void)fprintf(asked ? stdout : stderr, "usage: hutch generate (man | bash | zsh | fish)\n\n"
                                           "Print the man page, or a shell's completions.\n");
    return asked ? 0 : EXIT_OWN_ERROR;
}
