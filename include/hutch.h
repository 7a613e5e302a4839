/*
 * libhutch: run untrusted Python behind an operating-system boundary.
 *
 * Functions that can fail return a hutch_code and, if `error` is not NULL, say why in it. They set their
 * outputs only on success. The library never prints, exits or forks the application. A sandbox and a session
 * may be used from several threads; any other handle from one at a time, except in hutch_job_cancel() and
 * hutch_job_interrupt().
 *
 * Values cross as JSON text, as docs/c.md describes. The JSON that a guest gives is valid and bounded, but
 * a hostile guest decides its shape.
 */
#ifndef HUTCH_H
#define HUTCH_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define HUTCH_API __attribute__((visibility("default")))

/* Whatever a guest does is a result, never one of these. */
typedef enum hutch_code {
    HUTCH_OK = 0,
    HUTCH_E_OPTION = 1,      /* an option or an input is wrong */
    HUTCH_E_UNAVAILABLE = 2, /* this host does not support what was asked for */
    HUTCH_E_SANDBOX = 3,     /* hutch itself failed; trying again may succeed */
    HUTCH_E_SESSION_ENDED = 4,
    /* After these, as after HUTCH_E_OPTION, the session goes on. */
    HUTCH_E_NO_SUCH_FILE = 5,
    HUTCH_E_FILE_EXISTS = 6,
    HUTCH_E_NOT_PERMITTED = 7,
    HUTCH_E_IS_A_FOLDER = 8,
    HUTCH_E_NOT_A_FOLDER = 9,
    HUTCH_E_NO_SUCH_PROCESS = 10,
    HUTCH_E_CONNECTION_REFUSED = 11,
    /* The session has ended at a limit, but its working folder can be read until it is closed. */
    HUTCH_E_ONLY_FILES_LEFT = 12,
    /* The session holds something that a checkpoint cannot keep, and is as it was. */
    HUTCH_E_CHECKPOINT = 13,
    HUTCH_E_NO_SUCH_CHECKPOINT = 14
} hutch_code;

typedef struct hutch_error {
    hutch_code code;
    char message[1020];
} hutch_error;

typedef enum hutch_stream {
    HUTCH_STDOUT = 1,
    HUTCH_STDERR = 2
} hutch_stream;

typedef struct hutch_options hutch_options;
typedef struct hutch_sandbox hutch_sandbox;
typedef struct hutch_job hutch_job;
typedef struct hutch_result hutch_result;
typedef struct hutch_session hutch_session;
typedef struct hutch_reply hutch_reply;

HUTCH_API const char *hutch_version(void);

/* The _new functions return NULL when memory or descriptors run out. The _free functions accept NULL. */
HUTCH_API hutch_options *hutch_options_new(void);
/* Names and values are those of docs/options.md, as in ("memory", "256m"). For a list, this adds an item. */
HUTCH_API hutch_code hutch_options_set(hutch_options *options, const char *name, const char *value,
                                       hutch_error *error);
HUTCH_API void hutch_options_free(hutch_options *options);

/* `options` may be NULL for the defaults, and is not kept. */
HUTCH_API hutch_code hutch_sandbox_open(const hutch_options *options, hutch_sandbox **sandbox,
                                        hutch_error *error);
/* No run may be under way, and no session open. */
HUTCH_API void hutch_sandbox_close(hutch_sandbox *sandbox);

/* A job describes a run, a command or a session. It keeps copies of what it is given, and can be used again.
 */
HUTCH_API hutch_job *hutch_job_new(void);
/*
 * Takes any limit, and "code", "module" (to run in place of code) and "filename"; "arg", "env" and "collect"
 * add an item. A wrong name or value is reported when the job is used.
 *
 * To call a function of the code, set "function", and "arguments" to JSON such as [[1, 2], {"key": 3}].
 * For a command in place of code, set "command" to text for the shell, or "program" and each "arg". It starts
 * in "cwd".
 */
HUTCH_API void hutch_job_set(hutch_job *job, const char *name, const char *value);
HUTCH_API void hutch_job_set_code(hutch_job *job, const void *source, size_t size);
/* The guest reads this from a read-only file. */
HUTCH_API void hutch_job_set_stdin(hutch_job *job, const void *data, size_t size);
/* Streams the guest's input through a pipe from `fd`, which stays the caller's. It is only for hutch_run().
 */
HUTCH_API void hutch_job_set_stdin_fd(hutch_job *job, int fd);
HUTCH_API void hutch_job_add_file(hutch_job *job, const char *path, const void *data, size_t size);
/* `handler` is called on the caller's thread as output comes. The result holds the output too. */
typedef void hutch_output_handler(void *context, hutch_stream stream, const char *data, size_t size);
HUTCH_API void hutch_job_on_output(hutch_job *job, hutch_output_handler *handler, void *context);
/*
 * Gives the guest a function that calls `tool`, on the thread that waits for the run or snippet. `arguments`
 * is JSON: [args, kwargs]. It and `reply` last until the tool returns. With no reply, the guest gets None.
 */
typedef void hutch_tool(void *context, const char *arguments, hutch_reply *reply);
HUTCH_API void hutch_job_add_tool(hutch_job *job, const char *name, hutch_tool *tool, void *context);
HUTCH_API void hutch_reply_value(hutch_reply *reply, const char *json);
/* Raises an exception in the guest. `type` is its name, such as "KeyError". */
HUTCH_API void hutch_reply_error(hutch_reply *reply, const char *type, const char *message);
/* These two are safe in a signal handler. They act on the run under way, or else on the next. */
HUTCH_API void hutch_job_cancel(hutch_job *job);
HUTCH_API void hutch_job_interrupt(hutch_job *job); /* raises KeyboardInterrupt in the guest */
HUTCH_API void hutch_job_free(hutch_job *job);

/* Waits for the run to end. */
HUTCH_API hutch_code hutch_run(hutch_sandbox *sandbox, hutch_job *job, hutch_result **result,
                               hutch_error *error);

/* `job` has the session's limits, "env", "collect", files and tools. It may be NULL, and is not kept. */
HUTCH_API hutch_code hutch_session_open(hutch_sandbox *sandbox, hutch_job *job, hutch_session **session,
                                        hutch_error *error);
/*
 * Runs a snippet or a command, and waits for it. Snippets take turns, and cancelling one ends the session.
 * Commands run side by side; cancelling one ends only that, and interrupting one does nothing.
 * A snippet's tools and output handler cannot use its session.
 */
HUTCH_API hutch_code hutch_session_run(hutch_session *session, hutch_job *job, hutch_result **result,
                                       hutch_error *error);
/* Ends all its processes. It accepts NULL. No other call on the session may be under way. */
HUTCH_API void hutch_session_close(hutch_session *session);

/*
 * Checkpoints; see docs/checkpoints.md. To start a session from one, set its job's "checkpoint" to the id,
 * and perhaps "reseed" to "true". A snippet's job may have "atomic" or "recover".
 */
typedef struct hutch_checkpoint {
    char id[33];
} hutch_checkpoint;
HUTCH_API hutch_code hutch_session_checkpoint(hutch_session *session, hutch_checkpoint *checkpoint,
                                              hutch_error *error);
HUTCH_API hutch_code hutch_session_rollback(hutch_session *session, const hutch_checkpoint *checkpoint,
                                            hutch_error *error);
HUTCH_API hutch_code hutch_checkpoint_close(hutch_sandbox *sandbox, const hutch_checkpoint *checkpoint,
                                            hutch_error *error);

/* Starts a command in the background. Besides that, `job` may have "cwd", "env" and "output". */
HUTCH_API hutch_code hutch_process_start(hutch_session *session, const hutch_job *job, int *pid,
                                         hutch_error *error);
/* The result's value is a JSON array of those that run, and of the latest that have ended. */
HUTCH_API hutch_code hutch_process_list(hutch_session *session, hutch_result **result, hutch_error *error);
/*
 * These wait up to `wait_ms`, which is at most 60000: the first for new output, which its result holds, and
 * the second for the end. The result's exit code and signal are the process's, and both -1 while it runs.
 */
HUTCH_API hutch_code hutch_process_read(hutch_session *session, int pid, unsigned wait_ms,
                                        hutch_result **result, hutch_error *error);
HUTCH_API hutch_code hutch_process_wait(hutch_session *session, int pid, unsigned wait_ms,
                                        hutch_result **result, hutch_error *error);
/* Writes to its standard input, or closes that if `data` is NULL. */
HUTCH_API hutch_code hutch_process_write(hutch_session *session, int pid, const void *data, size_t size,
                                         hutch_error *error);
/* SIGKILL ends it and all that it started. Any other signal goes to its process group. */
HUTCH_API hutch_code hutch_process_signal(hutch_session *session, int pid, int number, hutch_error *error);

/* Opens a TCP connection to a port on the guest's loopback. */
HUTCH_API hutch_code hutch_port_connect(hutch_session *session, int port, int *connection,
                                        hutch_error *error);
/* Waits as above for bytes, which are the result's HUTCH_STDOUT. `*ended` says that no more will come. */
HUTCH_API hutch_code hutch_port_read(hutch_session *session, int connection, unsigned wait_ms,
                                     hutch_result **result, int *ended, hutch_error *error);
/* Sends bytes, or ends the sending if `data` is NULL. */
HUTCH_API hutch_code hutch_port_write(hutch_session *session, int connection, const void *data, size_t size,
                                      hutch_error *error);
HUTCH_API hutch_code hutch_port_close(hutch_session *session, int connection, hutch_error *error);

/* These wait until no snippet is running. A path is absolute, or relative to the working folder. */
#define HUTCH_TO_END SIZE_MAX
/* Reads up to `size` bytes, which are those of the result's one file. */
HUTCH_API hutch_code hutch_file_read(hutch_session *session, const char *path, uint64_t offset, size_t size,
                                     hutch_result **result, hutch_error *error);
/* These two make the file, and the folders above it, if need be. */
HUTCH_API hutch_code hutch_file_write(hutch_session *session, const char *path, const void *data, size_t size,
                                      hutch_error *error);
HUTCH_API hutch_code hutch_file_append(hutch_session *session, const char *path, const void *data,
                                       size_t size, hutch_error *error);
/* The result's files, which have no bytes, are the regular ones beneath the folder, at any depth. */
HUTCH_API hutch_code hutch_file_list(hutch_session *session, const char *path, hutch_result **result,
                                     hutch_error *error);
/* The result's value is a JSON object that describes the file, or an array of those directly in the folder.
 */
HUTCH_API hutch_code hutch_file_stat(hutch_session *session, const char *path, hutch_result **result,
                                     hutch_error *error);
HUTCH_API hutch_code hutch_file_list_dir(hutch_session *session, const char *path, hutch_result **result,
                                         hutch_error *error);
HUTCH_API hutch_code hutch_file_make_dir(hutch_session *session, const char *path, hutch_error *error);
HUTCH_API hutch_code hutch_file_remove(hutch_session *session, const char *path, int recursive,
                                       hutch_error *error);
HUTCH_API hutch_code hutch_file_rename(hutch_session *session, const char *path, const char *to,
                                       hutch_error *error);
/* The result's value is a JSON object with the changes to the overlay at that guest path, or if NULL to all.
 */
HUTCH_API hutch_code hutch_file_changes(hutch_session *session, const char *overlay, int include_git,
                                        hutch_result **result, hutch_error *error);

/* What these return lives as long as the result. A `size` may be NULL; data is followed by a NUL. */
HUTCH_API const char *hutch_result_status(const hutch_result *result); /* "ok", "timeout" and so on */
HUTCH_API int hutch_result_exit_code(const hutch_result *result);      /* or -1 */
HUTCH_API int hutch_result_signal(const hutch_result *result);         /* or -1 */
HUTCH_API int hutch_result_truncated(const hutch_result *result);
HUTCH_API int hutch_result_session_ended(const hutch_result *result);
HUTCH_API int hutch_result_rolled_back(const hutch_result *result);
/* As JSON, what a call returned or a snippet's last expression; or NULL. */
HUTCH_API const char *hutch_result_value(const hutch_result *result);
/* The "type", "message" or "traceback" of the uncaught exception; or NULL. */
HUTCH_API const char *hutch_result_error(const hutch_result *result, const char *part);
HUTCH_API const char *hutch_result_output(const hutch_result *result, hutch_stream stream, size_t *size);
HUTCH_API uint64_t hutch_result_wall_us(const hutch_result *result);
HUTCH_API uint64_t hutch_result_cpu_us(const hutch_result *result);
HUTCH_API uint64_t hutch_result_peak_memory_bytes(const hutch_result *result);
/* Returns the path of file number `index`, or NULL after the last. */
HUTCH_API const char *hutch_result_file(const hutch_result *result, size_t index, const char **data,
                                        size_t *size);
/* The whole result, as docs/results.md describes it. NULL when memory runs out. */
HUTCH_API const char *hutch_result_json(hutch_result *result);
HUTCH_API void hutch_result_free(hutch_result *result);

#ifdef __cplusplus
}
#endif

#endif
