#include "server/submit.h"

#include "base/clock.h"
#include "server/reply.h"
#include "server/tenant_link.h"

#include <event2/event.h>
#include <stdlib.h>
#include <sys/param.h>

enum {
    WAITING_PART = 8, /* one in so many connections may be a command or a long poll */
    WAITING_LEAST = 2,
};

static struct buffer take(struct buffer *from)
{
    struct buffer taken = from ? *from : (struct buffer){ 0 };
    if (from)
        *from = (struct buffer){ 0 };
    return taken;
}

/* Job numbers wrap around, and an old session may still have the next one. */
uint32_t submit_new_job(struct supervisor *supervisor)
{
    struct tenant *tenant = supervisor->tenant;
    uint32_t job, first = (uint32_t)(supervisor - tenant->supervisors) << JOB_SUPERVISOR_SHIFT;
    do
        job = first + ++tenant->last_job % (1U << JOB_SUPERVISOR_SHIFT);
    while (job == first || session_of_job(tenant, job) || task_of_job(tenant, job));
    return job;
}

static struct task *task_new(struct tenant *tenant, enum message type, struct buffer *message)
{
    struct task *task = message && message->failed ? NULL : calloc(1, sizeof *task);
    if (!task)
        return NULL;
    *task = (struct task){ .tenant = tenant, .type = type, .created_us = clock_now_us() };
    task->message = take(message);
    return task;
}

/* A run with tools gives up its slot while it waits for one, so it is counted as a session. */
static bool counts_as_session(const struct task_spec *spec)
{
    return spec->type == MSG_SESSION || (spec->type == MSG_RUN && spec->has_tools);
}

static bool needs_slot(const struct task_spec *spec)
{
    return spec->type != MSG_OPERATION && spec->type != MSG_FORGET;
}

static bool queue_has_room(const struct tenant *tenant)
{
    const struct server *server = tenant->server;
    size_t share = (server->config->queue + server->tenant_count - 1) / server->tenant_count;
    /* Tasks that a free slot is about to take do not count as waiting. */
    return tenant->queued.waiting_count < share + (server->queue.slots - server->queue.slots_taken);
}

size_t submit_waiting_max(const struct tenant *tenant)
{
    const struct server *server = tenant->server;
    return MAX(server->config->max_connections / WAITING_PART / server->tenant_count, WAITING_LEAST);
}

/*
 * These take no slot, since one may be waiting for another, and a session's `cpus` bounds their work. But
 * each holds a connection. Those that wait leave room for the writes and signals that would end the wait.
 */
static bool has_room_for_concurrent(const struct tenant *tenant, unsigned traits)
{
    return tenant->concurrent_count < submit_waiting_max(tenant) * (traits & OPERATION_WAITS ? 1 : 2);
}

static bool needs_room_for_session(const struct tenant *tenant, const struct task_spec *spec)
{
    return counts_as_session(spec) && tenant->session_count >= tenant->server->config->max_sessions;
}

static const char *find_overload(const struct tenant *tenant, const struct task_spec *spec)
{
    if (needs_room_for_session(tenant, spec) && !session_find_ended(tenant))
        return "this key has all the sessions that it may (the server's --max-sessions); close one";
    if (needs_slot(spec))
        return queue_has_room(tenant) ? NULL : "this key's share of the queue is full; try again shortly";
    if (tenant->reply_bytes > tenant_max_bytes(tenant))
        return "this key's clients have left too many answers unread; try again shortly";
    if ((spec->traits & OPERATION_CONCURRENT) && !has_room_for_concurrent(tenant, spec->traits))
        return "this key has all the commands and requests under way that it may (its share of the server's "
               "--max-connections); try again shortly";
    return NULL;
}

/* A client may still fetch its files and stop its processes, but may not hold up the shutdown. */
static bool is_new_work(const struct task_spec *spec)
{
    return needs_slot(spec) || (spec->traits & (OPERATION_STARTS_WORK | OPERATION_WAITS));
}

static bool refuse(struct refusal *refusal, enum problem problem, const char *text)
{
    refusal->problem = problem;
    error_set(&refusal->err, ERROR_OPTION, "%s", text);
    return false;
}

static struct supervisor *supervisor_for(const struct tenant *tenant, const struct task_spec *spec)
{
    return spec->session ? supervisor_of_job(tenant, spec->session->job)
                         : &tenant->supervisors[spec->supervisor];
}

static bool admit(struct tenant *tenant, const struct task_spec *spec, struct refusal *refusal)
{
    const char *overload = spec->continues ? NULL : find_overload(tenant, spec);
    if (tenant->server->draining && is_new_work(spec) && !spec->continues)
        return refuse(refusal, PROBLEM_DRAINING, "the server is shutting down");
    if (spec->has_tools && runs_code(spec->type) && !spec->streams)
        return refuse(refusal, PROBLEM_OPTION, "tool calls come as events: set \"stream\" to true");
    if (spec->session && spec->session->task && !(spec->traits & OPERATION_CONCURRENT))
        return refuse(refusal, PROBLEM_CONFLICT, "the session is busy with another request");
    if (overload)
        return refuse(refusal, PROBLEM_OVERLOADED, overload);
    if (supervisor_open(supervisor_for(tenant, spec), &refusal->err) == 0)
        return true;
    refusal->problem = problem_of(&refusal->err);
    return false;
}

static bool assign_job(struct task *task, const struct task_spec *spec)
{
    struct supervisor *supervisor = supervisor_for(task->tenant, spec);
    task->traits = spec->traits;
    task->is_grading = spec->is_grading;
    task->tenant->concurrent_count += (spec->traits & OPERATION_CONCURRENT) != 0;
    task->session_job = spec->session ? spec->session->job : 0;
    task->in_session = spec->type != MSG_RUN && !(spec->traits & OPERATION_CONCURRENT);
    if (!task->in_session) {
        task->job = submit_new_job(supervisor);
        task->counts_as_session = spec->has_tools;
        task->tenant->session_count += task->counts_as_session;
        return true;
    }
    task->session = spec->session ? spec->session : session_new(task->tenant, submit_new_job(supervisor));
    if (!task->session)
        return false;
    task->session->has_tools |= spec->has_tools;
    task->session->task = task;
    task->job = spec->type == MSG_OPERATION ? submit_new_job(supervisor) : task->session->job;
    if (spec->type == MSG_SESSION)
        record_add_text(&task->message, "name", task->session->id);
    return true;
}

static void on_waited_too_long(evutil_socket_t fd, short what, void *context)
{
    struct task *task = context;
    struct connection *client = task->client;
    (void)fd, (void)what;
    if (task->is_sent)
        return;
    task_withdraw(task);
    reply_problem(client, PROBLEM_OVERLOADED, "the run waited too long in the queue; try again shortly");
}

static bool limit_wait(struct task *task, uint64_t max_wait_us)
{
    struct timeval span = clock_timeval(max_wait_us);
    if (max_wait_us == 0)
        return true;
    task->wait_timer = evtimer_new(task->tenant->server->events, on_waited_too_long, task);
    return task->wait_timer && evtimer_add(task->wait_timer, &span) == 0;
}

struct task *submit_for(struct tenant *tenant, const struct task_spec *spec, struct task_listener listener,
                        struct refusal *refusal)
{
    if (!admit(tenant, spec, refusal))
        return NULL;
    if (needs_room_for_session(tenant, spec))
        session_close(tenant, session_find_ended(tenant));
    struct task *task = task_new(tenant, spec->type, spec->message);
    if (!task || !limit_wait(task, spec->max_wait_us) || !assign_job(task, spec)) {
        if (task)
            task_withdraw(task);
        refuse(refusal, PROBLEM_SANDBOX, "out of memory");
        return NULL;
    }
    task->listener = listener;
    text_format(task->checkpoint, sizeof task->checkpoint, "%s", spec->checkpoint ? spec->checkpoint : "");
    queue_add(&tenant->queued, &task->turn, task, needs_slot(spec) ? QUEUE_NEW : QUEUE_NO_SLOT);
    return task;
}

void submit_task(struct connection *client, const struct task_spec *spec)
{
    struct refusal refusal;
    struct task *task = submit_for(client->tenant, spec, (struct task_listener){ 0 }, &refusal);
    if (!task) {
        reply_problem(client, refusal.problem, refusal.err.text);
        return;
    }
    task->client = client;
    task->answer = spec->answer;
    task->answer_data = take(spec->answer_data);
    client->task = task;
    if (spec->streams) {
        token_make(task->id);
        stream_start(client, task->id);
    }
}

bool submit_probe(struct tenant *tenant, struct buffer *record,
                  void (*probed)(struct task *task, const struct error *fault))
{
    struct task *task = task_new(tenant, MSG_RUN, record);
    struct error err;
    if (!task)
        return false;
    task->probed = probed;
    task->job = submit_new_job(&tenant->supervisors[0]);
    if (supervisor_open(&tenant->supervisors[0], &err) < 0) {
        task_finish(task, &err);
        return false;
    }
    queue_add(&tenant->queued, &task->turn, task, QUEUE_NO_SLOT);
    return true;
}
