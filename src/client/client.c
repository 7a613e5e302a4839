/* Opens a Sandbox, and carries out a request: sends it, and collects the answer. */
#include "client/client.h"

#include "base/cleanup.h"
#include "client/tools.h"

#include <poll.h>

enum {
    INPUT_CHUNK_BYTES = 64 * 1024
};

static const struct record nothing = { 0 };

int client_connect(hutch_sandbox *sandbox, struct error *err)
{
    pthread_mutex_lock(&sandbox->lock);
    int fd = sandbox->idle_count > 0 ? sandbox->idle_fd[--sandbox->idle_count] : -1;
    pthread_mutex_unlock(&sandbox->lock);
    return fd >= 0 ? fd : supervisor_connect(&sandbox->supervisor, err);
}

static void give_back(hutch_sandbox *sandbox, int *fd)
{
    pthread_mutex_lock(&sandbox->lock);
    if (sandbox->idle_count < CLIENT_IDLE_MAX)
        sandbox->idle_fd[sandbox->idle_count++] = fd_take(fd);
    pthread_mutex_unlock(&sandbox->lock);
}

static int send_open(hutch_sandbox *sandbox, const struct options *options, bool single_use,
                     struct error *err)
{
    AUTO_BUFFER struct buffer request = { 0 };
    struct result unused = { 0 };
    struct frame answer;
    if (options->install)
        return error_set(
            err, ERROR_OPTION,
            "install works only in the sessions of the Python package, `hutch repl` and `hutch mcp`; "
            "add the packages to an image with `hutch image build`");
    options_save(options, &request);
    if (single_use)
        record_add_text(&request, "_single_use", "");
    if (request.failed)
        return error_no_memory(err);
    AUTO_CLOSE int fd = client_connect(sandbox, err);
    if (fd < 0 || connection_send(fd, MSG_OPEN, record_of(&request), nothing, err) < 0 ||
        connection_receive(fd, &answer, &sandbox->ready, err) < 0)
        return -1;
    if (answer.header.type == MSG_FAILED)
        return result_take(&unused, &answer, err);
    give_back(sandbox, &fd);
    return 0;
}

int client_open(const struct options *options, const struct launcher *launcher, bool single_use,
                hutch_sandbox **sandbox, struct error *err)
{
    hutch_sandbox *opened = calloc(1, sizeof *opened);
    if (!opened)
        return error_no_memory(err);
    *opened = (hutch_sandbox){ .supervisor.control_fd = -1, .lock = PTHREAD_MUTEX_INITIALIZER };
    if (supervisor_launch(&opened->supervisor, launcher, err) < 0 ||
        send_open(opened, options, single_use, err) < 0) {
        hutch_sandbox_close(opened);
        return -1;
    }
    *sandbox = opened;
    return 0;
}

void hutch_sandbox_close(hutch_sandbox *sandbox)
{
    if (!sandbox)
        return;
    while (sandbox->idle_count > 0)
        fd_close(&sandbox->idle_fd[--sandbox->idle_count]);
    supervisor_stop(&sandbox->supervisor);
    buffer_free(&sandbox->ready);
    free(sandbox);
}

static int send_request(int fd, const struct client_request *request, const hutch_job *job, struct error *err)
{
    struct buffer *own = request->own;
    buffer_add(own, job->program.data, job->program.size);
    if (job->is_command && request->type == MSG_RUN)
        record_add_text(own, "exec", "");
    if (job->stdin_fd >= 0)
        record_add_text(own, "open_stdin", "");
    if (job->on_output)
        record_add_text(own, "stream", "");
    if (job->record.failed || job->program.failed || job->tools.failed || own->failed)
        return error_no_memory(err);
    return connection_send(fd, request->type, record_of(own), record_of(&job->record), err);
}

static int serve_tool(int fd, struct record tools, const struct frame *call, struct error *err)
{
    AUTO_BUFFER struct buffer reply = { 0 };
    tools_call(tools, call, &reply);
    if (reply.failed)
        return error_no_memory(err);
    if (reply.size > FRAME_MAX_BYTES)
        return error_set(err, ERROR_SANDBOX, "a tool's value is over 1 GiB");
    return connection_send(fd, MSG_TOOL_REPLY, record_of(&reply), nothing, err);
}

/* A read error counts as the end of the input, as it would for `python`. */
static int pass_input(int fd, int stdin_fd, struct error *err)
{
    char chunk[INPUT_CHUNK_BYTES];
    ssize_t got = TEMP_FAILURE_RETRY(read(stdin_fd, chunk, sizeof chunk));
    return connection_send(fd, MSG_STDIN, (struct record){ chunk, got > 0 ? (size_t)got : 0 }, nothing, err);
}

static int pass_signal(int fd, int signal_fd, struct error *err)
{
    uint8_t type;
    return read(signal_fd, &type, 1) == 1 ? connection_send(fd, type, nothing, nothing, err) : 0;
}

/* Waits for a frame, and meanwhile passes on signals, and input once the guest has room for it. */
static int await_frame(int fd, const hutch_job *job, bool *input_wanted, struct error *err)
{
    for (;;) {
        struct pollfd waits[] = { { fd, POLLIN, 0 },
                                  { job->signal_fd[0], POLLIN, 0 },
                                  { *input_wanted ? job->stdin_fd : -1, POLLIN, 0 } };
        if (TEMP_FAILURE_RETRY(poll(waits, COUNT_OF(waits), -1)) < 0)
            return error_errno(err, ERROR_SANDBOX, "cannot wait for the supervisor");
        if ((waits[1].revents && pass_signal(fd, job->signal_fd[0], err) < 0) ||
            (waits[2].revents && pass_input(fd, job->stdin_fd, err) < 0))
            return -1;
        *input_wanted &= !waits[2].revents;
        if (waits[0].revents)
            return 0;
    }
}

static int exchange(int fd, const struct client_request *request, struct result *result, struct error *err)
{
    static const hutch_job no_job = { .stdin_fd = -1, .signal_fd = { -1, -1 } };
    const hutch_job *job = request->job ? request->job : &no_job;
    AUTO_BUFFER struct buffer storage = { 0 };
    bool input_wanted = false;
    int progress = send_request(fd, request, job, err);
    while (progress == 0) {
        struct frame frame;
        if (await_frame(fd, job, &input_wanted, err) < 0 || connection_receive(fd, &frame, &storage, err) < 0)
            return -1;
        uint32_t type = frame.header.type;
        input_wanted |= type == MSG_STDIN_TAKEN;
        if (job->on_output && (type == MSG_STDOUT || type == MSG_STDERR))
            job->on_output(job->context, type == MSG_STDOUT ? HUTCH_STDOUT : HUTCH_STDERR, frame.data,
                           frame.header.size);
        progress = type == MSG_TOOL_CALL ? serve_tool(fd, request->tools, &frame, err)
                                         : result_take(result, &frame, err);
    }
    return progress < 0 ? -1 : 0;
}

static int complete(hutch_result *result, const hutch_sandbox *sandbox, struct error *err)
{
    struct record files = record_of(&result->result.files);
    size_t count = 0;
    for (struct field file; record_next(&files, &file);)
        count++;
    files = record_of(&result->result.files);
    result->files = calloc(count + 1, sizeof *result->files);
    while (result->files && record_next(&files, &result->files[result->file_count]))
        result->file_count++;
    buffer_add(&result->ready, sandbox->ready.data, sandbox->ready.size);
    return result->files && !result->ready.failed ? 0 : error_no_memory(err);
}

int client_exchange(hutch_sandbox *sandbox, int fd, const struct client_request *request,
                    hutch_result **result, struct error *err)
{
    hutch_result *made = calloc(1, sizeof *made);
    if (!made)
        return error_no_memory(err);
    if (exchange(fd, request, &made->result, err) < 0 || complete(made, sandbox, err) < 0) {
        hutch_result_free(made);
        return -1;
    }
    *result = made;
    return 0;
}

int client_ask(hutch_sandbox *sandbox, const struct client_request *request, hutch_result **result,
               struct error *err)
{
    AUTO_CLOSE int fd = client_connect(sandbox, err);
    if (fd < 0 || client_exchange(sandbox, fd, request, result, err) < 0)
        return -1;
    give_back(sandbox, &fd);
    return 0;
}

int client_run(hutch_sandbox *sandbox, const hutch_job *job, hutch_result **result, struct error *err)
{
    AUTO_BUFFER struct buffer own = { 0 };
    struct record record = record_of(&job->record);
    if (job->is_command && (record_text(record, "code") || record_text(record, "module")))
        return error_set(err, ERROR_OPTION, "a job has either code or a command");
    if (!job->is_command && record_text(record, "cwd"))
        return error_set(err, ERROR_OPTION, "cwd is only for a command");
    return client_ask(sandbox, &(struct client_request){ MSG_RUN, &own, job, record_of(&job->tools) }, result,
                      err);
}
