#include "server/e2b/checkpoint.h"

#include "base/clock.h"
#include "untrusted/text.h"

#include <stdlib.h>

enum {
    SAVED_PER_SESSION = 8
};

bool e2b_may_save(struct e2b_account *account)
{
    const struct e2b_sandbox *sandbox;
    const struct e2b_snapshot *snapshot;
    size_t count = 0;
    e2b_drop_expired_snapshots(account);
    TAILQ_FOREACH (sandbox, &account->sandboxes, in_account)
        count += sandbox->checkpoint[0] != '\0';
    TAILQ_FOREACH (snapshot, &account->snapshots, in_account)
        count++;
    return count < SAVED_PER_SESSION * account->tenant->server->config->max_sessions;
}

void e2b_save(struct e2b_call *call, char name[TOKEN_BYTES], e2b_step *step)
{
    AUTO_BUFFER struct buffer record = { 0 };
    token_make(name);
    record_add_text(&record, "save", name);
    e2b_submit(
        call,
        (struct task_spec){
            .type = MSG_SNIPPET, .message = &record, .traits = OPERATION_ON_CHECKPOINT, .checkpoint = name },
        step);
}

void e2b_forget(struct e2b_account *account, size_t supervisor, char name[TOKEN_BYTES])
{
    if (name[0] != '\0')
        tenant_forget_checkpoint(account->tenant, supervisor, name);
    name[0] = '\0';
}

static bool has_expired(const struct e2b_account *account, const struct e2b_snapshot *snapshot)
{
    return snapshot->used_ms + account->tenant->server->config->options.limits.lifetime_us / US_PER_MS <=
           e2b_now_ms();
}

void e2b_drop_expired_snapshots(struct e2b_account *account)
{
    for (struct e2b_snapshot *each = TAILQ_FIRST(&account->snapshots), *next; each; each = next) {
        next = TAILQ_NEXT(each, in_account);
        if (has_expired(account, each))
            e2b_free_snapshot(account, each);
    }
}

struct e2b_snapshot *e2b_find_snapshot(const struct e2b_account *account, const char *name)
{
    struct e2b_snapshot *each;
    TAILQ_FOREACH (each, &account->snapshots, in_account)
        if (name[0] && (text_equal(each->id, name) || text_equal(each->name, name)) &&
            !has_expired(account, each))
            break;
    return each;
}

void e2b_describe_snapshot(const struct e2b_snapshot *snapshot, struct buffer *json)
{
    buffer_printf(json, "{\"snapshotID\":\"%s\",\"names\":[", snapshot->id);
    if (snapshot->name[0])
        text_add_json(json, snapshot->name, strlen(snapshot->name));
    buffer_add_text(json, "]}");
}

void e2b_free_snapshot(struct e2b_account *account, struct e2b_snapshot *snapshot)
{
    TAILQ_REMOVE(&account->snapshots, snapshot, in_account);
    e2b_forget(account, snapshot->recipe.supervisor, snapshot->checkpoint);
    e2b_free_recipe(&snapshot->recipe);
    free(snapshot);
}
