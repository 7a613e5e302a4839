/* hutch serve */
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/process.h"
#include "cli/commands.h"
#include "server/e2b/e2b.h"
#include "server/server.h"
#include "untrusted/option_text.h"

#include <assert.h>

enum {
    LISTEN,
    KEY_FILE,
    NO_AUTH,
    ALLOW_NO_CGROUP,
    COMPAT,
    TEMPLATE,
    E2B_DOMAIN,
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
    [COMPAT] = { "compat", 0, "NAME", "add the routes of e2b, sandboxfusion or dify" },
    [TEMPLATE] = { "template", 0, "IMAGE", "with --compat e2b, an image that clients may name" },
    [E2B_DOMAIN] = { "e2b-domain", 0, "NAME", "a domain whose subdomains lead here, for older E2B clients" },
    [QUEUE] = { "queue", 0, "N", "requests that may wait, divided among the keys [1024]" },
    [SESSIONS] = { "max-sessions", 0, "N", "live sessions for each key [32]" },
    [CONNECTIONS] = { "max-connections", 0, "N", "open connections [2048]" },
    [BODY] = { "max-body", 0, "SIZE", "one request's body [64m]" },
    [CLIENT] = { "client-timeout", 0, "TIME", "for a client to send a request, or read an answer [30s]" },
    [DRAIN] = { "drain-timeout", 0, "TIME", "for requests in progress after SIGTERM [60s]" },
    { NULL },
};

static const struct config defaults = {
    .supervisor_count = 1,
    .listen = "127.0.0.1:8080",
    .queue = 1024,
    .max_sessions = 32,
    .max_connections = 2048,
    .max_body_bytes = (uint64_t)64 << 20,
    .client_timeout_us = 30 * US_PER_S,
    .drain_timeout_us = 60 * US_PER_S,
};

struct settings {
    struct config config;
    const char *key_file;
    bool no_auth, allow_no_cgroup;
};

static int set_quantity(uint64_t *target, enum option_type type, const char *flag, const char *text,
                        const char *maximum, struct error *err)
{
    uint64_t ceiling = 0;
    quantity_parse(type, maximum, &ceiling);
    if (!quantity_parse(type, text, target))
        return error_set(err, ERROR_OPTION, "--%s: cannot read \"%.80s\"; give %s", flag, text,
                         quantity_example(type));
    if (*target == 0 || *target > ceiling)
        return error_set(err, ERROR_OPTION, "--%s: give more than 0, and at most %s", flag, maximum);
    return 0;
}

static int add_compat(struct config *config, const char *name, struct error *err)
{
    if (text_equal(name, "sandboxfusion"))
        config->compat |= COMPAT_SANDBOXFUSION;
    else if (text_equal(name, "dify"))
        config->compat |= COMPAT_DIFY;
    else if (text_equal(name, "e2b"))
        config->compat |= COMPAT_E2B;
    else
        return error_set(err, ERROR_OPTION, "--compat: cannot use \"%.80s\"; give e2b, sandboxfusion or dify",
                         name);
    return 0;
}

static int take_number(struct config *config, int flag, const char *text, struct error *err)
{
    const struct {
        uint64_t *target;
        enum option_type type;
        const char *maximum;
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
                        numbers[flag].maximum, err);
}

static int take_flag(struct settings *settings, int flag, const char *value, struct error *err)
{
    if (flag == LISTEN)
        settings->config.listen = value;
    else if (flag == KEY_FILE)
        settings->key_file = value;
    else if (flag == NO_AUTH)
        settings->no_auth = true;
    else if (flag == ALLOW_NO_CGROUP)
        settings->allow_no_cgroup = true;
    else if (flag == COMPAT)
        return add_compat(&settings->config, value, err);
    else if (flag == E2B_DOMAIN)
        settings->config.e2b_domain = value;
    else if (flag == TEMPLATE)
        strings_add(&settings->config.templates, value);
    else
        return take_number(&settings->config, flag, value, err);
    return 0;
}

static int load_keys(struct settings *settings, struct error *err)
{
    const char *key = getenv(KEY_VARIABLE);
    bool has_variable = key && key[0] != '\0';
    if (settings->no_auth && (settings->key_file || has_variable))
        return error_set(err, ERROR_OPTION, "--no-auth would ignore the keys; drop it, or drop %s",
                         settings->key_file ? "--key-file" : KEY_VARIABLE);
    if (settings->no_auth)
        return 0;
    if (settings->key_file)
        return keys_load(&settings->config.keys, settings->key_file, err);
    if (!has_variable)
        return error_set(err, ERROR_OPTION,
                         "the server needs a key: set " KEY_VARIABLE " (try `openssl rand -hex 24`), give "
                         "--key-file, or let anyone who can reach it run code with --no-auth");
    if (keys_add(&settings->config.keys, "default", key, err) < 0)
        return error_append(err, " (" KEY_VARIABLE ")");
    return 0;
}

/* Under gVisor and a microVM, the host's cgroup holds the guest kernel rather than each run. */
static int require_cgroup(struct options *options, struct error *err)
{
    bool has_kernel = text_equal(options->isolation, "gvisor") || text_equal(options->isolation, "microvm");
    return options_set(options, "require", has_kernel ? "kernel_cgroup" : "cgroup", err);
}

/* The first set is the operator's own, and is only borrowed. */
static int make_option_sets(struct config *config, struct options *sets, struct error *err)
{
    const struct strings *templates = &config->templates;
    sets[0] = config->options;
    if (!(config->compat & COMPAT_E2B))
        return templates->count == 0 && !config->e2b_domain
                   ? 0
                   : error_set(err, ERROR_OPTION, "--template and --e2b-domain need --compat e2b");
    if (templates->count > E2B_TEMPLATES_MAX)
        return error_set(err, ERROR_OPTION, "--template: give at most %d", E2B_TEMPLATES_MAX);
    config->extension = &e2b_extension;
    for (size_t i = 0; i <= templates->count; i++)
        if (e2b_make_options(&config->options, i > 0 ? templates->items[i - 1] : NULL,
                             &sets[config->supervisor_count++], err) < 0)
            return -1;
    return templates->failed ? error_no_memory(err) : 0;
}

static int open_launcher(struct config *config, struct launcher_link *launcher, struct error *err)
{
    struct options sets[2 + E2B_TEMPLATES_MAX];
    int outcome = make_option_sets(config, sets, err) < 0
                      ? -1
                      : launcher_link_open(launcher, sets, config->supervisor_count, err);
    for (size_t i = 1; i < config->supervisor_count; i++)
        options_free(&sets[i]);
    return outcome;
}

static int serve(struct settings *settings, struct error *err)
{
    struct options *options = &settings->config.options;
    struct launcher_link launcher;
    if (options->install)
        return error_set(err, ERROR_OPTION,
                         "--install: the server is confined, and cannot fetch packages; add them to an image "
                         "with `hutch image build`, and give --image");
    if (options->concurrency == 0)
        options->concurrency = process_cores();
    if (options->checkpoint_memory_bytes == 0)
        options->checkpoint_memory_bytes = 2 * options->limits.memory_bytes * settings->config.max_sessions;
    if (!settings->allow_no_cgroup && require_cgroup(options, err) < 0)
        return -1;
    /* The launcher is forked first, so that the keys are never in its memory. */
    if (open_launcher(&settings->config, &launcher, err) < 0)
        return -1;
    int outcome = load_keys(settings, err) < 0 ? -1 : server_run(&settings->config, &launcher, err);
    launcher_link_close(&launcher);
    if (outcome < 0 && !settings->allow_no_cgroup && strstr(err->text, "cgroup"))
        error_append(err, "\nTo serve with looser limits instead, add --allow-no-cgroup");
    return outcome;
}

static int print_help(void)
{
    printf(
        "usage: hutch serve [OPTIONS]\n\nRun programs over HTTP. The limits are defaults, and ceilings for "
        "requests.\n\n  " KEY_VARIABLE "=$(openssl rand -hex 24) hutch serve --timeout 10s\n\nOptions:\n");
    flags_print_help(serve_flags, true);
    return 0;
}

static int read_and_serve(struct settings *settings, char **arguments)
{
    struct flag_reader reader = { .arguments = arguments,
                                  .own = serve_flags,
                                  .options = &settings->config.options };
    struct error err;
    int flag;
    while ((flag = flags_next(&reader, &err)) >= 0)
        if (take_flag(settings, flag, reader.value, &err) < 0)
            return flags_report(&err);
    if (flag == FLAGS_HELP)
        return print_help();
    if (flag == FLAGS_END && *reader.arguments)
        flag = error_set(&err, ERROR_OPTION, "serve takes no argument such as \"%.80s\"", *reader.arguments);
    return flag == FLAGS_END && serve(settings, &err) == 0 ? 0 : flags_report(&err);
}

int serve_main(int argc, char **argv)
{
    struct settings settings = { .config = defaults };
    (void)argc;
    options_init(&settings.config.options);
    int code = read_and_serve(&settings, argv + 1);
    options_free(&settings.config.options);
    strings_free(&settings.config.templates);
    keys_free(&settings.config.keys);
    return code;
}
