/* A session: its own connection carries its snippets, and each operation borrows another. */
#include "base/cleanup.h"
#include "client/library.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <sys/random.h>

struct hutch_session {
    hutch_sandbox *sandbox;
    char name[33]; /* random, for its operations */
    struct buffer tools;
    pthread_mutex_t turn;
    _Atomic pthread_t holder; /* of `turn`, or 0 */
    int fd;                   /* -1 once it has ended; used only in a turn */
};

/* The supervisor refuses most fields that do not belong, but would ignore these. */
static const char *const not_for_sessions[] = { "code",      "module", "filename", "function",
                                                "arguments", "arg",    "command",  "cwd",
                                                "stdin",     "name",   NULL };
static const char *const not_for_snippets[] = { "module",       "filename", "function",  "arguments",
                                                "arg",          "cwd",      "file",      "collect",
                                                "tool",         "memory",   "processes", "disk",
                                                "idle_timeout", "lifetime", NULL };

static const char *const not_for_commands[] = { "session", "operation", NULL };

static int check_job(const hutch_job *job, const char *const *refused, const char *what, struct error *err)
{
    if (job->stdin_fd >= 0)
        return error_set(err, ERROR_OPTION, "%s cannot stream its input from a descriptor", what);
    for (; *refused; refused++)
        if (record_text(record_of(&job->record), *refused))
            return error_set(err, ERROR_OPTION, "%s has no option called \"%s\"", what, *refused);
    return 0;
}

static int make_name(char name[33], struct error *err)
{
    uint64_t bits[2];
    if (TEMP_FAILURE_RETRY(getrandom(bits, sizeof bits, 0)) != sizeof bits)
        return error_errno(err, ERROR_SANDBOX, "cannot get a random name");
    return text_format(name, 33, "%016" PRIx64 "%016" PRIx64, bits[0], bits[1]);
}

static int start(hutch_session *session, const hutch_job *job, struct error *err)
{
    AUTO_BUFFER struct buffer own = { 0 };
    hutch_result *result;
    if (job && job->is_command)
        return error_set(err, ERROR_OPTION, "give a command to hutch_session_run(), not to the session");
    if ((job && check_job(job, not_for_sessions, "a session", err) < 0) || make_name(session->name, err) < 0)
        return -1;
    if (job)
        buffer_add(&session->tools, job->tools.data, job->tools.size);
    record_add_text(&own, "name", session->name);
    session->fd = session->tools.failed ? error_no_memory(err) : client_connect(session->sandbox, err);
    if (session->fd < 0 ||
        client_exchange(session->sandbox, session->fd, &(struct client_request){ MSG_SESSION, &own, job },
                        &result, err) < 0)
        return -1;
    bool was_cancelled = hutch_result_session_ended(result);
    hutch_result_free(result);
    return was_cancelled ? error_set(err, ERROR_SESSION_ENDED, "the session was cancelled as it started") : 0;
}

hutch_code hutch_session_open(hutch_sandbox *sandbox, hutch_job *job, hutch_session **session,
                              hutch_error *error)
{
    struct error err;
    hutch_session *opened = calloc(1, sizeof *opened);
    if (!opened)
        return library_publish(error_no_memory(&err), &err, error);
    *opened = (hutch_session){ .sandbox = sandbox, .turn = PTHREAD_MUTEX_INITIALIZER, .fd = -1 };
    if (start(opened, job, &err) < 0) {
        hutch_session_close(opened);
        return library_publish(-1, &err, error);
    }
    *session = opened;
    return HUTCH_OK;
}

void hutch_session_close(hutch_session *session)
{
    if (!session)
        return;
    /* A child that the application forked may hold a copy of the connection, so closing it is not enough. */
    if (session->fd >= 0)
        connection_send(session->fd, MSG_CANCEL, (struct record){ 0 }, (struct record){ 0 },
                        &(struct error){ 0 });
    fd_close(&session->fd);
    buffer_free(&session->tools);
    pthread_mutex_destroy(&session->turn);
    free(session);
}

static int refuse_reentry(hutch_session *session, struct error *err)
{
    if (!pthread_equal(atomic_load(&session->holder), pthread_self()))
        return 0;
    return error_set(err, ERROR_OPTION, "a tool or output handler cannot use the session that called it");
}

static void begin_turn(hutch_session *session)
{
    pthread_mutex_lock(&session->turn);
    atomic_store(&session->holder, pthread_self());
}

static void end_turn(hutch_session *session)
{
    atomic_store(&session->holder, 0);
    pthread_mutex_unlock(&session->turn);
}

int session_operate(hutch_session *session, const struct session_operation *operation, hutch_result **result,
                    struct error *err)
{
    const struct client_request request = { MSG_OPERATION, operation->fields, operation->job };
    if (refuse_reentry(session, err) < 0 ||
        (operation->job && check_job(operation->job, not_for_commands, "a command in a session", err) < 0))
        return -1;
    record_add_text(operation->fields, "session", session->name);
    record_add_text(operation->fields, "operation", operation->name);
    if (operation->takes_turn)
        begin_turn(session);
    int outcome = client_ask(session->sandbox, &request, result, err);
    if (operation->takes_turn)
        end_turn(session);
    return outcome;
}

static int exchange_snippet(hutch_session *session, struct buffer *own, const hutch_job *job,
                            hutch_result **result, struct error *err)
{
    const struct client_request request = { MSG_SNIPPET, own, job, record_of(&session->tools) };
    if (session->fd < 0)
        return error_set(err, ERROR_SESSION_ENDED, "the session has ended");
    int outcome = client_exchange(session->sandbox, session->fd, &request, result, err);
    /* Any other failure may have left an answer half read. */
    if (outcome < 0 && !error_spares_session(err->kind))
        fd_close(&session->fd);
    return outcome;
}

/* It has the fields in `own`, and those of `job` unless that is NULL. */
static int run_snippet(hutch_session *session, struct buffer *own, const hutch_job *job,
                       hutch_result **result, struct error *err)
{
    if (refuse_reentry(session, err) < 0 || (job && check_job(job, not_for_snippets, "a snippet", err) < 0))
        return -1;
    begin_turn(session);
    int outcome = exchange_snippet(session, own, job, result, err);
    end_turn(session);
    return outcome;
}

hutch_code hutch_session_run(hutch_session *session, hutch_job *job, hutch_result **result,
                             hutch_error *error)
{
    AUTO_BUFFER struct buffer fields = { 0 };
    struct error err;
    int outcome =
        job->is_command
            ? session_operate(session, &(struct session_operation){ "exec", &fields, job }, result, &err)
            : run_snippet(session, &fields, job, result, &err);
    return library_publish(outcome, &err, error);
}

static int transfer(hutch_session *session, const char *field, const char *id, struct error *err)
{
    AUTO_BUFFER struct buffer own = { 0 };
    hutch_result *result = NULL;
    record_add_text(&own, field, id);
    if (run_snippet(session, &own, NULL, &result, err) < 0)
        return -1;
    bool has_ended = hutch_result_session_ended(result);
    hutch_result_free(result);
    return has_ended ? error_set(err, ERROR_SESSION_ENDED, "the session has ended") : 0;
}

hutch_code hutch_session_checkpoint(hutch_session *session, hutch_checkpoint *checkpoint, hutch_error *error)
{
    hutch_checkpoint made;
    struct error err;
    if (make_name(made.id, &err) < 0 || transfer(session, "save", made.id, &err) < 0)
        return library_publish(-1, &err, error);
    *checkpoint = made;
    return HUTCH_OK;
}

hutch_code hutch_session_rollback(hutch_session *session, const hutch_checkpoint *checkpoint,
                                  hutch_error *error)
{
    struct error err;
    return library_publish(transfer(session, "checkpoint", checkpoint->id, &err), &err, error);
}

hutch_code hutch_checkpoint_close(hutch_sandbox *sandbox, const hutch_checkpoint *checkpoint,
                                  hutch_error *error)
{
    AUTO_BUFFER struct buffer own = { 0 };
    hutch_result *result = NULL;
    struct error err;
    record_add_text(&own, "checkpoint", checkpoint->id);
    int outcome = client_ask(sandbox, &(struct client_request){ MSG_FORGET, &own }, &result, &err);
    hutch_result_free(result);
    return library_publish(outcome, &err, error);
}
