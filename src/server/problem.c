#include "server/problem.h"

#include "wire/text.h"

#include <string.h>

static const struct {
    int status;
    const char *type;
} problems[] = {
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

bool problem_is_passing(enum problem problem)
{
    return problem == PROBLEM_OVERLOADED || problem == PROBLEM_DRAINING;
}

bool problem_header(enum problem problem, const char **name, const char **value)
{
    *name = problem == PROBLEM_UNAUTHORIZED ? "WWW-Authenticate" : "Retry-After";
    *value = problem == PROBLEM_UNAUTHORIZED ? "Bearer" : RETRY_AFTER_SECONDS;
    return problem == PROBLEM_UNAUTHORIZED || problem_is_passing(problem);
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
    json_add_member(json, "message", text);
    buffer_add_text(json, "}}");
    return problem_status(problem);
}
