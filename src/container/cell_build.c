/* From an order for namespaces to an inspected guest, and the news of both that follows. */
#include "base/cleanup.h"
#include "container/pool.h"
#include "egress/doorway.h"
#include "jail/layout.h"
#include "jail/seccomp.h"
#include "wire/guest.h"
#include "wire/spool.h"

#include <event2/event.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#define STARTUP_OUTPUT_MAX_BYTES ((size_t)1 << 20)

static void take_doorway(struct cell *cell, const struct note *note, struct fds *fds)
{
    if (note->type == NOTE_DOORWAY && fds->count == 1 && cell->state == CELL_FORKING && cell->doorway_fd < 0)
        cell->doorway_fd = doorway_listen_on(fd_take(&fds->fd[0]));
}

/* A slot's init reports on its lifeline until that ends. Returns false at the end. */
static bool hear_init(struct cell *cell)
{
    AUTO_FDS struct fds fds = { 0 };
    struct note note;
    int got = note_receive(cell->init_fd, &note, &fds);
    if (got == 0 || (got < 0 && errno != EAGAIN))
        return false;
    event_add(cell->death, NULL);
    if (got > 0 && (note.type == NOTE_EXITED || note.type == NOTE_FAILED))
        cell_take_note(cell, &note, &fds);
    else if (got > 0)
        take_doorway(cell, &note, &fds);
    return true;
}

static void on_death(evutil_socket_t fd, short what, void *context)
{
    struct cell *cell = context;
    struct error err;
    (void)fd, (void)what;
    if (cell->slot && hear_init(cell))
        return;
    bool expected = cell->state == CELL_KILLED;
    cell->state = CELL_DEAD;
    event_del(cell->timer);
    if (!expected) {
        error_set(&err, ERROR_SANDBOX, "a cell's init was killed from outside");
        cell_fail(cell, &err);
    } else if (cell->user) {
        cell->handlers->dead(cell->user);
    } else {
        cell_free(cell);
    }
}

static void on_refused_call(evutil_socket_t fd, short what, void *context)
{
    struct cell *cell = context;
    char name[32];
    (void)what;
    int refused = seccomp_refuse_next(fd, name, sizeof name);
    if (refused < 0)
        event_del(cell->listener);
    if (refused > 0 && cell->user && cell->state == CELL_READY)
        cell->handlers->refused_call(cell->user, name);
}

/* What preloads and the agent's rehearsal printed is no part of any run. */
static void discard_output(const struct cell *cell)
{
    char chunk[16 * 1024];
    for (int stream = STDOUT_FILENO; stream <= STDERR_FILENO; stream++)
        for (int i = 0; i < 64 && read(cell->stream_fd[stream], chunk, sizeof chunk) == sizeof chunk; i++)
            continue;
}

/* The doorway was sent before the guest existed, but on another socket, which we may not have read yet. */
static int inspect_slot(struct cell *cell, struct error *err)
{
    AUTO_FDS struct fds fds = { 0 };
    struct note note;
    if (cell->terms.networked && cell->doorway_fd < 0 && note_receive(cell->init_fd, &note, &fds) > 0)
        take_doorway(cell, &note, &fds);
    if (cell->terms.networked && cell->doorway_fd < 0)
        return error_set(err, ERROR_SANDBOX, "cannot open a cell's doorway to the proxy");
    return slot_inspect(cell->slot, err);
}

static int inspect(struct cell *cell, struct error *err)
{
    if (cell->slot)
        return inspect_slot(cell, err);
    cell->guest_fd = openat(cell->proc_fd, GUEST_PID_TEXT, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return inspect_guest(cell->guest_fd, &cell->namespaces, &cell->terms, err);
}

static void become_ready(struct cell *cell, const struct frame *frame)
{
    char version[32];
    struct error err;
    text_format(version, sizeof version, "%.*s", (int)frame->header.size, frame->data);
    if (inspect(cell, &err) < 0) {
        cell_fail(cell, &err);
        return;
    }
    if (cell->cgroup && !cgroup_is_entered(cell->cgroup)) {
        error_set(&err, ERROR_UNAVAILABLE, "a new guest is not in its cgroup");
        cell_fail(cell, &err);
        return;
    }
    if (cell->terms.sampled && !cell->slot)
        census_start(&cell->census, cell->proc_fd, cell->workspace_fd, !cell->terms.fresh);
    discard_output(cell);
    event_del(cell->timer);
    cell->state = CELL_READY;
    pool_cell_ready(cell->pool, version);
    if (cell->user)
        cell->handlers->ready(cell->user);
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
        become_ready(cell, frame);
    else if (cell->user)
        cell->handlers->frame(cell->user, frame);
}

/* A guest may close or spoil its socket. Then its parent's word on how it ended is all that we get. */
static void on_closed(void *context)
{
    struct cell *cell = context;
    link_free(cell->control);
    cell->control = NULL;
    if (cell->user && cell->state == CELL_READY)
        cell->handlers->frame(cell->user, NULL);
}

static int open_streams(struct cell *cell, struct fds *given)
{
    for (int i = 0; i < 3; i++) {
        int ends[2];
        if ((cell->slot ? slot_make_pipe(cell->slot, ends) : pipe2(ends, O_CLOEXEC)) < 0)
            return -1;
        cell->stream_fd[i] = ends[i == 0];
        fds_add(given, ends[i != 0]);
        /* The guest is another user if we are root, and must be able to open /dev/stdout. */
        if ((!cell->slot && fchmod(ends[0], 0666) < 0) || fcntl(cell->stream_fd[i], F_SETFL, O_NONBLOCK) < 0)
            return -1;
    }
    cell->spool_fd = spool_create();
    fds_add(given, fcntl(cell->spool_fd, F_DUPFD_CLOEXEC, 0));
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
    if (cell->terms.fresh) {
        link_put(cell->control, 0, MSG_GUEST_COMMAND, cell->command.data, cell->command.size);
        link_flush(cell->control);
    }
    return 0;
}

/* `fds` come as NOTE_BUILT's, and go on as NOTE_FORK's. */
static int put_guest_in(struct cell *cell, struct fds *fds, struct error *err)
{
    bool in_demand = pool_is_behind(cell->pool);
    cell->copy_ahead_bytes = in_demand ? 0 : templates_copy_ahead_bytes(cell->pool, cell);
    const struct note note = { .type = NOTE_FORK,
                               .cell = cell->id,
                               .terms = cell->terms,
                               .in_demand = in_demand,
                               .copy_ahead_bytes = cell->copy_ahead_bytes };
    bool has_doorway = cell->terms.networked && !cell->slot; /* a slot's comes from its init */
    if (fds->count != BUILT_COUNT + (size_t)has_doorway)
        return error_set(err, ERROR_SANDBOX, "out of file descriptors; raise the hard limit (ulimit -Hn)");
    cell->init_fd = fds->fd[BUILT_INIT];
    cell->proc_fd = fds->fd[BUILT_PROC];
    cell->workspace_fd = fds->fd[BUILT_WORKSPACE];
    if (has_doorway)
        cell->doorway_fd = fds->fd[BUILT_COUNT];
    fds->count = NS_COUNT;
    cell->state = CELL_FORKING;
    cell->death = event_new(cell->pool->events, cell->init_fd, EV_READ, on_death, cell);
    if (!cell->death || event_add(cell->death, NULL) < 0 || inspect_namespaces(fds, &cell->namespaces) < 0 ||
        open_streams(cell, fds) < 0 || open_control(cell, fds) < 0)
        return error_errno(err, ERROR_SANDBOX, "cannot open a cell's streams");
    if (cell->slot && slot_open_group(cell->slot, fds) < 0)
        return error_errno(err, ERROR_SANDBOX, "cannot open a cell's cgroups");
    for (size_t i = 0; i < cell->cgroup_entries.count; i++)
        fds_add(fds, fd_take(&cell->cgroup_entries.fd[i]));
    if (nursery_send(cell->pool->nursery, cell_maker(cell), &note, fds, err) < 0)
        return -1;
    if (note.in_demand && !cell->slot)
        cell->network_fd = fd_take(&fds->fd[NS_NET]);
    return 0;
}

static int listen_for_refusals(struct cell *cell, struct fds *fds, struct error *err)
{
    cell->listener_fd = fds->count == 1 ? fd_take(&fds->fd[0]) : -1;
    cell->listener =
        event_new(cell->pool->events, cell->listener_fd, EV_READ | EV_PERSIST, on_refused_call, cell);
    if (cell->listener_fd < 0 || !cell->listener || event_add(cell->listener, NULL) < 0)
        return error_set(err, ERROR_SANDBOX, "cannot listen for refused system calls");
    return 0;
}

static int explain_early_exit(struct cell *cell, struct error *err)
{
    AUTO_BUFFER struct buffer output = { 0 };
    struct usage usage = { 0 };
    if (cell->cgroup && cgroup_measure(cell->cgroup, &usage) == 0 && usage.out_of_memory)
        return error_set(err, ERROR_OPTION, "the interpreter ran out of memory as it started; raise memory");
    buffer_read_all(&output, cell->stream_fd[STDERR_FILENO], STARTUP_OUTPUT_MAX_BYTES);
    /* One that complains of a run's own start-up variables would do so again: that is no fault to retry. */
    if (cell->is_special && output.size > 0)
        error_set(err, ERROR_OPTION, "env: the interpreter does not start with these variables");
    else
        error_set(err, ERROR_SANDBOX, "the interpreter ended before it was ready");
    nursery_quote(err, &output);
    return -1;
}

void cell_take_note(struct cell *cell, const struct note *note, struct fds *fds)
{
    struct error err;
    int result = 0;
    if (note->type == NOTE_BUILT && cell->state == CELL_BUILDING)
        result = put_guest_in(cell, fds, &err);
    else if (note->type == NOTE_FORKED)
        cell->guest_pid = note->pid;
    else if (note->type == NOTE_LISTENER && !cell->listener)
        result = listen_for_refusals(cell, fds, &err);
    else if (note->type == NOTE_FAILED && cell->state < CELL_READY)
        cell_fail(cell, &note->error);
    else if (note->type == NOTE_EXITED && cell->user && cell->state >= CELL_READY)
        cell->handlers->exited(cell->user, note);
    else if (note->type == NOTE_EXITED && cell->state <= CELL_READY)
        result = explain_early_exit(cell, &err);
    if (result < 0)
        cell_fail(cell, &err);
}

/* With no mount namespace to make, this needs no warden. */
static int build_slot(struct cell *cell, struct error *err)
{
    AUTO_FDS struct fds fds = { 0 };
    if (!(cell->slot = slot_new(cell->pool->slots, cell->id, &cell->terms, err)))
        return -1;
    if (slot_open_handles(cell->slot, &fds) < 0)
        return error_errno(err, ERROR_SANDBOX, "cannot open a cell's handles");
    cell->guest_pid = -1; /* it lives, but only its init reports on it */
    return put_guest_in(cell, &fds, err);
}

/* The cgroup is made here while the warden makes the namespaces. */
static int order_namespaces(struct cell *cell, struct error *err)
{
    const struct note note = { .type = NOTE_BUILD, .cell = cell->id, .terms = cell->terms };
    if (nursery_send(cell->pool->nursery, MAKER_WARDEN, &note, NULL, err) < 0)
        return -1;
    return cell->terms.sampled ? 0 : cell_open_cgroup(cell, err);
}

void cell_build(struct cell *cell)
{
    struct error err;
    cell->state = CELL_BUILDING;
    if ((cell->terms.slotted ? build_slot(cell, &err) : order_namespaces(cell, &err)) < 0)
        cell_fail(cell, &err);
}
