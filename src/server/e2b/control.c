/* Creating, describing, connecting to and killing a sandbox, and its time-out. */
#include "base/cleanup.h"
#include "server/e2b/accept.h"
#include "server/e2b/checkpoint.h"
#include "server/e2b/handlers.h"
#include "server/e2b/templates.h"
#include "server/reply.h"

#include <inttypes.h>
#include <sys/param.h>

enum {
    METADATA_MAX_BYTES = 32 * 1024,
    MILLI = 1000,
};

struct creation {
    struct e2b_recipe recipe;
    struct buffer record; /* opens the session */
    uint64_t timeout_s;
};

static void creation_free(struct creation *creation)
{
    e2b_free_recipe(&creation->recipe);
    buffer_free(&creation->record);
}

/* True if it is neither unset, nor an empty array or object. */
static bool asks_for(struct span value)
{
    struct span item;
    return span_is(value, '[') || span_is(value, '{') ? span_next(&value, &item) : !span_is_unset(value);
}

/* A caller who restricts the network relies on that, so what cannot be honoured is refused. */
static int check_network(const struct options *options, struct span body, struct error *err)
{
    AUTO_BUFFER struct buffer name = { 0 };
    struct span rules = span_member(body, "network");
    bool has_network = options->allow_hosts.count > 0;
    if (has_network && span_is(span_member(body, "allow_internet_access"), 'f'))
        return error_set(
            err, ERROR_OPTION,
            "allow_internet_access: this server lets every sandbox reach its --allow-host hosts, and "
            "cannot make an exception");
    if (!span_is_unset(rules) && field_check_container("network", rules, '{', err) < 0)
        return -1;
    for (struct span key, value; span_next(&rules, &key) && span_next(&rules, &value);) {
        const char *rule = span_text(key, &name) ? name.data : "";
        if (asks_for(value) && !text_equal(rule, "allowPublicTraffic") &&
            (has_network || !text_equal(rule, "denyOut")))
            return error_set(err, ERROR_OPTION,
                             "network: hutch has no %.40s for one sandbox; the server's --allow-host decides",
                             rule);
    }
    return 0;
}

static int check_supported(const struct options *options, struct span body, struct error *err)
{
    static const char *const unsupported[] = { "mcp", "iam", "volumeMounts", "pausedRetentionSeconds" };
    for (size_t i = 0; i < COUNT_OF(unsupported); i++)
        if (asks_for(span_member(body, unsupported[i])))
            return error_set(err, ERROR_OPTION, "%s: hutch does not support this", unsupported[i]);
    return check_network(options, body, err);
}

static int start_from_image(struct creation *creation, const struct config *config, const char *name,
                            struct error *err)
{
    struct e2b_recipe *recipe = &creation->recipe;
    const char *home = e2b_home(&config->options);
    struct e2b_context first = { .is_first = true, .cwd = { (char *)home, strlen(home) } };
    token_make(first.id);
    recipe->cpus = (config->options.limits.cpus_milli + MILLI - 1) / MILLI;
    recipe->memory_mib = config->options.limits.memory_bytes >> 20;
    if (e2b_find_template(config, name, &recipe->supervisor, err) < 0)
        return -1;
    return e2b_add_context(recipe, &first) ? 0 : error_no_memory(err);
}

static int read_template(struct creation *creation, struct e2b_account *account, struct span body,
                         struct error *err)
{
    AUTO_BUFFER struct buffer name = { 0 };
    if (field_read_name("templateID", span_member(body, "templateID"), &name, err) < 0)
        return -1;
    struct e2b_snapshot *snapshot = e2b_find_snapshot(account, name.data);
    if (!snapshot && start_from_image(creation, account->tenant->server->config, name.data, err) < 0)
        return -1;
    if (snapshot) {
        snapshot->used_ms = e2b_now_ms();
        record_add_text(&creation->record, "checkpoint", snapshot->checkpoint);
        if (!e2b_copy_recipe(&creation->recipe, &snapshot->recipe))
            return error_no_memory(err);
    }
    text_format(creation->recipe.template, sizeof creation->recipe.template, "%.*s", E2B_NAME_BYTES - 1,
                name.data);
    return 0;
}

static int read_metadata(struct buffer *kept, struct span metadata, struct error *err)
{
    buffer_free(kept);
    if (span_is_unset(metadata))
        return 0;
    if (metadata.size > METADATA_MAX_BYTES)
        return error_set(err, ERROR_OPTION, "metadata: it is over 32 KiB");
    e2b_add_span(kept, "", metadata);
    return e2b_check_strings("metadata", metadata, err);
}

static int read_session(struct creation *creation, const struct server *server, struct span body,
                        struct error *err)
{
    AUTO_BUFFER struct buffer json = { 0 };
    struct span variables = span_member(body, "envVars");
    uint64_t cpus = 0, memory_mib = 0;
    if (e2b_read_whole("cpuCount", span_member(body, "cpuCount"), UINT32_MAX, &cpus, err) < 0 ||
        e2b_read_whole("memoryMB", span_member(body, "memoryMB"), UINT32_MAX, &memory_mib, err) < 0)
        return -1;
    buffer_add_text(&json, "{\"env\":");
    e2b_add_span(&json, "", span_is_unset(variables) ? (struct span){ "{}", 2 } : variables);
    if (cpus > 0)
        buffer_printf(&json, ",\"cpus\":%" PRIu64, creation->recipe.cpus = cpus);
    if (memory_mib > 0)
        buffer_printf(&json, ",\"memory\":\"%" PRIu64 "m\"", creation->recipe.memory_mib = memory_mib);
    buffer_add_text(&json, "}");
    return e2b_translate(server, BODY_SESSION, NULL, &json, &creation->record, err);
}

static int read_timeout(struct span body, const char *name, uint64_t *timeout_s, struct error *err)
{
    *timeout_s = E2B_DEFAULT_TIMEOUT_S;
    return e2b_read_whole(name, span_member(body, name), E2B_TIMEOUT_MAX_S, timeout_s, err);
}

static int read_creation(struct creation *creation, struct e2b_account *account, struct span body,
                         struct error *err)
{
    const struct server *server = account->tenant->server;
    if (check_supported(&server->config->options, body, err) < 0 ||
        read_template(creation, account, body, err) < 0 ||
        read_metadata(&creation->recipe.metadata, span_member(body, "metadata"), err) < 0 ||
        read_timeout(body, "timeout", &creation->timeout_s, err) < 0)
        return -1;
    creation->recipe.pauses_at_timeout = span_is(span_member(body, "autoPause"), 't');
    creation->recipe.resumes_by_itself =
        span_is(span_plain_member(span_member(body, "autoResume"), "enabled"), 't');
    return read_session(creation, server, body, err);
}

static void reply_sandbox(struct connection *client, int status, const struct e2b_sandbox *sandbox)
{
    AUTO_BUFFER struct buffer json = { 0 };
    e2b_describe(sandbox, true, &json);
    reply_json(client, status, &json);
}

static void answer_created(struct e2b_call *call, const struct task *task)
{
    (void)task;
    e2b_set_running(call->sandbox);
    reply_sandbox(call->client, 201, call->sandbox);
    e2b_end(call);
}

/* True if an earlier request with this Idempotency-Key has made the sandbox, and it has answered. */
static bool answer_again(struct connection *client, const char *key)
{
    const struct e2b_sandbox *each;
    TAILQ_FOREACH (each, &e2b_account_of(client->tenant)->sandboxes, in_account)
        if (key[0] && text_equal(each->idempotency_key, key) && !e2b_has_died(each))
            break;
    if (each && each->phase == E2B_STARTING)
        reply_problem(client, PROBLEM_OVERLOADED,
                      "the sandbox with this Idempotency-Key is starting; try again shortly");
    else if (each)
        reply_sandbox(client, 201, each);
    return each != NULL;
}

void e2b_create(const struct call *request)
{
    __attribute__((cleanup(creation_free))) struct creation creation = { 0 };
    struct connection *client = request->client;
    struct e2b_account *account = e2b_account_of(client->tenant);
    const char *key = server_request_header(&client->request, "Idempotency-Key") ?: "";
    struct span body;
    struct error err;
    if (strlen(key) >= E2B_NAME_BYTES) {
        reply_problem(client, PROBLEM_OPTION, "Idempotency-Key: it is over 128 bytes");
        return;
    }
    if (!e2b_read_body(request, &body) || answer_again(client, key))
        return;
    if (read_creation(&creation, account, body, &err) < 0) {
        reply_error(client, &err);
        return;
    }
    struct e2b_sandbox *sandbox = e2b_sandbox_new(account, &creation.recipe, creation.timeout_s);
    struct e2b_call *call = sandbox ? e2b_call_new(sandbox, client, &e2b_plain_kind) : NULL;
    if (!sandbox)
        reply_problem(client, PROBLEM_SANDBOX, "out of memory");
    if (!call)
        return;
    text_format(sandbox->idempotency_key, sizeof sandbox->idempotency_key, "%s", key);
    call->record = creation.record;
    creation.record = (struct buffer){ 0 };
    e2b_open(call, answer_created);
}

void e2b_get(const struct call *request)
{
    const struct e2b_sandbox *sandbox = e2b_named_sandbox(request);
    if (sandbox)
        reply_sandbox(request->client, 200, sandbox);
}

void e2b_kill(const struct call *request)
{
    struct e2b_sandbox *sandbox = e2b_named_sandbox(request);
    if (!sandbox)
        return;
    e2b_end_sandbox(sandbox);
    reply_empty(request->client);
}

/* If this returns NULL, it has answered. */
static struct e2b_sandbox *read_with_timeout(const struct call *request, const char *name, struct span *body,
                                             uint64_t *timeout_s)
{
    struct e2b_sandbox *sandbox = e2b_named_sandbox(request);
    struct error err;
    if (!sandbox || !e2b_read_body(request, body))
        return NULL;
    if (read_timeout(*body, name, timeout_s, &err) == 0)
        return sandbox;
    reply_error(request->client, &err);
    return NULL;
}

static void extend(struct e2b_sandbox *sandbox, uint64_t timeout_s)
{
    if (e2b_now_ms() + timeout_s * MILLI > sandbox->end_ms)
        e2b_set_deadline(sandbox, timeout_s);
}

struct connecting {
    struct e2b_call call;
    uint64_t timeout_s;
};

static void answer_connected(struct e2b_call *call, const struct task *task)
{
    (void)task;
    extend(call->sandbox, ((struct connecting *)call)->timeout_s);
    reply_sandbox(call->client, 200, call->sandbox);
    e2b_end(call);
}

void e2b_connect(const struct call *request)
{
    static const struct e2b_kind kind = { .size = sizeof(struct connecting) };
    struct span body;
    uint64_t timeout_s;
    struct e2b_sandbox *sandbox = read_with_timeout(request, "timeout", &body, &timeout_s);
    struct e2b_call *call = sandbox ? e2b_call_new(sandbox, request->client, &kind) : NULL;
    if (!call)
        return;
    if (span_is(span_member(body, "memory"), 'f') || asks_for(span_member(body, "memoryMB")) ||
        asks_for(span_member(body, "cpuCount"))) {
        e2b_fail(call, PROBLEM_OPTION,
                 "hutch resumes a sandbox as it was, and can neither reboot nor resize it");
        return;
    }
    if (sandbox->phase != E2B_RUNNING)
        sandbox->timeout_s = timeout_s;
    ((struct connecting *)call)->timeout_s = timeout_s;
    call->resumes = true;
    e2b_begin(call, answer_connected);
}

static void change_deadline(const struct call *request, const char *name,
                            void (*change)(struct e2b_sandbox *, uint64_t))
{
    struct span body;
    uint64_t timeout_s;
    struct e2b_sandbox *sandbox = read_with_timeout(request, name, &body, &timeout_s);
    if (!sandbox)
        return;
    if (sandbox->phase != E2B_RUNNING) {
        reply_problem(request->client, PROBLEM_SESSION_ENDED, "the sandbox is paused, so connect to it");
        return;
    }
    change(sandbox, timeout_s);
    reply_empty(request->client);
}

void e2b_set_timeout(const struct call *request)
{
    change_deadline(request, "timeout", e2b_set_deadline);
}

void e2b_refresh(const struct call *request)
{
    change_deadline(request, "duration", extend);
}
