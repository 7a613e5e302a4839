/* The setters and getters of hutch.h. */
#include "base/cleanup.h"
#include "client/client.h"
#include "client/tools.h"
#include "protocol/layout.h"
#include "untrusted/json_span.h"

#include <fcntl.h>

const char *hutch_version(void)
{
    return HUTCH_VERSION;
}

hutch_job *hutch_job_new(void)
{
    hutch_job *job = calloc(1, sizeof *job);
    if (!job || pipe2(job->signal_fd, O_CLOEXEC | O_NONBLOCK) < 0) {
        free(job);
        return NULL;
    }
    job->stdin_fd = -1;
    return job;
}

void hutch_job_set(hutch_job *job, const char *name, const char *value)
{
    bool is_program = text_equal(name, "program");
    size_t size = strlen(value);
    job->is_command |= is_program || text_equal(name, "command");
    if (is_program) {
        buffer_free(&job->program);
        record_add_text(&job->program, "arg", value);
        return;
    }
    record_add(&job->record, name, value, size);
    if (text_equal(name, "arguments") && !job->record.failed)
        json_flatten(job->record.data + job->record.size - 1 - size, size);
}

void hutch_job_set_code(hutch_job *job, const void *source, size_t size)
{
    record_add(&job->record, "code", source, size);
}

void hutch_job_set_stdin(hutch_job *job, const void *data, size_t size)
{
    record_add(&job->record, "stdin", data, size);
}

void hutch_job_set_stdin_fd(hutch_job *job, int fd)
{
    job->stdin_fd = fd;
}

void hutch_job_add_file(hutch_job *job, const char *path, const void *data, size_t size)
{
    record_add_pair(&job->record, "file", path, data, size);
}

void hutch_job_on_output(hutch_job *job, hutch_output_handler *handler, void *context)
{
    job->on_output = handler;
    job->context = context;
}

void hutch_job_add_tool(hutch_job *job, const char *name, hutch_tool *tool, void *context)
{
    record_add_text(&job->record, "tool", name);
    tools_add(&job->tools, name, tool, context);
}

static void post(const hutch_job *job, uint8_t type)
{
    int saved = errno;
    if (write(job->signal_fd[1], &type, 1) < 0)
        errno = saved; /* the pipe is full of earlier requests, so this one can be dropped */
}

void hutch_job_cancel(hutch_job *job)
{
    post(job, MSG_CANCEL);
}

void hutch_job_interrupt(hutch_job *job)
{
    post(job, MSG_INTERRUPT);
}

void hutch_job_free(hutch_job *job)
{
    if (!job)
        return;
    fd_close(&job->signal_fd[0]);
    fd_close(&job->signal_fd[1]);
    buffer_free(&job->record);
    buffer_free(&job->program);
    buffer_free(&job->tools);
    free(job);
}

const char *hutch_result_status(const hutch_result *result)
{
    return status_name(result->result.outcome.status);
}

int hutch_result_exit_code(const hutch_result *result)
{
    return result->result.outcome.exit_code;
}

int hutch_result_signal(const hutch_result *result)
{
    return result->result.outcome.signal;
}

int hutch_result_truncated(const hutch_result *result)
{
    return result->result.outcome.truncated;
}

int hutch_result_session_ended(const hutch_result *result)
{
    return result->result.outcome.session_ended;
}

int hutch_result_rolled_back(const hutch_result *result)
{
    return result->result.outcome.rolled_back == ROLLBACK_DONE;
}

const char *hutch_result_value(const hutch_result *result)
{
    return result->result.value.size > 0 ? result->result.value.data : NULL;
}

const char *hutch_result_error(const hutch_result *result, const char *part)
{
    return record_text(record_of(&result->result.exception), part);
}

const char *hutch_result_output(const hutch_result *result, hutch_stream stream, size_t *size)
{
    const struct buffer *bytes = stream == HUTCH_STDERR ? &result->result.err : &result->result.out;
    if (size)
        *size = bytes->size;
    return buffer_text(bytes);
}

uint64_t hutch_result_wall_us(const hutch_result *result)
{
    return result->result.outcome.wall_us;
}

uint64_t hutch_result_cpu_us(const hutch_result *result)
{
    return result->result.outcome.cpu_us;
}

uint64_t hutch_result_peak_memory_bytes(const hutch_result *result)
{
    return result->result.outcome.peak_memory_bytes;
}

const char *hutch_result_file(const hutch_result *result, size_t index, const char **data, size_t *size)
{
    if (index >= result->file_count)
        return NULL;
    if (data)
        *data = result->files[index].data;
    if (size)
        *size = result->files[index].size;
    return result->files[index].name;
}

const char *hutch_result_json(hutch_result *result)
{
    if (result->json.size == 0)
        result_write_json(&result->result, record_of(&result->ready), &result->json);
    return result->json.failed ? NULL : result->json.data;
}

void hutch_result_free(hutch_result *result)
{
    if (!result)
        return;
    result_free(&result->result);
    buffer_free(&result->ready);
    buffer_free(&result->json);
    free(result->files);
    free(result);
}
