/* An error is a kind, for programs, and a sentence that says what failed and how to mend it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The numbers are public: they are those of `enum hutch_code`. */
enum error_kind {
    ERROR_NONE,
    ERROR_OPTION,
    ERROR_UNAVAILABLE,
    ERROR_SANDBOX,
    ERROR_SESSION_ENDED,
    ERROR_NO_SUCH_FILE,
    ERROR_FILE_EXISTS,
    ERROR_NOT_PERMITTED,
    ERROR_IS_A_FOLDER,
    ERROR_NOT_A_FOLDER,
    ERROR_NO_SUCH_PROCESS,
    ERROR_CONNECTION_REFUSED,
    ERROR_ONLY_FILES_LEFT,
    ERROR_CHECKPOINT,
    ERROR_NO_SUCH_CHECKPOINT,
    ERROR_KIND_COUNT
};

/* True if only the request was refused, and the session's job goes on. */
static inline bool error_spares_session(uint32_t kind)
{
    return kind == ERROR_OPTION || kind >= ERROR_NO_SUCH_FILE;
}

/* Plain data, so that it can cross a socket as it is. */
struct error {
    uint32_t kind;
    char text[1020];
};

#define PRINTF_LIKE(at) __attribute__((format(printf, at, (at) + 1)))

/* All three return -1 and keep errno. */
int error_set(struct error *err, enum error_kind kind, const char *format, ...) PRINTF_LIKE(3);
/* Ends the sentence with the text of errno. */
int error_errno(struct error *err, enum error_kind kind, const char *format, ...) PRINTF_LIKE(3);
int error_append(struct error *err, const char *format, ...) PRINTF_LIKE(2);

static inline int error_no_memory(struct error *err)
{
    error_set(err, ERROR_SANDBOX, "out of memory");
    return -1;
}
