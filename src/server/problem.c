#include "server/problem.h"

#include "untrusted/text.h"

#include <string.h>

/* A reason narrows a type that clients already act on, so that those that do not know it still work. */
static const struct {
    int status;
    const char *type, *reason;
} problems[] = {
    [PROBLEM_MALFORMED] = { 400, "malformed" },
    [PROBLEM_OPTION] = { 400, "option" },
    [PROBLEM_UNAUTHORIZED] = { 401, "unauthorized" },
    [PROBLEM_FORBIDDEN] = { 403, "forbidden" },
    [PROBLEM_NOT_FOUND] = { 404, "not_found" },
    [PROBLEM_NO_SUCH_FILE] = { 404, "no_such_file" },
    [PROBLEM_SESSION_ENDED] = { 404, "session_ended" },
    [PROBLEM_METHOD] = { 405, "method_not_allowed" },
    [PROBLEM_CONFLICT] = { 409, "conflict" },
    [PROBLEM_BODY_TOO_LARGE] = { 413, "too_large" },
    [PROBLEM_MEDIA_TYPE] = { 415, "media_type" },
    [PROBLEM_OVERLOADED] = { 429, "overloaded" },
    [PROBLEM_HEAD_TOO_LARGE] = { 431, "too_large" },
    [PROBLEM_SANDBOX] = { 500, "sandbox" },
    [PROBLEM_UNAVAILABLE] = { 503, "unavailable" },
    [PROBLEM_DRAINING] = { 503, "draining" },
    [PROBLEM_FILE_EXISTS] = { 400, "option", "file_exists" },
    [PROBLEM_NOT_PERMITTED] = { 400, "option", "not_permitted" },
    [PROBLEM_IS_A_FOLDER] = { 400, "option", "is_a_folder" },
    [PROBLEM_NOT_A_FOLDER] = { 400, "option", "not_a_folder" },
    [PROBLEM_NO_SUCH_PROCESS] = { 404, "no_such_process" },
    [PROBLEM_CONNECTION_REFUSED] = { 409, "connection_refused" },
    [PROBLEM_CHECKPOINT] = { 409, "checkpoint" },
    [PROBLEM_NO_SUCH_CHECKPOINT] = { 404, "no_such_checkpoint" },
    [PROBLEM_ONLY_FILES_LEFT] = { 404, "session_ended", "only_files_left" },
    [PROBLEM_TIMED_OUT] = { 504, "timed_out" },
};

enum problem problem_of(const struct error *err)
{
    switch (err->kind) {
    case ERROR_OPTION:
        return PROBLEM_OPTION;
    case ERROR_UNAVAILABLE:
        return PROBLEM_UNAVAILABLE;
    case ERROR_SESSION_ENDED:
        return PROBLEM_SESSION_ENDED;
    case ERROR_NO_SUCH_FILE:
        return PROBLEM_NO_SUCH_FILE;
    case ERROR_FILE_EXISTS:
        return PROBLEM_FILE_EXISTS;
    case ERROR_NOT_PERMITTED:
        return PROBLEM_NOT_PERMITTED;
    case ERROR_IS_A_FOLDER:
        return PROBLEM_IS_A_FOLDER;
    case ERROR_NOT_A_FOLDER:
        return PROBLEM_NOT_A_FOLDER;
    case ERROR_NO_SUCH_PROCESS:
        return PROBLEM_NO_SUCH_PROCESS;
    case ERROR_CONNECTION_REFUSED:
        return PROBLEM_CONNECTION_REFUSED;
    case ERROR_CHECKPOINT:
        return PROBLEM_CHECKPOINT;
    case ERROR_NO_SUCH_CHECKPOINT:
        return PROBLEM_NO_SUCH_CHECKPOINT;
    case ERROR_ONLY_FILES_LEFT:
        return PROBLEM_ONLY_FILES_LEFT;
    default:
        return PROBLEM_SANDBOX;
    }
}

const char *problem_type(enum problem problem)
{
    return problems[problem].type;
}

int problem_status(enum problem problem)
{
    return problems[problem].status;
}

bool problem_is_temporary(enum problem problem)
{
    return problem == PROBLEM_OVERLOADED || problem == PROBLEM_DRAINING;
}

bool problem_header(enum problem problem, const char **name, const char **value)
{
    *name = problem == PROBLEM_UNAUTHORIZED ? "WWW-Authenticate" : "Retry-After";
    *value = problem == PROBLEM_UNAUTHORIZED ? "Bearer" : RETRY_AFTER_SECONDS;
    return problem == PROBLEM_UNAUTHORIZED || problem_is_temporary(problem);
}

void json_add_member(struct buffer *json, const char *name, const char *text)
{
    buffer_printf(json, "\"%s\":", name);
    if (text)
        text_add_json(json, text, strlen(text));
    else
        buffer_add_text(json, "null");
}

int problem_write(enum problem problem, const char *text, struct buffer *json)
{
    buffer_printf(json, "{\"error\":{\"type\":\"%s\",", problem_type(problem));
    if (problems[problem].reason)
        buffer_printf(json, "\"reason\":\"%s\",", problems[problem].reason);
    json_add_member(json, "message", text);
    buffer_add_text(json, "}}");
    return problem_status(problem);
}
