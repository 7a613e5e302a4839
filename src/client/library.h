/* What library.c, session.c and operations.c share. Only the shared library has those. */
#pragma once

#include "client/client.h"

/* Turns 0, or -1 and `err`, into what a public function gives. */
hutch_code library_publish(int result, const struct error *err, hutch_error *error);

/* One of untrusted/operation.h. */
struct session_operation {
    const char *name;
    struct buffer *fields; /* more is added to it */
    const hutch_job *job;  /* may be NULL */
    bool takes_turn;       /* with snippets */
};

int session_operate(hutch_session *session, const struct session_operation *operation, hutch_result **result,
                    struct error *err);
