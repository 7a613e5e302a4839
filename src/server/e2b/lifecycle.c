#include "server/e2b/lifecycle.h"

#include "base/clock.h"
#include "base/watch.h"
#include "server/e2b/checkpoint.h"
#include "server/e2b/errors.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/param.h>

#define RETRY_US US_PER_S

static const struct limits *ceilings_of(const struct e2b_sandbox *sandbox)
{
    return &sandbox->account->tenant->server->config->options.limits;
}

static void close_session(struct e2b_sandbox *sandbox, const char *id)
{
    struct session *session = session_find(sandbox->account->tenant, id);
    if (session)
        session_close(sandbox->account->tenant, session);
}

void e2b_end_sandbox(struct e2b_sandbox *sandbox)
{
    char session_id[TOKEN_BYTES];
    /* Without the id, the calls submit nothing more as they end. */
    memcpy(session_id, sandbox->session_id, sizeof session_id);
    sandbox->session_id[0] = '\0';
    e2b_fail_calls(sandbox, E2B_GONE);
    close_session(sandbox, session_id);
    e2b_forget(sandbox->account, sandbox->recipe.supervisor, sandbox->checkpoint);
    TAILQ_REMOVE(&sandbox->account->sandboxes, sandbox, in_account);
    e2b_free_recipe(&sandbox->recipe);
    if (sandbox->timer)
        event_free(sandbox->timer);
    if (sandbox->wake)
        event_free(sandbox->wake);
    free(sandbox);
}

void e2b_set_deadline(struct e2b_sandbox *sandbox, uint64_t timeout_s)
{
    uint64_t now_ms = e2b_now_ms();
    sandbox->end_ms =
        MIN(now_ms + timeout_s * 1000, sandbox->opened_ms + ceilings_of(sandbox)->lifetime_us / US_PER_MS);
    sandbox->is_due = false;
    deadline_arm(sandbox->timer, (MAX(sandbox->end_ms, now_ms) - now_ms) * US_PER_MS);
}

void e2b_set_running(struct e2b_sandbox *sandbox)
{
    sandbox->phase = E2B_RUNNING;
    e2b_set_deadline(sandbox, sandbox->timeout_s);
}

void e2b_open(struct e2b_call *call, e2b_step *step)
{
    struct e2b_sandbox *sandbox = call->sandbox;
    sandbox->turn = call;
    sandbox->opened_ms = e2b_now_ms();
    record_add_text(&call->record, "collect", "");
    if (e2b_submit(call,
                   (struct task_spec){ .type = MSG_SESSION,
                                       .message = &call->record,
                                       .supervisor = sandbox->recipe.supervisor },
                   step))
        memcpy(sandbox->session_id, call->task->session->id, sizeof sandbox->session_id);
}

static void signal_commands(struct e2b_sandbox *sandbox, int number)
{
    const struct e2b_call *each;
    TAILQ_FOREACH (each, &sandbox->calls, in_sandbox)
        if (each->pid > 0)
            e2b_signal(sandbox, each->pid, number);
}

static void finish_pause(struct e2b_call *call, const struct task *saved)
{
    struct e2b_sandbox *sandbox = call->sandbox;
    sandbox->phase = E2B_PAUSED;
    sandbox->end_ms = e2b_now_ms();
    deadline_arm(sandbox->timer, ceilings_of(sandbox)->lifetime_us); /* the checkpoint expires then */
    if (saved && saved->result.outcome.status == STATUS_OK) {
        close_session(sandbox, sandbox->session_id);
    } else {
        sandbox->checkpoint[0] = '\0';
        signal_commands(sandbox, SIGSTOP);
    }
    e2b_reply(call, 204, NULL);
}

static void pause_now(struct e2b_call *call, const struct task *task)
{
    struct e2b_sandbox *sandbox = call->sandbox;
    (void)task;
    if (!call->client && !sandbox->is_due) { /* its time-out was put off while this waited */
        e2b_end(call);
    } else if (e2b_may_save(sandbox->account)) {
        sandbox->phase = E2B_PAUSING;
        call->tolerated = E2B_TOLERATE(ERROR_CHECKPOINT);
        e2b_save(call, sandbox->checkpoint, finish_pause);
    } else {
        finish_pause(call, NULL);
    }
}

static void undo_pause(struct e2b_call *call)
{
    struct e2b_sandbox *sandbox = call->sandbox;
    if (sandbox->phase == E2B_PAUSING && call->has_submitted) {
        sandbox->phase = E2B_RUNNING;
        sandbox->checkpoint[0] = '\0';
    }
    if (sandbox->phase == E2B_RUNNING && sandbox->is_due)
        deadline_arm(sandbox->timer, RETRY_US);
}

static const struct e2b_kind pause_kind = { .size = sizeof(struct e2b_call),
                                            .abandoned = e2b_go_on_if_begun,
                                            .release = undo_pause };

void e2b_pause_sandbox(struct e2b_sandbox *sandbox, struct connection *client)
{
    struct e2b_call *call = e2b_call_new(sandbox, client, &pause_kind);
    if (call) {
        call->never_resumes = true;
        e2b_take_turn(call, pause_now);
    } else if (!client) {
        deadline_arm(sandbox->timer, RETRY_US);
    }
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    struct e2b_sandbox *sandbox = context;
    (void)fd, (void)what;
    sandbox->is_due = true;
    if (sandbox->phase == E2B_PAUSING)
        return;
    if (sandbox->phase == E2B_RUNNING && sandbox->recipe.pauses_at_timeout && !e2b_has_died(sandbox))
        e2b_pause_sandbox(sandbox, NULL);
    else
        e2b_end_sandbox(sandbox);
}

static struct e2b_call *find_waiting(const struct e2b_sandbox *sandbox, bool must_be_free)
{
    struct e2b_call *each;
    TAILQ_FOREACH (each, &sandbox->calls, in_sandbox)
        if (each->is_waiting && !(must_be_free && each->wants_turn && sandbox->turn))
            break;
    return each;
}

static void finish_resuming(struct e2b_call *call, const struct task *task)
{
    struct e2b_sandbox *sandbox = call->sandbox;
    e2b_forget(sandbox->account, sandbox->recipe.supervisor, sandbox->checkpoint);
    e2b_set_running(sandbox);
    if (!task) /* its checkpoint has gone, so it now counts as having died */
        sandbox->session_id[0] = '\0';
    e2b_end(call);
}

static bool fail_to_resume(struct e2b_call *call, enum problem problem, const char *text)
{
    call->sandbox->phase = E2B_PAUSED;
    for (struct e2b_call *each; (each = find_waiting(call->sandbox, false));)
        e2b_fail(each, problem, text);
    return true;
}

static void resume(struct e2b_sandbox *sandbox, struct e2b_call *waiting)
{
    static const struct e2b_kind kind = { .size = sizeof(struct e2b_call), .report = fail_to_resume };
    if (sandbox->checkpoint[0] == '\0') {
        signal_commands(sandbox, SIGCONT);
        e2b_set_running(sandbox);
        return;
    }
    struct e2b_call *call = e2b_call_new(sandbox, NULL, &kind);
    if (!call) {
        e2b_fail(waiting, PROBLEM_SANDBOX, "out of memory");
        return;
    }
    sandbox->phase = E2B_RESUMING;
    call->tolerated = E2B_TOLERATE(ERROR_NO_SUCH_CHECKPOINT);
    record_add_text(&call->record, "checkpoint", sandbox->checkpoint);
    e2b_open(call, finish_resuming);
}

static void let_go(struct e2b_call *call)
{
    call->is_waiting = false;
    if (call->wants_turn)
        call->sandbox->turn = call;
    call->step(call, NULL);
}

/* A step may end any of the calls, so each search starts anew. */
static void advance(struct e2b_sandbox *sandbox)
{
    struct e2b_call *call;
    while (sandbox->phase == E2B_PAUSED && (call = find_waiting(sandbox, false))) {
        if (call->never_resumes)
            e2b_fail(call, PROBLEM_CONFLICT, "the sandbox is paused");
        else if (call->resumes || sandbox->recipe.resumes_by_itself)
            resume(sandbox, call);
        else
            e2b_fail(call, PROBLEM_SESSION_ENDED,
                     "the sandbox was not found running; it is paused, so connect to it");
    }
    while (sandbox->phase == E2B_RUNNING && (call = find_waiting(sandbox, true)))
        let_go(call);
}

static void on_wake(evutil_socket_t fd, short what, void *context)
{
    struct e2b_sandbox *sandbox = context;
    (void)fd, (void)what;
    if (e2b_has_died(sandbox) || (sandbox->phase == E2B_STARTING && !sandbox->turn))
        e2b_end_sandbox(sandbox);
    else
        advance(sandbox);
}

void e2b_begin(struct e2b_call *call, e2b_step *step)
{
    call->step = step;
    call->is_waiting = true;
    if (call->sandbox->phase == E2B_RUNNING && !call->wants_turn)
        let_go(call);
    else
        event_active(call->sandbox->wake, 0, 0);
}

void e2b_take_turn(struct e2b_call *call, e2b_step *step)
{
    call->wants_turn = true;
    e2b_begin(call, step);
}

/* Nothing tells a sandbox that has no task that its session has expired. */
static void sweep(struct e2b_account *account)
{
    const struct e2b_sandbox *each;
    TAILQ_FOREACH (each, &account->sandboxes, in_account)
        if (e2b_has_died(each))
            event_active(each->wake, 0, 0);
}

struct e2b_sandbox *e2b_sandbox_new(struct e2b_account *account, const struct e2b_recipe *recipe,
                                    uint64_t timeout_s)
{
    struct event_base *events = account->tenant->server->events;
    struct e2b_sandbox *sandbox = calloc(1, sizeof *sandbox);
    if (!sandbox)
        return NULL;
    sweep(account);
    *sandbox = (struct e2b_sandbox){ .account = account,
                                     .serial = ++account->last_serial,
                                     .started_ms = e2b_now_ms(),
                                     .timeout_s = timeout_s,
                                     .timer = evtimer_new(events, on_timer, sandbox),
                                     .wake = evtimer_new(events, on_wake, sandbox) };
    e2b_make_id(sandbox->id);
    token_make(sandbox->token);
    TAILQ_INIT(&sandbox->calls);
    TAILQ_INSERT_TAIL(&account->sandboxes, sandbox, in_account);
    if (!e2b_copy_recipe(&sandbox->recipe, recipe) || !sandbox->timer || !sandbox->wake) {
        e2b_end_sandbox(sandbox);
        return NULL;
    }
    event_active(sandbox->wake, 0, 0);
    return sandbox;
}
