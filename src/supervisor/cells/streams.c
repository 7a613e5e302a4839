#include "supervisor/cells/streams.h"

#include "base/cleanup.h"
#include "supervisor/cells/pool.h"
#include "untrusted/spool.h"

#include <event2/event.h>

enum {
    CHUNK_BYTES = 64 * 1024,
    PIPE_MAX_BYTES = 1024 * 1024, /* the most that a guest can make a pipe hold */
};

size_t streams_charge(struct streams *streams, size_t size)
{
    size_t fits = size < streams->output_left ? size : (size_t)streams->output_left;
    streams->output_left -= fits;
    if (fits < size)
        streams->overflowed(streams->context);
    return fits;
}

static void pass_on(struct streams *streams, int stream, const char *bytes, size_t size)
{
    size_t fits = streams_charge(streams, size);
    if (fits > 0)
        job_send(streams->job, stream == STDOUT_FILENO ? MSG_STDOUT : MSG_STDERR, bytes, fits);
}

static void read_output(struct streams *streams, int stream, size_t max_bytes)
{
    char chunk[CHUNK_BYTES];
    while (max_bytes > 0) {
        size_t wanted = max_bytes < sizeof chunk ? max_bytes : sizeof chunk;
        ssize_t got = read(streams->cell->stream_fd[stream], chunk, wanted);
        if (got == 0)
            event_del(streams->events[stream]);
        if (got > 0)
            pass_on(streams, stream, chunk, (size_t)got);
        max_bytes = got == (ssize_t)wanted ? max_bytes - wanted : 0;
    }
}

static void end_input(struct streams *streams)
{
    event_del(streams->events[STDIN_FILENO]);
    fd_close(&streams->cell->stream_fd[STDIN_FILENO]);
    streams->input_size = 0;
    streams->more_input = false;
}

static void write_input(struct streams *streams)
{
    while (streams->input_size > 0) {
        ssize_t written = write(streams->cell->stream_fd[STDIN_FILENO], streams->input, streams->input_size);
        if (written < 0 && errno == EAGAIN && event_add(streams->events[STDIN_FILENO], NULL) == 0)
            return;
        if (written < 0) {
            end_input(streams);
            return;
        }
        streams->input += written;
        streams->input_size -= (size_t)written;
    }
    if (streams->more_input)
        job_send(streams->job, MSG_STDIN_TAKEN, NULL, 0);
    else
        end_input(streams);
}

static void on_ready(evutil_socket_t fd, short what, void *context)
{
    struct streams *streams = context;
    if (what & EV_WRITE)
        write_input(streams);
    else
        read_output(streams, fd == streams->cell->stream_fd[STDOUT_FILENO] ? STDOUT_FILENO : STDERR_FILENO,
                    CHUNK_BYTES);
}

int streams_open(struct streams *streams)
{
    for (int i = 0; i < 3; i++) {
        short what = i == STDIN_FILENO ? EV_WRITE : EV_READ | EV_PERSIST;
        streams->events[i] =
            event_new(streams->cell->pool->events, streams->cell->stream_fd[i], what, on_ready, streams);
        if (!streams->events[i])
            return -1;
    }
    return 0;
}

void streams_close(struct streams *streams)
{
    for (int i = 0; i < 3; i++)
        if (streams->events[i])
            event_free(streams->events[i]);
    buffer_free(&streams->held);
    *streams = (struct streams){ 0 };
}

void streams_start(struct streams *streams)
{
    const struct request *request = &streams->job->request;
    streams->output_left = request->limits.output_bytes;
    /* Other input is a file: see input_file.h for a run's. A snippet's goes to the agent with its code. */
    if (request->open_stdin && request->type == MSG_RUN) {
        streams->input = request->input.data;
        streams->input_size = request->input.size;
        streams->more_input = true;
    }
    write_input(streams);
    event_add(streams->events[STDOUT_FILENO], NULL);
    event_add(streams->events[STDERR_FILENO], NULL);
}

void streams_add_input(struct streams *streams, const struct frame *frame)
{
    if (!streams->more_input || streams->input_size > 0)
        return;
    buffer_free(&streams->held);
    buffer_add(&streams->held, frame->data, frame->header.size);
    streams->input = streams->held.data;
    streams->input_size = streams->held.size;
    streams->more_input = streams->held.size > 0;
    write_input(streams);
}

static void empty_spool(struct streams *streams, bool final)
{
    const struct cell *cell = streams->cell;
    char bytes[SPOOL_CAPACITY];
    size_t ahead_in_pipe;
    size_t size = spool_take(cell->spool_fd, cell->stream_fd[STDOUT_FILENO], final, bytes, &ahead_in_pipe);
    if (size == 0)
        return;
    read_output(streams, STDOUT_FILENO, ahead_in_pipe);
    pass_on(streams, STDOUT_FILENO, bytes, size);
}

void streams_poll(struct streams *streams)
{
    empty_spool(streams, false);
}

void streams_finish(struct streams *streams)
{
    read_output(streams, STDOUT_FILENO, PIPE_MAX_BYTES);
    empty_spool(streams, true);
    read_output(streams, STDERR_FILENO, PIPE_MAX_BYTES);
    event_del(streams->events[STDOUT_FILENO]);
    event_del(streams->events[STDERR_FILENO]);
}
