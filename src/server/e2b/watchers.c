/* Watching a folder: as one stream of events, or as a watcher that the client polls. */
#include "base/cleanup.h"
#include "server/e2b/accept.h"
#include "server/e2b/handlers.h"

#include <inttypes.h>

struct watch {
    struct e2b_call call;
    uint64_t number; /* 0 until the session has given one */
    bool is_held;    /* until its client has caught up */
};

static uint64_t watcher_of(const struct task *task)
{
    return (uint64_t)e2b_guest_number(e2b_span_of(&task->result.value), "watcher", INT32_MAX, 0);
}

/* False, with nothing added, if the guest's event is of no known kind. */
static bool add_event(struct buffer *json, const char *before, struct span event)
{
    static const char *const types[][2] = {
        { "created", "CREATE" }, { "written", "WRITE" },      { "removed", "REMOVE" },
        { "renamed", "RENAME" }, { "mode_changed", "CHMOD" },
    };
    AUTO_BUFFER struct buffer text = { 0 };
    const char *kind = e2b_guest_text(event, "kind", &text);
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        if (!text_equal(kind, types[i][0]))
            continue;
        buffer_printf(json, "%s{\"type\":\"EVENT_TYPE_%s\",", before, types[i][1]);
        json_add_member(json, "name", e2b_guest_text(event, "path", &text));
        buffer_add_text(json, "}");
        return true;
    }
    return false;
}

static struct e2b_call *accept_watch(const struct call *request, const struct e2b_kind *kind)
{
    struct span message;
    struct e2b_call *call = e2b_accept_path(request, kind, "path", &message);
    if (call) {
        record_add_text(&call->record, "path", call->path.data);
        record_add_text(&call->record, "recursive",
                        span_is(span_member(message, "recursive"), 't') ? "true" : "false");
    }
    return call;
}

static e2b_step send_events;

static void read_on(struct e2b_call *call)
{
    struct watch *watch = (struct watch *)call;
    struct buffer fields = { 0 };
    if ((watch->is_held = e2b_is_behind(call)))
        return;
    e2b_add_number(&fields, "watcher", watch->number);
    record_add_text(&fields, "wait", "30s");
    e2b_operate(call, "read_watcher", &fields, OPERATION_WAITS, send_events);
}

static void send_events(struct e2b_call *call, const struct task *task)
{
    struct span events = e2b_span_of(&task->result.value);
    for (struct span event; span_next(&events, &event);) {
        AUTO_BUFFER struct buffer json = { 0 };
        if (!add_event(&json, "{\"filesystem\":", event))
            continue;
        buffer_add_text(&json, "}");
        e2b_send_message(call, e2b_span_of(&json));
    }
    read_on(call);
}

static void send_start(struct e2b_call *call, const struct task *task)
{
    ((struct watch *)call)->number = watcher_of(task);
    e2b_send_text(call, "{\"start\":{}}");
    if (call->client)
        read_on(call);
    else
        e2b_end(call);
}

static void start_stream(struct e2b_call *call, const struct task *task)
{
    (void)task;
    e2b_operate(call, "watch", &call->record, OPERATION_WAITS, send_start);
}

static void on_heartbeat(struct e2b_call *call)
{
    if (call->has_head)
        e2b_send_text(call, "{\"keepalive\":{}}");
}

static void on_drained(struct e2b_call *call)
{
    if (((struct watch *)call)->is_held)
        read_on(call);
}

/* A watcher that is being made must be waited for, or it could never be closed. */
static void on_abandoned(struct e2b_call *call)
{
    if (!call->task || ((struct watch *)call)->number > 0)
        e2b_end(call);
}

static void close_watcher(struct e2b_call *call)
{
    uint64_t number = ((struct watch *)call)->number;
    struct buffer fields = { 0 };
    if (number == 0)
        return;
    e2b_add_number(&fields, "watcher", number);
    e2b_operate_unheard(call->sandbox, "unwatch", &fields);
}

void e2b_watch(const struct call *request)
{
    static const struct e2b_kind kind = { .size = sizeof(struct watch),
                                          .is_stream = true,
                                          .heartbeat = on_heartbeat,
                                          .drained = on_drained,
                                          .abandoned = on_abandoned,
                                          .release = close_watcher };
    struct e2b_call *call = accept_watch(request, &kind);
    if (call && e2b_timeout_us(request) > 0)
        e2b_set_timer(call, e2b_timeout_us(request), e2b_time_out);
    if (call)
        e2b_begin(call, start_stream);
}

static void answer_created(struct e2b_call *call, const struct task *task)
{
    buffer_printf(&call->answer, "{\"watcherId\":\"%" PRIu64 "\"}", watcher_of(task));
    e2b_reply_built(call, 200);
}

static void create(struct e2b_call *call, const struct task *task)
{
    (void)task;
    e2b_operate(call, "watch", &call->record, 0, answer_created);
}

void e2b_create_watcher(const struct call *request)
{
    struct e2b_call *call = accept_watch(request, &e2b_plain_kind);
    if (call)
        e2b_begin(call, create);
}

static void begin_on_watcher(const struct call *request, e2b_step *step)
{
    struct span message;
    struct e2b_call *call = e2b_accept(request, &e2b_plain_kind, &message);
    struct error err;
    uint64_t number = 0;
    if (!call)
        return;
    if (e2b_read_whole("watcherId", span_member(message, "watcherId"), INT32_MAX, &number, &err) < 0) {
        e2b_fail_with(call, &err);
        return;
    }
    e2b_add_number(&call->record, "watcher", number);
    e2b_begin(call, step);
}

static void answer_events(struct e2b_call *call, const struct task *task)
{
    struct span events = e2b_span_of(&task->result.value);
    const char *separator = "";
    buffer_add_text(&call->answer, "{\"events\":[");
    for (struct span event; span_next(&events, &event);)
        separator = add_event(&call->answer, separator, event) ? "," : separator;
    buffer_add_text(&call->answer, "]}");
    e2b_reply_built(call, 200);
}

static void read_once(struct e2b_call *call, const struct task *task)
{
    (void)task;
    e2b_operate(call, "read_watcher", &call->record, 0, answer_events);
}

void e2b_read_watcher(const struct call *request)
{
    begin_on_watcher(request, read_once);
}

static void unwatch(struct e2b_call *call, const struct task *task)
{
    (void)task;
    e2b_operate(call, "unwatch", &call->record, 0, e2b_answer_done);
}

void e2b_remove_watcher(const struct call *request)
{
    begin_on_watcher(request, unwatch);
}
