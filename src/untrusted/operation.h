/*
 * A checked OPERATION message: a command, or a request about a session's processes, ports or files. Each is a
 * job of its own, so that several can be under way in one session. Closing its connection, or CANCEL, ends
 * only the operation.
 *
 * Its record has `session` (the `name` that the SESSION message gave), `operation`, and the fields below.
 * Numbers are decimal text, switches are "true" or "false", and `wait` is a duration of at most a minute.
 * Every answer ends with RESULT or FAILED. Except for exec, a RESULT whose status is not ok means that the
 * operation was cut short: by CANCEL, or by the end of the session.
 *
 *   operation        fields                                   answer
 *   exec             command | arg..., cwd, env..., stdin,    as for a run
 *                    timeout, cpu_time, output, stream,
 *                    keep_running
 *   start            command | arg..., cwd, env..., stdin,    VALUE: a process
 *                    output, keep_output, keep_running,
 *                    terminal, columns, rows
 *   list_processes                                            VALUE: a list of processes
 *   read_process     pid, wait (for any output, or the end)   STDOUT, STDERR, VALUE: the process
 *   wait_process     pid, wait (for the end)                  VALUE: the process
 *   write_process    pid, data, end (close its stdin)
 *   signal_process   pid, signal (9 ends its whole tree)      VALUE: the process
 *   resize_process   pid, columns, rows
 *   connect          port                                     VALUE: {"connection": number}
 *   receive          connection, wait                         STDOUT, VALUE: {"ended": bool}
 *   send             connection, data, end
 *   disconnect       connection
 *   read_file        path, offset, size                       one FILE
 *   write_file       path, data, append, gzip
 *   list_files       path (by default the working folder)     a FILE without bytes for each, at any depth
 *   list_dir         path, depth                              VALUE: a list of files
 *   stat             path                                     VALUE: a file
 *   real_path        path                                     VALUE: {"path": text}
 *   make_dir         path
 *   remove           path, recursive
 *   rename           path, to
 *   watch            path, recursive                          VALUE: {"watcher": number}
 *   read_watcher     watcher, wait (for any change)           VALUE: a list of {"path", "kind"}
 *   unwatch          watcher
 *   changes          overlay, include_git                     FILEs: see untrusted/changes.h
 *
 *   a process   {"pid", "command", "running", "exit_code", "signal", "truncated"}
 *   a file      {"name", "kind": "file" | "folder" | "link" | "other", "size", "mode", "modified", "target",
 *               "target_kind"}
 *
 * A VALUE is the guest's. The supervisor checks only that it is JSON of a bounded size.
 */
#pragma once

#include "untrusted/request.h"

#define OPERATION_WAIT_MAX_US (60 * UINT64_C(1000000))
/* How long the service has to end an operation. It shares the session's CPU with what it must kill. */
#define OPERATION_GRACE_US (5 * UINT64_C(1000000))
/* The most output, with its value, of any operation but exec. */
#define OPERATION_ANSWER_MAX_BYTES (UINT64_C(16) << 20)

struct operation_kind {
    const char *name;
    const char *verb;            /* for errors: "cannot <verb>" */
    const char *needed, *others; /* its fields, with a space before and after each */
    bool runs_command;
};

/* Points into the message, which must outlive it. */
struct operation_request {
    const struct operation_kind *kind;
    const char *path, *overlay; /* or NULL */
    struct field data;
    uint64_t wait_us, offset, size; /* `size` is UINT64_MAX for the rest of the file */
    bool append, is_gzip, includes_git, keeps_running;
};

static inline bool operation_is(const struct operation_request *operation, const char *name)
{
    return operation->kind && text_equal(operation->kind->name, name);
}

/* Whether it leaves a background process, which keeps the session from being paused. */
static inline bool operation_starts_process(const struct operation_request *operation)
{
    return operation_is(operation, "start") || operation->keeps_running;
}

static inline uint64_t operation_output_bytes(const struct operation_request *operation,
                                              const struct limits *limits)
{
    return operation_is(operation, "exec") ? limits->output_bytes : OPERATION_ANSWER_MAX_BYTES;
}

/* Also fills in `request`, whose `limits.disk_bytes` bounds the files of the answer. `inherited` are the
 * session's. */
int operation_parse(struct operation_request *operation, struct request *request, const struct frame *frame,
                    const struct limits *inherited, struct error *err);
/* The error for an errno, which may be the guest's. Returns -1. */
int operation_error(const struct operation_request *operation, struct record record, int number,
                    struct error *err);
