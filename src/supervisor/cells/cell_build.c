/* From an empty cell to a guest that is inspected and ready, and that guest's messages afterwards. */
#include "base/cleanup.h"
#include "supervisor/cells/input_file.h"
#include "supervisor/cells/pool.h"
#include "untrusted/guest_frames.h"
#include "untrusted/spool.h"
#include "untrusted/text.h"

#include <event2/event.h>
#include <fcntl.h>
#include <sys/socket.h>

#define STARTUP_OUTPUT_MAX_BYTES ((size_t)1 << 20)

/* What preloads and the agent's warm-up run printed is no part of any run. */
static void discard_output(const struct cell *cell)
{
    char chunk[16 * 1024];
    for (int stream = STDOUT_FILENO; stream <= STDERR_FILENO; stream++)
        for (int i = 0; i < 64 && read(cell->stream_fd[stream], chunk, sizeof chunk) == sizeof chunk; i++)
            continue;
}

/* Does nothing until the guest has said that it is ready, and the driver has all that it needs to check that.
 */
static int try_to_become_ready(struct cell *cell, struct error *err)
{
    struct pool *pool = cell->pool;
    int checked =
        cell->state == CELL_FORKING && cell->python_version[0] ? pool->driver->ops->inspect(cell, err) : 0;
    if (checked <= 0)
        return checked;
    if (pool->limiter->ops->attach(cell->limits, &cell->guest, err) < 0)
        return -1;
    discard_output(cell);
    event_del(cell->timer);
    cell->state = CELL_READY;
    pool_cell_ready(pool, cell->python_version);
    if (cell->user)
        cell->handlers->ready(cell->user);
    return 0;
}

static void take_first_frame(struct cell *cell, const struct frame *frame)
{
    struct error err;
    if (frame->header.type == MSG_GUEST_REFUSED) {
        buffer_add(&cell->refusal, frame->data, cell->refusal.size ? 0 : frame->header.size);
        return;
    }
    if (cell->is_exiting)
        return;
    text_format(cell->python_version, sizeof cell->python_version, "%.*s", (int)frame->header.size,
                frame->data);
    if (try_to_become_ready(cell, &err) < 0)
        cell_fail(cell, &err);
}

static enum admission on_header(void *context, const struct frame_header *header)
{
    struct cell *cell = context;
    if (cell->state == CELL_FORKING)
        return guest_may_send(header, PHASE_SPARE) ? ADMIT_KEEP : ADMIT_REFUSE;
    return cell->user ? cell->handlers->admit(cell->user, header) : ADMIT_REFUSE;
}

static void on_frame(void *context, const struct frame *frame)
{
    struct cell *cell = context;
    if (!guest_frame_valid(frame))
        return;
    if (cell->state == CELL_FORKING)
        take_first_frame(cell, frame);
    else if (cell->user)
        cell->handlers->frame(cell->user, frame);
}

/* A guest may close or spoil its socket. Then only its parent can tell us how it ended. */
static void on_closed(void *context)
{
    struct cell *cell = context;
    link_free(cell->control);
    cell->control = NULL;
    if (cell->user && cell->state == CELL_READY)
        cell->handlers->frame(cell->user, NULL);
}

/* The pipes are the guest's user's, so that it can open /dev/stdout. */
static int open_streams(struct cell *cell, struct fds *given)
{
    int result = 0;
    cell_act_as_guest(cell, true);
    for (int i = 0, ends[2]; i < 3 && result == 0 && (result = pipe2(ends, O_CLOEXEC)) == 0; i++) {
        cell->stream_fd[i] = ends[i == 0];
        fds_add(given, ends[i != 0]);
        result = fcntl(cell->stream_fd[i], F_SETFL, O_NONBLOCK);
    }
    cell_act_as_guest(cell, false);
    if (result < 0)
        return -1;
    cell->spool_fd = spool_create();
    fds_add(given, input_file_or_spool(cell));
    return fds_valid(given);
}

static int open_control(struct cell *cell, struct fds *given)
{
    static const struct link_handlers handlers = { on_header, on_frame, on_closed };
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return -1;
    fds_add(given, ends[1]);
    if (!(cell->control = link_new(cell->pool->events, ends[0], ends[0], &handlers, cell)))
        return -1;
    if (cell->config.fresh) {
        link_put(cell->control, 0, MSG_GUEST_COMMAND, cell->command.data, cell->command.size);
        link_flush(cell->control);
    }
    return 0;
}

int cell_fork_guest(struct cell *cell, struct fds *fds, struct error *err)
{
    bool in_demand = pool_is_behind(cell->pool);
    cell->copy_ahead_bytes = in_demand ? 0 : templates_copy_ahead_bytes(cell->pool, cell);
    const struct packet packet = { .type = PACKET_FORK,
                                   .cell = cell->id,
                                   .config = cell->config,
                                   .tag = cell->tag,
                                   .in_demand = in_demand,
                                   .copy_ahead_bytes = cell->copy_ahead_bytes };
    cell->state = CELL_FORKING;
    if (open_streams(cell, fds) < 0 || open_control(cell, fds) < 0)
        return error_errno(err, ERROR_SANDBOX, "cannot open a cell's streams");
    for (size_t i = 0; i < cell->cgroup_entries.count; i++)
        fds_add(fds, fd_take(&cell->cgroup_entries.fd[i]));
    return makers_send(cell->pool->makers, cell_maker(cell), &packet, fds, err);
}

static int explain_early_exit(struct cell *cell, struct error *err)
{
    AUTO_BUFFER struct buffer output = { 0 };
    struct usage usage = { 0 };
    cell->is_exiting = true;
    if (cell->control)
        link_drain(cell->control);
    if (cell->refusal.size > 0) {
        *err = (struct error){ ERROR_OPTION };
        return text_append_lines(err, cell->refusal.data, cell->refusal.size, "\n");
    }
    if (!cell->pool->limiter->samples && cell_measure(cell, &usage) == 0 && usage.out_of_memory)
        return error_set(err, ERROR_OPTION, "the interpreter ran out of memory as it started; raise memory");
    buffer_read_all(&output, cell->stream_fd[STDERR_FILENO], STARTUP_OUTPUT_MAX_BYTES);
    /* If Python rejects a job's own variables, another cell would not help. */
    if (cell->is_reserved && output.size > 0)
        error_set(err, ERROR_OPTION, "env: the interpreter does not start with these variables");
    else
        error_set(err, ERROR_SANDBOX, "the interpreter ended before it was ready");
    text_quote_log(err, &output);
    return -1;
}

static int pass_to_driver(struct cell *cell, const struct packet *packet, struct fds *fds, struct error *err)
{
    const struct cell_driver_ops *driver = cell->pool->driver->ops;
    if (!cell->driver_state || !driver->take_packet)
        return 0;
    return driver->take_packet(cell, packet, fds, err) < 0 ? -1 : try_to_become_ready(cell, err);
}

void cell_take_packet(struct cell *cell, const struct packet *packet, struct fds *fds)
{
    struct error err;
    int result = 0;
    if (packet->type == PACKET_FORKED)
        cell->guest_pid = packet->pid;
    else if (packet->type == PACKET_FAILED && cell->state < CELL_READY)
        cell_fail(cell, &packet->error);
    else if (packet->type == PACKET_EXITED && cell->user && cell->state >= CELL_READY)
        cell->handlers->exited(cell->user, packet);
    else if (packet->type == PACKET_EXITED && cell->state <= CELL_READY)
        result = explain_early_exit(cell, &err);
    else
        result = pass_to_driver(cell, packet, fds, &err);
    if (result < 0)
        cell_fail(cell, &err);
}

void cell_build(struct cell *cell)
{
    struct error err;
    cell->state = CELL_BUILDING;
    if (cell->pool->driver->ops->create(cell, &err) < 0)
        cell_fail(cell, &err);
}
