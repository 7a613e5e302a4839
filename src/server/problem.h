/* Why a request got no result, and the JSON that reports it. */
#pragma once

#include "base/buffer.h"

#define RETRY_AFTER_SECONDS "1"

enum problem {
    PROBLEM_MALFORMED,
    PROBLEM_OPTION,
    PROBLEM_UNAUTHORIZED,
    PROBLEM_FORBIDDEN,
    PROBLEM_NOT_FOUND,
    PROBLEM_NO_SUCH_FILE,
    PROBLEM_SESSION_ENDED,
    PROBLEM_METHOD,
    PROBLEM_CONFLICT,
    PROBLEM_BODY_TOO_LARGE,
    PROBLEM_MEDIA_TYPE,
    PROBLEM_OVERLOADED,
    PROBLEM_HEAD_TOO_LARGE,
    PROBLEM_SANDBOX,
    PROBLEM_UNAVAILABLE,
    PROBLEM_DRAINING,
    PROBLEM_FILE_EXISTS,
    PROBLEM_NOT_PERMITTED,
    PROBLEM_IS_A_FOLDER,
    PROBLEM_NOT_A_FOLDER,
    PROBLEM_NO_SUCH_PROCESS,
    PROBLEM_CONNECTION_REFUSED,
    PROBLEM_CHECKPOINT,
    PROBLEM_NO_SUCH_CHECKPOINT,
    PROBLEM_ONLY_FILES_LEFT,
    PROBLEM_TIMED_OUT,
};

/* Writes the JSON body for a problem, and returns its HTTP status. */
typedef int problem_writer(enum problem problem, const char *text, struct buffer *json);

/* In the format of hutch's own API. */
problem_writer problem_write;

enum problem problem_of(const struct error *err);
const char *problem_type(enum problem problem);
int problem_status(enum problem problem);
/* True if nothing ran, and the same request may succeed later. */
bool problem_is_temporary(enum problem problem);
/* The header that goes with it, if there is one. */
bool problem_header(enum problem problem, const char **name, const char **value);
/* Adds the member "name": "text". */
void json_add_member(struct buffer *json, const char *name, const char *text);
