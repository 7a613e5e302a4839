/*
 * A checked RUN, SESSION or SNIPPET message. Its record holds any of the limits, and:
 *
 *   code | module        the program's source, or a module to run as `python -m` does
 *   filename             the program's name in the workspace; main.py by default
 *   function, arguments  call this function with the JSON [args, kwargs] once the program has loaded
 *   stdin | open_stdin   all of the input, or a promise of STDIN messages
 *   arg..., env...       arguments, and NAME=VALUE
 *   file...              path, NUL, bytes
 *   collect...           globs of the files to return; an empty one matches nothing
 *   tool...              the names of the host's tools
 *   stream               send output as it comes, not with the result
 */
#pragma once

#include "options/options.h"
#include "wire/import_lines.h"
#include "wire/protocol.h"

#define REQUEST_CODE_MAX_BYTES (16 * 1024 * 1024)

/* Points into the message, which must outlive it. */
struct request {
    enum message type;
    struct record record;
    struct limits limits;
    struct field code, input;
    const char *filename; /* NULL if there is no program to write */
    uint64_t file_bytes;
    struct import_hint imports; /* of the program and its Python files */
    bool is_call, has_tools, open_stdin, stream;
    bool needs_fresh; /* it sets a variable that only acts at start-up */
};

/* `inherited` are the Sandbox's limits, or for a snippet the session's. */
int request_parse(struct request *request, const struct frame *frame, const struct limits *inherited,
                  struct error *err);
