/* hutch serve */
#include "base/cleanup.h"
#include "base/clock.h"
#include "cli/commands.h"
#include "options/quantity.h"
#include "server/config.h"

#include <assert.h>

#define KEY_VARIABLE "HUTCH_API_KEY"

enum {
    LISTEN,
    KEY_FILE,
    NO_AUTH,
    ALLOW_NO_CGROUP,
    COMPAT,
    QUEUE,
    SESSIONS,
    CONNECTIONS,
    BODY,
    CLIENT,
    DRAIN
};

const struct flag serve_flags[] = {
    [LISTEN] = { "listen", 0, "HOST:PORT", "where to listen [127.0.0.1:8080]" },
    [KEY_FILE] = { "key-file", 0, "PATH", "one KEY or NAME KEY a line, each a tenant [$" KEY_VARIABLE "]" },
    [NO_AUTH] = { "no-auth", 0, NULL, "need no key" },
    [ALLOW_NO_CGROUP] = { "allow-no-cgroup", 0, NULL, "start although no cgroup enforces the limits" },
    [COMPAT] = { "compat", 0, "NAME", "add the routes of sandboxfusion or dify" },
    [QUEUE] = { "queue", 0, "N", "requests that may wait, divided among the keys [1024]" },
    [SESSIONS] = { "max-sessions", 0, "N", "live sessions for each key [32]" },
    [CONNECTIONS] = { "max-connections", 0, "N", "open connections [2048]" },
    [BODY] = { "max-body", 0, "SIZE", "one request's body [64m]" },
    [CLIENT] = { "client-timeout", 0, "TIME", "for a client to send a request, or read an answer [30s]" },
    [DRAIN] = { "drain-timeout", 0, "TIME", "for work in hand after SIGTERM [60s]" },
    { NULL },
};

static const struct config defaults = {
    .listen = "127.0.0.1:8080",
    .queue = 1024,
    .max_sessions = 32,
    .max_connections = 2048,
    .max_body_bytes = (uint64_t)64 << 20,
    .client_timeout_us = 30 * US_PER_S,
    .drain_timeout_us = 60 * US_PER_S,
};

struct choices {
    struct config config;
    const char *key_file;
    bool no_auth, allow_no_cgroup;
};

static int set_quantity(uint64_t *target, enum option_type type, const char *flag, const char *text,
                        const char *most, struct error *err)
{
    uint64_t ceiling = 0;
    quantity_parse(type, most, &ceiling);
    if (!quantity_parse(type, text, target))
        return error_set(err, ERROR_OPTION, "--%s: cannot read \"%.80s\"; give %s", flag, text,
                         quantity_example(type));
    if (*target == 0 || *target > ceiling)
        return error_set(err, ERROR_OPTION, "--%s: give more than 0, and at most %s", flag, most);
    return 0;
}

static int add_compat(struct config *config, const char *name, struct error *err)
{
    if (text_equal(name, "sandboxfusion"))
        config->compat |= COMPAT_SANDBOXFUSION;
    else if (text_equal(name, "dify"))
        config->compat |= COMPAT_DIFY;
    else
        return error_set(err, ERROR_OPTION, "--compat: cannot use \"%.80s\"; give sandboxfusion or dify",
                         name);
    return 0;
}

static int take_number(struct config *config, int flag, const char *text, struct error *err)
{
    const struct {
        uint64_t *target;
        enum option_type type;
        const char *most;
    } numbers[] = {
        [QUEUE] = { &config->queue, OPTION_COUNT, "1000000" },
        [SESSIONS] = { &config->max_sessions, OPTION_COUNT, "10000" },
        [CONNECTIONS] = { &config->max_connections, OPTION_COUNT, "1000000" },
        /* A body may grow as it becomes a frame, and a frame has a cap of its own. */
        [BODY] = { &config->max_body_bytes, OPTION_SIZE, "512m" },
        [CLIENT] = { &config->client_timeout_us, OPTION_DURATION, "1d" },
        [DRAIN] = { &config->drain_timeout_us, OPTION_DURATION, "30d" },
    };
    assert(numbers[flag].target);
    return set_quantity(numbers[flag].target, numbers[flag].type, serve_flags[flag].name, text,
                        numbers[flag].most, err);
}

static int take_flag(struct choices *choices, int flag, const char *value, struct error *err)
{
    if (flag == LISTEN)
        choices->config.listen = value;
    else if (flag == KEY_FILE)
        choices->key_file = value;
    else if (flag == NO_AUTH)
        choices->no_auth = true;
    else if (flag == ALLOW_NO_CGROUP)
        choices->allow_no_cgroup = true;
    else if (flag == COMPAT)
        return add_compat(&choices->config, value, err);
    else
        return take_number(&choices->config, flag, value, err);
    return 0;
}

static int load_keys(struct choices *choices, struct error *err)
{
    const char *key = getenv(KEY_VARIABLE);
    bool has_variable = key && key[0] != '\0';
    if (choices->no_auth && (choices->key_file || has_variable))
        return error_set(err, ERROR_OPTION, "--no-auth would ignore the keys; drop it, or drop %s",
                         choices->key_file ? "--key-file" : KEY_VARIABLE);
    if (choices->no_auth)
        return 0;
    if (choices->key_file)
        return keys_load(&choices->config.keys, choices->key_file, err);
    if (!has_variable)
        return error_set(err, ERROR_OPTION,
                         "the server needs a key: set " KEY_VARIABLE " (try `openssl rand -hex 24`), give "
                         "--key-file, or let anyone who can reach it run code with --no-auth");
    if (keys_add(&choices->config.keys, "default", key, err) < 0)
        return error_append(err, " (" KEY_VARIABLE ")");
    return 0;
}

/* A tier that starts a kernel has the host's cgroup around that, and not around each run. */
static int require_cgroup(struct options *options, struct error *err)
{
    bool has_kernel = text_equal(options->isolation, "gvisor") || text_equal(options->isolation, "microvm");
    return options_set(options, "require", has_kernel ? "kernel_cgroup" : "cgroup", err);
}

static int serve(struct choices *choices, struct error *err)
{
    if (load_keys(choices, err) < 0)
        return -1;
    unsetenv(KEY_VARIABLE); /* supervisors inherit the environment */
    if (!choices->allow_no_cgroup && require_cgroup(&choices->config.options, err) < 0)
        return -1;
    if (server_run(&choices->config, err) == 0)
        return 0;
    if (!choices->allow_no_cgroup && strstr(err->text, "cgroup"))
        error_append(err, "\nTo serve with looser limits instead, add --allow-no-cgroup");
    return -1;
}

static int print_help(void)
{
    printf(
        "usage: hutch serve [OPTIONS]\n\nRun programs over HTTP. The limits are defaults, and ceilings for "
        "requests.\n\n  " KEY_VARIABLE "=$(openssl rand -hex 24) hutch serve --timeout 10s\n\nOptions:\n");
    flags_print_help(serve_flags, true);
    return 0;
}

static int read_and_serve(struct choices *choices, char **arguments)
{
    struct flag_reader reader = { .arguments = arguments,
                                  .own = serve_flags,
                                  .options = &choices->config.options };
    struct error err;
    int flag;
    while ((flag = flags_next(&reader, &err)) >= 0)
        if (take_flag(choices, flag, reader.value, &err) < 0)
            return flags_report(&err);
    if (flag == FLAGS_HELP)
        return print_help();
    if (flag == FLAGS_END && *reader.arguments)
        flag = error_set(&err, ERROR_OPTION, "serve takes no argument such as \"%.80s\"", *reader.arguments);
    return flag == FLAGS_END && serve(choices, &err) == 0 ? 0 : flags_report(&err);
}

int serve_main(int argc, char **argv)
{
    struct choices choices = { .config = defaults };
    (void)argc;
    options_init(&choices.config.options);
    int code = read_and_serve(&choices, argv + 1);
    options_free(&choices.config.options);
    keys_free(&choices.config.keys);
    return code;
}
