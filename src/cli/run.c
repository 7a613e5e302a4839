/* `hutch run`, which is used like `python`, and `hutch exec`, which is used like `env`. */
#include "base/cleanup.h"
#include "base/files.h"
#include "cli/commands.h"
#include "cli/internal.h"
#include "cli/run_files.h"
#include "cli/verdict.h"
#include "untrusted/request.h"

#include <fcntl.h>
#include <signal.h>

/* The second flag is -m for one command, and --cwd for the other. */
enum {
    FLAG_CODE,
    FLAG_MODULE,
    FLAG_CWD = FLAG_MODULE,
    FLAG_FILE,
    FLAG_OUT,
    FLAG_COLLECT,
    FLAG_JSON
};

#define SHARED_FLAGS                                                                                         \
    [FLAG_FILE] = { "file", 0, "PATH", "copy a file or folder into the workspace" },                         \
    [FLAG_OUT] = { "out", 0, "DIR", "save the files that the program made; overwrites nothing" },            \
    [FLAG_COLLECT] = { "collect", 0, "GLOB", "only those that match, such as '**/*.png'" },                  \
    [FLAG_JSON] = { "json", 0, NULL, "print the whole result as JSON" }

const struct flag run_flags[] = {
    [FLAG_CODE] = { NULL, 'c', "CODE", "run this program" },
    [FLAG_MODULE] = { NULL, 'm', "MODULE", "run this module" },
    SHARED_FLAGS,
    { NULL },
};

const struct flag exec_flags[] = {
    [FLAG_CODE] = { NULL, 'c', "TEXT", "run this with sh" },
    [FLAG_CWD] = { "cwd", 0, "DIR", "start in this folder of the guest" },
    SHARED_FLAGS,
    { NULL },
};

struct invocation {
    struct options options;
    hutch_job *job;
    int out_fd;
    bool is_exec, as_json, has_program, has_globs, program_is_stdin;
};

/* A global, because the signal handler needs it. */
static hutch_job *running_job;

#define EXIT_CODES                                                                                           \
    "It exits with the program's code, 128+N for signal N, 124 for a\n"                                      \
    "time limit, 137 for the memory or output limit, and 125 for hutch's own errors.\n\n"

static void print_help(const struct invocation *call)
{
    if (call->is_exec)
        printf("usage: hutch exec [OPTIONS] (-- PROGRAM [ARG...] | -c TEXT)\n\n"
               "Run any command in a sandbox. " EXIT_CODES
               "  hutch exec --file project --cwd project -- python -m unittest\n"
               "  hutch exec --timeout 2 -c 'sort | uniq -c' < words.txt\n\nOptions:\n");
    else
        printf("usage: hutch run [OPTIONS] (FILE | -c CODE | -m MODULE | -) [ARG...]\n\n"
               "Run a Python program in a sandbox. " EXIT_CODES
               "  hutch run --timeout 2 --memory 128m solution.py < input.txt\n"
               "  hutch run --image data --file sales.csv --out plots report.py\n\nOptions:\n");
    flags_print_help(call->is_exec ? exec_flags : run_flags, true);
}

static int take_flag(struct invocation *call, int flag, const char *value, struct error *err)
{
    call->as_json |= flag == FLAG_JSON;
    call->has_globs |= flag == FLAG_COLLECT;
    call->has_program = flag == FLAG_CODE || (flag == FLAG_MODULE && !call->is_exec);
    if (flag == FLAG_CODE)
        hutch_job_set(call->job, call->is_exec ? "command" : "code", value);
    if (flag == FLAG_MODULE)
        hutch_job_set(call->job, call->is_exec ? "cwd" : "module", value);
    if (flag == FLAG_COLLECT)
        hutch_job_set(call->job, "collect", value);
    if (flag == FLAG_OUT) {
        fd_close(&call->out_fd);
        return call->out_fd = run_files_open_out(value, err);
    }
    return flag == FLAG_FILE ? run_files_add(call->job, value, err) : 0;
}

/* With `--file .` the program is among the files already, and may be there only once. */
static bool has_file(const hutch_job *job, const char *name)
{
    struct record record = record_of(&job->record);
    for (struct field file; record_find(&record, "file", &file);)
        if (text_equal(file.data, name))
            return true;
    return false;
}

static int read_program(struct invocation *call, const char *path, struct error *err)
{
    AUTO_BUFFER struct buffer source = { 0 };
    const char *name = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
    call->program_is_stdin = text_equal(path, "-");
    AUTO_CLOSE int fd = call->program_is_stdin ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || buffer_read_all(&source, fd, REQUEST_CODE_MAX_BYTES) < 0)
        return errno == EFBIG ? error_set(err, ERROR_OPTION, "%s is over 16 MiB; pass data with --file", path)
                              : error_errno(err, ERROR_OPTION, "cannot read %s", path);
    hutch_job_set_code(call->job, source.data, source.size);
    if (!call->program_is_stdin && !has_file(call->job, name))
        hutch_job_set(call->job, "filename", name);
    return 0;
}

static int take_command(struct invocation *call, char **arguments, struct error *err)
{
    if (call->has_program == (*arguments != NULL))
        return error_set(
            err, ERROR_OPTION,
            "name one command, after the options: hutch exec [OPTIONS] (-- PROGRAM [ARG...] | -c TEXT)");
    for (const char *name = "program"; *arguments; name = "arg")
        hutch_job_set(call->job, name, *arguments++);
    return 0;
}

/* Returns FLAGS_HELP, FLAGS_FAILED or 0. As with `python`, arguments after the program go to it. */
static int parse(struct invocation *call, char **arguments, struct error *err)
{
    struct flag_reader reader = { .arguments = arguments,
                                  .own = call->is_exec ? exec_flags : run_flags,
                                  .options = &call->options };
    for (int flag; !call->has_program && (flag = flags_next(&reader, err)) != FLAGS_END;) {
        if (flag == FLAGS_HELP)
            return FLAGS_HELP;
        if (flag < 0 || take_flag(call, flag, reader.value, err) < 0)
            return FLAGS_FAILED;
    }
    if (call->is_exec)
        return take_command(call, reader.arguments, err);
    if (!call->has_program && !*reader.arguments)
        return error_set(err, ERROR_OPTION, "name a program: hutch run (FILE | -c CODE | -m MODULE | -)");
    if (!call->has_program && read_program(call, *reader.arguments++, err) < 0)
        return FLAGS_FAILED;
    while (*reader.arguments)
        hutch_job_set(call->job, "arg", *reader.arguments++);
    return 0;
}

static void print_output(void *context, hutch_stream stream, const char *data, size_t size)
{
    (void)context;
    if (file_write_all(stream == HUTCH_STDOUT ? STDOUT_FILENO : STDERR_FILENO, data, size) == 0)
        return;
    perror("hutch: cannot write the program's output");
    _exit(EXIT_OWN_ERROR);
}

/* The first Ctrl-C is the program's SIGINT, which in Python raises KeyboardInterrupt. A second ends it. */
static void on_interrupt(int number)
{
    (void)number;
    hutch_job_interrupt(running_job);
}

static int execute(struct invocation *call, hutch_result **result, struct error *err)
{
    hutch_sandbox *sandbox;
    if (!call->program_is_stdin && run_files_take_stdin(call->job, err) < 0)
        return -1;
    if (!call->as_json)
        hutch_job_on_output(call->job, print_output, NULL);
    if (!call->as_json && !call->has_globs && call->out_fd < 0)
        hutch_job_set(call->job, "collect", "");
    if (client_open(&call->options, &(struct launcher){ .main = supervisor_main }, true, &sandbox, err) < 0)
        return -1;
    running_job = call->job;
    sigaction(SIGINT, &(struct sigaction){ .sa_handler = on_interrupt, .sa_flags = (int)SA_RESETHAND }, NULL);
    int ran = client_run(sandbox, call->job, result, err);
    (void)signal(SIGINT, SIG_DFL);
    /* The supervisor cleans up by itself. Clearing its pid makes the close below not wait for that. */
    sandbox->supervisor.pid = 0;
    hutch_sandbox_close(sandbox);
    return ran;
}

static int conclude(const struct invocation *call, hutch_result *result)
{
    struct error err;
    if (!call->as_json) {
        verdict_explain(&result->result);
    } else if (!hutch_result_json(result) || puts(hutch_result_json(result)) < 0 || fflush(stdout) != 0) {
        error_errno(&err, ERROR_SANDBOX, "cannot write the result");
        return flags_report(&err);
    }
    if (call->out_fd >= 0 && run_files_save(result, call->out_fd, &err) < 0)
        return flags_report(&err);
    return verdict_exit_code(&result->result.outcome);
}

static int invoke(char **argv, bool is_exec)
{
    struct invocation call = { .job = hutch_job_new(), .out_fd = -1, .is_exec = is_exec };
    hutch_result *result = NULL;
    struct error err;
    options_init(&call.options);
    int parsed = call.job ? parse(&call, argv + 1, &err) : error_no_memory(&err);
    int code = 0;
    if (parsed == FLAGS_HELP)
        print_help(&call);
    else
        code = parsed < 0 || execute(&call, &result, &err) < 0 ? flags_report(&err) : conclude(&call, result);
    hutch_result_free(result);
    hutch_job_free(call.job);
    fd_close(&call.out_fd);
    options_free(&call.options);
    return code;
}

int run_main(int argc, char **argv)
{
    (void)argc;
    return invoke(argv, false);
}

int exec_main(int argc, char **argv)
{
    (void)argc;
    return invoke(argv, true);
}
