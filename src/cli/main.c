#include "proxy/main.h"
#include "cli/commands.h"
#include "cli/internal.h"
#include "microvm/microvm.h"
#include "protocol/commands.h"

#include <fcntl.h>

const struct command commands[] = {
    { "run", run_main, "run a program in a sandbox", run_flags, true },
    { "exec", exec_main, "run a command in a sandbox", exec_flags, true },
    { "doctor", doctor_main, "try each layer of the boundary on this host", doctor_flags, true },
    { "batch", python_main_with_options, "run a file of tasks in parallel", NULL, true },
    { "repl", python_main_interactive, "an interactive session", NULL, true },
    { "mcp", python_main_interactive, "a code interpreter for language models, over MCP", NULL, true },
    { "serve", serve_main, "run programs over HTTP", serve_flags, true },
    { "image", python_main, "build and scan sets of packages", NULL, false },
    { "setup", python_main, "prepare gvisor, microvm, firecracker or wasm", NULL, false },
    { "generate", manual_main, "print the man page or shell completions", NULL, false },
    { SUPERVISOR_COMMAND, supervisor_main, NULL, NULL, false },
    { SPAWNER_COMMAND, spawner_main, NULL, NULL, false },
    { AGENT_COMMAND, agent_main, NULL, NULL, false },
    { MICROVM_INIT_COMMAND, microvm_init_main, NULL, NULL, false },
    { PROXY_COMMAND, proxy_main, NULL, NULL, false },
    { PLAIN_PROXY_COMMAND, proxy_main, NULL, NULL, false },
    { NULL },
};

static void print_usage(FILE *out)
{
    (void)fprintf(out, "hutch runs untrusted Python behind an operating-system boundary.\n\n"
                       "usage: hutch COMMAND [OPTIONS]\n\n");
    for (const struct command *command = commands; command->name; command++)
        if (command->summary)
            (void)fprintf(out, "  %-12s %s\n", command->name, command->summary);
    (void)fprintf(out, "\nFor example:\n  hutch run --timeout 2 -c 'print(6 * 7)'\n\n"
                       "`hutch COMMAND --help` says more.\n");
}

/* If a standard descriptor were closed, the next socket that we open would be taken for it. */
static void occupy_standard_descriptors(void)
{
    for (int fd = 0; fd < 3; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            (void)open("/dev/null", O_RDWR);
}

int main(int argc, char **argv)
{
    const char *name = argc > 1 ? argv[1] : "";
    struct error err;
    occupy_standard_descriptors();
    for (const struct command *command = commands; command->name; command++)
        if (text_equal(name, command->name))
            return command->main(argc - 1, argv + 1);
    if (text_equal(name, "--version") || text_equal(name, "-V")) {
        printf("hutch %s\n", HUTCH_VERSION);
        return 0;
    }
    bool asked = text_equal(name, "--help") || text_equal(name, "-h") || text_equal(name, "help");
    if (asked || argc < 2) {
        print_usage(asked ? stdout : stderr);
        return asked ? 0 : EXIT_OWN_ERROR;
    }
    error_set(&err, ERROR_OPTION, "there is no command \"%.80s\"; see `hutch --help`", name);
    return flags_report(&err);
}
