#include "server/e2b/sandbox.h"

#include "server/e2b/templates.h"

#include <inttypes.h>
#include <time.h>

/* The SDKs switch features on this. Later versions have metadata on files, which hutch does not keep. */
#define ENVD_VERSION "0.5.7"
/* It cannot resolve, so a client that builds a host name from it reaches nobody else's server. */
#define NO_DOMAIN "hutch.invalid"

uint64_t e2b_now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

void e2b_add_time(struct buffer *json, const char *name, uint64_t time_ms)
{
    time_t seconds = (time_t)(time_ms / 1000);
    struct tm parts;
    char text[32] = "";
    if (gmtime_r(&seconds, &parts))
        (void)strftime(text, sizeof text, "%FT%T", &parts);
    buffer_printf(json, "\"%s\":\"%s.%03" PRIu64 "Z\"", name, text, time_ms % 1000);
}

void e2b_add_span(struct buffer *json, const char *before, struct span value)
{
    if (span_is_unset(value))
        return;
    buffer_add_text(json, before);
    buffer_add(json, value.data, value.size);
}

void e2b_make_id(char id[E2B_ID_BYTES])
{
    char token[TOKEN_BYTES];
    token_make(token);
    text_format(id, E2B_ID_BYTES, "%.*s", E2B_ID_BYTES - 1, token);
}

size_t e2b_context_count(const struct e2b_recipe *recipe)
{
    return recipe->contexts.size / sizeof(struct e2b_context);
}

struct e2b_context *e2b_context_at(const struct e2b_recipe *recipe, size_t index)
{
    return (struct e2b_context *)(void *)recipe->contexts.data + index;
}

bool e2b_add_context(struct e2b_recipe *recipe, const struct e2b_context *context)
{
    struct e2b_context copy = *context;
    copy.cwd = (struct buffer){ 0 };
    buffer_add(&copy.cwd, context->cwd.data, context->cwd.size);
    if (!copy.cwd.failed)
        buffer_add(&recipe->contexts, &copy, sizeof copy);
    if (!copy.cwd.failed && !recipe->contexts.failed)
        return true;
    buffer_free(&copy.cwd);
    return false;
}

void e2b_remove_context(struct e2b_recipe *recipe, struct e2b_context *context)
{
    const struct e2b_context *end = e2b_context_at(recipe, e2b_context_count(recipe));
    buffer_free(&context->cwd);
    memmove(context, context + 1, (size_t)(end - context - 1) * sizeof *context);
    recipe->contexts.size -= sizeof *context;
}

bool e2b_copy_recipe(struct e2b_recipe *copy, const struct e2b_recipe *recipe)
{
    *copy = *recipe;
    copy->metadata = copy->contexts = (struct buffer){ 0 };
    buffer_add(&copy->metadata, recipe->metadata.data, recipe->metadata.size);
    for (size_t i = 0; i < e2b_context_count(recipe); i++)
        if (!e2b_add_context(copy, e2b_context_at(recipe, i)))
            return false;
    return !copy->metadata.failed;
}

void e2b_free_recipe(struct e2b_recipe *recipe)
{
    for (size_t i = 0; i < e2b_context_count(recipe); i++)
        buffer_free(&e2b_context_at(recipe, i)->cwd);
    buffer_free(&recipe->metadata);
    buffer_free(&recipe->contexts);
}

struct session *e2b_session(const struct e2b_sandbox *sandbox)
{
    struct session *session = session_find(sandbox->account->tenant, sandbox->session_id);
    return session && !session->has_ended ? session : NULL;
}

bool e2b_has_died(const struct e2b_sandbox *sandbox)
{
    bool needs_session = sandbox->phase == E2B_RUNNING || sandbox->phase == E2B_PAUSING ||
                         (sandbox->phase == E2B_PAUSED && sandbox->checkpoint[0] == '\0');
    return needs_session && !e2b_session(sandbox);
}

struct e2b_sandbox *e2b_find_sandbox(const struct e2b_account *account, const char *id)
{
    struct e2b_sandbox *sandbox;
    TAILQ_FOREACH (sandbox, &account->sandboxes, in_account)
        if (text_equal(sandbox->id, id))
            return sandbox->phase == E2B_STARTING || e2b_has_died(sandbox) ? NULL : sandbox;
    return NULL;
}

const char *e2b_sandbox_home(const struct e2b_sandbox *sandbox)
{
    return e2b_home(&sandbox->account->tenant->server->config->options);
}

const char *e2b_state_name(const struct e2b_sandbox *sandbox)
{
    return sandbox->phase == E2B_PAUSED || sandbox->phase == E2B_RESUMING ? "paused" : "running";
}

void e2b_describe(const struct e2b_sandbox *sandbox, bool with_token, struct buffer *json)
{
    const struct config *config = sandbox->account->tenant->server->config;
    const struct options *options = &config->options;
    const struct e2b_recipe *recipe = &sandbox->recipe;
    buffer_printf(json, "{\"sandboxID\":\"%s\",\"state\":\"%s\",", sandbox->id, e2b_state_name(sandbox));
    if (with_token)
        buffer_printf(json, "\"envdAccessToken\":\"%s\",\"trafficAccessToken\":\"%s\",", sandbox->token,
                      sandbox->token);
    json_add_member(json, "templateID", recipe->template);
    buffer_add_text(json, ",");
    json_add_member(json, "alias", recipe->template);
    buffer_add_text(json, ",");
    json_add_member(json, "domain", config->e2b_domain ?: NO_DOMAIN);
    buffer_add_text(json, ",\"clientID\":\"hutch\",\"envdVersion\":\"" ENVD_VERSION "\",");
    e2b_add_time(json, "startedAt", sandbox->started_ms);
    buffer_add_text(json, ",");
    e2b_add_time(json, "endAt", sandbox->end_ms);
    buffer_printf(json, ",\"cpuCount\":%" PRIu64 ",\"memoryMB\":%" PRIu64 ",\"diskSizeMB\":%" PRIu64,
                  recipe->cpus, recipe->memory_mib, options->limits.disk_bytes >> 20);
    buffer_printf(json, ",\"allowInternetAccess\":%s,\"lifecycle\":{\"autoResume\":%s,\"onTimeout\":\"%s\"}",
                  options->allow_hosts.count > 0 ? "true" : "false",
                  recipe->resumes_by_itself ? "true" : "false", recipe->pauses_at_timeout ? "pause" : "kill");
    buffer_printf(json, ",\"pausedRetentionSeconds\":null,\"expiresAt\":null,\"metadata\":%s}",
                  recipe->metadata.size > 0 ? recipe->metadata.data : "{}");
}
