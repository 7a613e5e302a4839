/*
 * A checked RUN, SESSION or SNIPPET message. Its record holds any of the limits, and:
 *
 *   code | module        the program's source, or a module to run as `python -m` does
 *   command | arg...     in place of those, with `exec`: text for the shell, or a program and its arguments
 *   cwd                  where that command or a snippet starts
 *   context, restart     a snippet's set of variables, and "true" to empty that first
 *   local_env...         NAME=VALUE for one snippet only
 *   structured           "true" to send a snippet's value, tables and charts as displays with their data
 *   name                 of a session, for its operations
 *   filename             the program's name in the workspace; main.py by default
 *   function, arguments  call this function with the JSON [args, kwargs] once the program has loaded
 *   stdin | open_stdin   all of the input, or a promise of STDIN messages
 *   arg..., env...       arguments, and NAME=VALUE
 *   file...              path, NUL, bytes
 *   collect...           globs of the files to return; an empty one matches nothing
 *   tool...              the names of the host's tools
 *   role                 its part in grading; see guest/grading. `arguments` is then the role's settings
 *   stream               send output as it comes, not with the result
 *
 * For checkpoints, whose names the client chooses at random. Switches are "true" or "false".
 *
 *   save                 in place of a snippet's code: make a checkpoint of this name
 *   checkpoint           in place of a snippet's code: roll back to it. In a SESSION: start from it
 *   reseed, fork         with that SESSION: reseed its random generators; keep the names of its tools
 *   atomic, recover      undo the snippet if it fails, or only if it would end the session
 */
#pragma once

#include "options/options.h"
#include "protocol/frames.h"
#include "untrusted/import_lines.h"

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
    bool is_command, is_call, has_tools, open_stdin, stream;
    const char *save, *checkpoint; /* or NULL */
    bool is_fork, is_atomic, recovers;
    bool needs_fresh; /* it sets a variable that only acts at start-up */
};

/* `inherited` are the Sandbox's limits, or for a snippet the session's. */
int request_parse(struct request *request, const struct frame *frame, const struct limits *inherited,
                  struct error *err);
/* Checks that the record has exactly one of `command` and `arg`. */
int request_check_command(struct record record, struct error *err);
/* Gives the program its other name if the folder has a main.py already, unless the client named it. */
void request_avoid_main(struct request *request, int dir_fd);
