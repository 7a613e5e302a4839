/* Pauses, snapshots and forks. */
#include "base/cleanup.h"
#include "server/e2b/accept.h"
#include "server/e2b/checkpoint.h"
#include "server/e2b/errors.h"
#include "server/e2b/handlers.h"
#include "server/e2b/results.h"
#include "server/reply.h"

enum {
    FORKS_MAX = 100
};

/* If this returns NULL, it has answered. */
static struct e2b_sandbox *read_request(const struct call *request, struct span *body)
{
    struct e2b_sandbox *sandbox = e2b_named_sandbox(request);
    if (!sandbox || !e2b_read_body(request, body))
        return NULL;
    if (!span_is(span_member(*body, "memory"), 'f'))
        return sandbox;
    reply_problem(request->client, PROBLEM_OPTION,
                  "hutch always keeps the memory too, and has no mode for files alone");
    return NULL;
}

void e2b_pause(const struct call *request)
{
    struct span body;
    struct e2b_sandbox *sandbox = read_request(request, &body);
    if (sandbox)
        e2b_pause_sandbox(sandbox, request->client);
}

struct saving {
    struct e2b_call call;
    char checkpoint[TOKEN_BYTES]; /* it is freed with the call, unless a snapshot has taken it */
    uint64_t count, timeout_s;    /* of forks */
    size_t pending;
    struct fork *forks[FORKS_MAX]; /* NULL for those that have reported */
};

struct fork {
    struct e2b_call call;
    struct saving *origin; /* NULL once that has ended */
    size_t index;
};

static void release_saving(struct e2b_call *call)
{
    struct saving *saving = (struct saving *)call;
    e2b_forget(call->sandbox->account, call->sandbox->recipe.supervisor, saving->checkpoint);
    for (size_t i = 0; i < saving->count; i++)
        if (saving->forks[i])
            saving->forks[i]->origin = NULL;
}

static const struct e2b_kind saving_kind = { .size = sizeof(struct saving),
                                             .abandoned = e2b_go_on_if_begun,
                                             .release = release_saving };

static void keep_snapshot(struct e2b_call *call, const struct task *task)
{
    struct e2b_account *account = call->sandbox->account;
    if (!e2b_went_well(call, task))
        return;
    struct e2b_snapshot *older = e2b_find_snapshot(account, buffer_text(&call->path));
    struct e2b_snapshot *snapshot = calloc(1, sizeof *snapshot);
    if (snapshot)
        TAILQ_INSERT_HEAD(&account->snapshots, snapshot, in_account);
    if (!snapshot || !e2b_copy_recipe(&snapshot->recipe, &call->sandbox->recipe)) {
        if (snapshot)
            e2b_free_snapshot(account, snapshot);
        e2b_fail(call, PROBLEM_SANDBOX, "out of memory");
        return;
    }
    if (older)
        older->name[0] = '\0';
    snapshot->serial = ++account->last_serial;
    snapshot->used_ms = e2b_now_ms();
    e2b_make_id(snapshot->id);
    text_format(snapshot->name, sizeof snapshot->name, "%s", buffer_text(&call->path));
    memcpy(snapshot->sandbox_id, call->sandbox->id, sizeof snapshot->sandbox_id);
    memcpy(snapshot->checkpoint, ((struct saving *)call)->checkpoint, sizeof snapshot->checkpoint);
    ((struct saving *)call)->checkpoint[0] = '\0';
    e2b_describe_snapshot(snapshot, &call->answer);
    e2b_reply_built(call, 201);
}

static void save_snapshot(struct e2b_call *call, const struct task *task)
{
    (void)task;
    if (e2b_may_save(call->sandbox->account))
        e2b_save(call, ((struct saving *)call)->checkpoint, keep_snapshot);
    else
        e2b_fail(call, PROBLEM_OPTION,
                 "this key has all the snapshots and paused sandboxes that it may (8 times the server's "
                 "--max-sessions); delete one");
}

void e2b_create_snapshot(const struct call *request)
{
    struct span body;
    struct error err;
    struct e2b_sandbox *sandbox = read_request(request, &body);
    struct e2b_call *call = sandbox ? e2b_call_new(sandbox, request->client, &saving_kind) : NULL;
    if (!call)
        return;
    struct span name = span_member(body, "name");
    call->never_resumes = true;
    if (!span_is_unset(name) && field_read_name("name", name, &call->path, &err) < 0)
        e2b_fail_with(call, &err);
    else if (call->path.size >= E2B_NAME_BYTES)
        e2b_fail(call, PROBLEM_OPTION, "name: it is over 128 bytes");
    else
        e2b_take_turn(call, save_snapshot);
}

void e2b_delete_snapshot(const struct call *request)
{
    struct e2b_account *account = e2b_account_of(request->client->tenant);
    struct e2b_snapshot *snapshot = e2b_find_snapshot(account, request->id);
    if (!snapshot) {
        reply_problem(request->client, PROBLEM_NOT_FOUND, "there is no such snapshot");
        return;
    }
    e2b_free_snapshot(account, snapshot);
    reply_empty(request->client);
}

static void answer_forked(struct e2b_call *call, const struct task *task)
{
    (void)task;
    buffer_add_text(&call->answer, "]");
    e2b_reply_built(call, 201);
}

/* Adds the start of one fork's entry, for the caller to fill in and close. */
static struct buffer *add_entry(struct saving *origin, const char *member)
{
    struct buffer *json = &origin->call.answer;
    buffer_printf(json, "%s{\"%s\":", json->size > 0 ? "," : "[", member);
    if (--origin->pending == 0)
        e2b_set_timer(&origin->call, 0, answer_forked);
    return json;
}

static void add_failure(struct saving *origin, enum problem problem, const char *text)
{
    struct buffer *json = add_entry(origin, "error");
    e2b_write_control_problem(problem, text, json);
    buffer_add_text(json, "}");
}

static void on_forked(struct e2b_call *call, const struct task *task)
{
    struct saving *origin = ((struct fork *)call)->origin;
    (void)task;
    if (origin) { /* else nobody would learn its id, so it is left to end */
        struct buffer *json = add_entry(origin, "sandbox");
        e2b_set_running(call->sandbox);
        e2b_describe(call->sandbox, true, json);
        buffer_add_text(json, "}");
    }
    e2b_end(call);
}

static bool report_to_origin(struct e2b_call *call, enum problem problem, const char *text)
{
    if (((struct fork *)call)->origin)
        add_failure(((struct fork *)call)->origin, problem, text);
    return true;
}

static void release_fork(struct e2b_call *call)
{
    const struct fork *fork = (struct fork *)call;
    if (fork->origin)
        fork->origin->forks[fork->index] = NULL;
}

static void start_fork(struct saving *origin, size_t index)
{
    static const struct e2b_kind kind = { .size = sizeof(struct fork),
                                          .report = report_to_origin,
                                          .release = release_fork };
    const struct e2b_sandbox *from = origin->call.sandbox;
    struct e2b_sandbox *sandbox = e2b_sandbox_new(from->account, &from->recipe, origin->timeout_s);
    struct fork *fork = sandbox ? (struct fork *)e2b_call_new(sandbox, NULL, &kind) : NULL;
    if (!fork) {
        add_failure(origin, PROBLEM_SANDBOX, "out of memory");
        return;
    }
    fork->origin = origin;
    fork->index = index;
    origin->forks[index] = fork;
    record_add_text(&fork->call.record, "checkpoint", origin->checkpoint);
    e2b_open(&fork->call, on_forked);
}

static void start_forks(struct e2b_call *call, const struct task *task)
{
    struct saving *saving = (struct saving *)call;
    if (!e2b_went_well(call, task))
        return;
    saving->pending = saving->count;
    for (size_t i = 0; i < saving->count; i++)
        start_fork(saving, i);
}

static void save_for_forks(struct e2b_call *call, const struct task *task)
{
    (void)task;
    e2b_save(call, ((struct saving *)call)->checkpoint, start_forks);
}

void e2b_fork(const struct call *request)
{
    struct span body;
    struct error err;
    struct e2b_sandbox *sandbox = read_request(request, &body);
    struct e2b_call *call = sandbox ? e2b_call_new(sandbox, request->client, &saving_kind) : NULL;
    struct saving *saving = (struct saving *)call;
    if (!call)
        return;
    saving->timeout_s = E2B_DEFAULT_TIMEOUT_S;
    call->never_resumes = true;
    if (e2b_read_whole("count", span_member(body, "count"), FORKS_MAX, &saving->count, &err) < 0 ||
        e2b_read_whole("timeout", span_member(body, "timeout"), E2B_TIMEOUT_MAX_S, &saving->timeout_s, &err) <
            0) {
        e2b_fail_with(call, &err);
        return;
    }
    saving->count = saving->count ?: 1;
    e2b_take_turn(call, save_for_forks);
}
