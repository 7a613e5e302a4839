/*
 * libhutch: run untrusted Python behind an operating-system boundary.
 *
 * Functions that can fail return a hutch_code and, if `error` is not NULL, say why in it. They set their
 * outputs only on success. The library never prints, exits or forks the application. A sandbox may be used
 * from several threads; any other handle from one at a time, but for hutch_job_cancel() and _interrupt().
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
    HUTCH_E_UNAVAILABLE = 2, /* this host cannot give what was asked for */
    HUTCH_E_SANDBOX = 3      /* a fault in the infrastructure; worth a retry */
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
/* No run may be under way. */
HUTCH_API void hutch_sandbox_close(hutch_sandbox *sandbox);

/* A job describes a run. It keeps copies of what it is given, and can be run again. */
HUTCH_API hutch_job *hutch_job_new(void);
/*
 * Takes any limit, and "code", "module" (to run in place of code) and "filename"; "arg", "env" and "collect"
 * add an item. A wrong name or value is reported by hutch_run().
 */
HUTCH_API void hutch_job_set(hutch_job *job, const char *name, const char *value);
HUTCH_API void hutch_job_set_code(hutch_job *job, const void *source, size_t size);
HUTCH_API void hutch_job_set_stdin(hutch_job *job, const void *data, size_t size);
/* Streams the guest's input from `fd`, which stays the caller's. */
HUTCH_API void hutch_job_set_stdin_fd(hutch_job *job, int fd);
HUTCH_API void hutch_job_add_file(hutch_job *job, const char *path, const void *data, size_t size);
/* `handler` is called inside hutch_run() as output comes. The result holds the output too. */
typedef void hutch_output_handler(void *context, hutch_stream stream, const char *data, size_t size);
HUTCH_API void hutch_job_on_output(hutch_job *job, hutch_output_handler *handler, void *context);
/* These two are safe in a signal handler. They act on the run under way, or else on the next. */
HUTCH_API void hutch_job_cancel(hutch_job *job);
HUTCH_API void hutch_job_interrupt(hutch_job *job); /* raises KeyboardInterrupt in the guest */
HUTCH_API void hutch_job_free(hutch_job *job);

/* Waits for the run to end. */
HUTCH_API hutch_code hutch_run(hutch_sandbox *sandbox, hutch_job *job, hutch_result **result,
                               hutch_error *error);

/* What these return lives as long as the result. A `size` may be NULL; data is followed by a NUL. */
HUTCH_API const char *hutch_result_status(const hutch_result *result); /* "ok", "timeout" and so on */
HUTCH_API int hutch_result_exit_code(const hutch_result *result);      /* or -1 */
HUTCH_API int hutch_result_signal(const hutch_result *result);         /* or -1 */
HUTCH_API int hutch_result_truncated(const hutch_result *result);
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
