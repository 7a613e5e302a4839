/*
 * A call is work on one sandbox that takes several steps: usually a client's request. Between steps it waits
 * for a task, for its timer, or for its turn. A function here that replies, fails or ends frees the call, and
 * one that submits may, so a step does nothing with the call after those.
 */
#pragma once

#include "server/e2b/sandbox.h"
#include "server/submit.h"

#define E2B_TOLERATE(kind) (1U << (kind))

struct e2b_call;
/* `task` is the one that has just ended well. It is NULL after any other wait, and after a tolerated error.
 */
typedef void e2b_step(struct e2b_call *call, const struct task *task);

/* All but `size` are optional. */
struct e2b_kind {
    size_t size;       /* of a struct that starts with the call */
    bool is_stream;    /* its answer is a Connect stream */
    bool takes_limits; /* its step also gets a result that has ended the session */
    void (*frame)(struct e2b_call *call, const struct frame *frame);
    void (*heartbeat)(struct e2b_call *call);
    void (*drained)(struct e2b_call *call);
    void (*abandoned)(struct e2b_call *call); /* `client` is NULL by then. The default ends the call */
    /* Reports a failure in place of the usual reply, unless it returns false. */
    bool (*report)(struct e2b_call *call, enum problem problem, const char *text);
    void (*release)(struct e2b_call *call);
};

struct e2b_call {
    const struct e2b_kind *kind;
    struct e2b_sandbox *sandbox;
    struct connection *client; /* NULL if it has none, or that has gone */
    struct task *task;
    e2b_step *step, *on_timer;
    struct event *timer;
    unsigned tolerated; /* E2B_TOLERATE of each error that the next step deals with itself */
    bool is_waiting, wants_turn, has_submitted, has_head, is_cut;
    bool resumes, never_resumes; /* a paused sandbox; with neither, the sandbox's recipe decides */
    uint64_t pid;                /* of the running process that it reads, or 0 */
    struct buffer record;        /* what was read from the request */
    struct buffer path, answer;
    size_t position; /* in `record`, for a call that works through it */
    TAILQ_ENTRY(e2b_call) in_sandbox;
};

extern const struct e2b_kind e2b_plain_kind;

/* False, and it has answered, if the key's clients have left too much unread. */
bool e2b_admit(struct connection *client);
/* The same before a large answer, since many calls that were admitted may end together. It fails the call. */
bool e2b_may_answer(struct e2b_call *call);
/* `client` may be NULL. If this returns NULL, it has answered the client. */
struct e2b_call *e2b_call_new(struct e2b_sandbox *sandbox, struct connection *client,
                              const struct e2b_kind *kind);
/* Its client has had its answer. */
void e2b_end(struct e2b_call *call);
void e2b_reply(struct e2b_call *call, int status, const char *json);
/* Replies with `answer`. */
void e2b_reply_built(struct e2b_call *call, int status);
void e2b_fail(struct e2b_call *call, enum problem problem, const char *text);
void e2b_fail_with(struct e2b_call *call, const struct error *err);
void e2b_set_timer(struct e2b_call *call, uint64_t span_us, e2b_step *step);

/* Fills in the spec's session. False if it was refused, which has failed the call. */
bool e2b_submit(struct e2b_call *call, struct task_spec spec, e2b_step *step);
/* Takes the record of the operation's fields. `traits` are besides OPERATION_CONCURRENT. */
void e2b_operate(struct e2b_call *call, const char *operation, struct buffer *fields, unsigned traits,
                 e2b_step *step);
/* For an operation whose only field is the call's `path`. */
void e2b_operate_on_path(struct e2b_call *call, const char *operation, e2b_step *step);
/* For clearing up: nobody hears of its outcome. Takes `fields`. */
void e2b_operate_unheard(struct e2b_sandbox *sandbox, const char *operation, struct buffer *fields);
void e2b_signal(struct e2b_sandbox *sandbox, uint64_t pid, int number);
/* Takes the next field of the call's `record`. */
bool e2b_next_field(struct e2b_call *call, struct field *field);
/* After a snippet. False if it has failed the call. */
bool e2b_went_well(struct e2b_call *call, const struct task *task);
/* An `abandoned` for a call that changes what the server knows of a sandbox, and so must hear the outcome. */
void e2b_go_on_if_begun(struct e2b_call *call);
void e2b_add_number(struct buffer *record, const char *name, uint64_t number);
/* Steps that end a call: with no answer, and with an empty JSON object. */
e2b_step e2b_finish, e2b_answer_done;

/* These do nothing if the client has gone. */
void e2b_send_message(struct e2b_call *call, struct span json);
void e2b_send_text(struct e2b_call *call, const char *json);
/* Ends the stream, and the call. */
void e2b_end_stream(struct e2b_call *call);
/* True if its client has so much left to read that more should wait for `drained`. */
bool e2b_is_behind(const struct e2b_call *call);

/* Fails each of its calls. */
void e2b_fail_calls(struct e2b_sandbox *sandbox, const char *why);
