#include "server/e2b/errors.h"

#include "base/cleanup.h"

enum {
    STATUS_NO_SANDBOX = 502
};

static int write_numbered(int status, const char *text, struct buffer *json)
{
    buffer_printf(json, "{\"code\":%d,", status);
    json_add_member(json, "message", text);
    buffer_add_text(json, "}");
    return status;
}

int e2b_write_control_problem(enum problem problem, const char *text, struct buffer *json)
{
    if (problem == PROBLEM_UNAUTHORIZED)
        text = "the key is missing or wrong; set E2B_API_KEY to one of this hutch server's keys";
    return write_numbered(problem_status(problem), text, json);
}

/* A wrong token gets the same answer as a sandbox that does not exist. */
static int sandbox_status(enum problem problem, const char **text)
{
    if (problem == PROBLEM_UNAUTHORIZED)
        *text = E2B_GONE;
    if (problem == PROBLEM_UNAUTHORIZED || problem == PROBLEM_SESSION_ENDED)
        return STATUS_NO_SANDBOX;
    return problem_status(problem);
}

int e2b_write_sandbox_problem(enum problem problem, const char *text, struct buffer *json)
{
    int status = sandbox_status(problem, &text);
    return write_numbered(status, text, json);
}

static const char *connect_code(int status)
{
    static const struct {
        int status;
        const char *code;
    } codes[] = {
        { 400, "invalid_argument" }, { 403, "permission_denied" }, { 404, "not_found" },
        { 409, "already_exists" },   { 413, "invalid_argument" },  { 429, "resource_exhausted" },
        { 502, "unavailable" },      { 503, "unavailable" },       { 504, "deadline_exceeded" },
    };
    for (size_t i = 0; i < COUNT_OF(codes); i++)
        if (codes[i].status == status)
            return codes[i].code;
    return "internal";
}

int e2b_write_connect_problem(enum problem problem, const char *text, struct buffer *json)
{
    int status = sandbox_status(problem, &text);
    buffer_printf(json, "{\"code\":\"%s\",", connect_code(status));
    json_add_member(json, "message", text);
    buffer_add_text(json, "}");
    return status;
}
