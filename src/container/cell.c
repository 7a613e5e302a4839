#include "container/cell.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/process.h"
#include "container/pool.h"
#include "egress/doorway.h"
#include "jail/layout.h"
#include "jail/seccomp.h"
#include "wire/guest.h"
#include "wire/spool.h"

#include <event2/event.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>

/* Long, since a start may include the import of large preloads on a slow machine. */
#define START_TIMEOUT_US (300 * US_PER_S)
#define DEATH_TIMEOUT_US (30 * US_PER_S)
#define STARTUP_OUTPUT_MAX_BYTES ((size_t)1 << 20)

static void arm(struct cell *cell, uint64_t after_us)
{
    struct timeval span = clock_timeval(after_us);
    event_add(cell->timer, &span);
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    struct cell *cell = context;
    struct error err;
    (void)fd, (void)what;
    if (cell->is_special && cell->state < CELL_READY) {
        error_set(&err, ERROR_OPTION, "env: the interpreter did not start in time with these variables");
        cell_fail(cell, &err);
        return;
    }
    error_set(&err, ERROR_SANDBOX,
              cell->state == CELL_KILLED ? "a killed guest did not die within 30 seconds"
                                         : "the interpreter did not start within 5 minutes");
    pool_reset(cell->pool, &err);
}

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

/* A share of every core or more needs no cap, and the kernel's costs time to set. */
static uint64_t capped_share(const struct cell *cell, uint64_t cpus_milli)
{
    return cpus_milli < cell->pool->cores * MILLI_PER_CPU ? cpus_milli : 0;
}

static int open_cgroup(struct cell *cell, struct error *err)
{
    const struct limits *usual = &cell->pool->options->limits;
    /* The share is capped when a job comes, so that a small one does not slow the start. */
    const struct cgroup_limits limits = {
        .memory_bytes = usual->memory_bytes + cell->pool->view.host.memory_bytes,
        .processes = cell->terms.processes,
        .cpus_milli = usual->cpus_milli < MILLI_PER_CPU ? 0 : capped_share(cell, usual->cpus_milli),
        .pausable = cell->terms.pausable,
    };
    cell->cgroup = cgroup_new(cell->pool->cgroups, cell->id, &limits, &cell->cgroup_entries, err);
    return cell->cgroup ? 0 : -1;
}

/* `fds` come as NOTE_BUILT's, and go on as NOTE_FORK's. */
static int put_guest_in(struct cell *cell, struct fds *fds, struct error *err)
{
    const struct note note = {
        .type = NOTE_FORK, .cell = cell->id, .terms = cell->terms, .in_demand = pool_is_behind(cell->pool)
    };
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
    if (nursery_send(cell->pool->nursery, cell->terms.fresh ? MAKER_WARDEN : MAKER_TEMPLATE, &note, fds,
                     err) < 0)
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

struct cell *cell_new(struct pool *pool, uint32_t id, const struct cell_terms *terms)
{
    struct cell *cell = calloc(1, sizeof *cell);
    struct event *timer = cell ? evtimer_new(pool->events, on_timer, cell) : NULL;
    if (!timer) {
        free(cell);
        return NULL;
    }
    *cell =
        (struct cell){ .pool = pool, .id = id, .terms = *terms, .timer = timer, .stream_fd = { -1, -1, -1 } };
    cell->init_fd = cell->proc_fd = cell->guest_fd = cell->workspace_fd = cell->spool_fd = cell->listener_fd =
        -1;
    cell->doorway_fd = cell->network_fd = -1;
    TAILQ_INSERT_TAIL(&pool->cells, cell, in_pool);
    arm(cell, START_TIMEOUT_US);
    return cell;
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

void cell_expect_within(struct cell *cell, uint64_t span_us)
{
    arm(cell, span_us < START_TIMEOUT_US ? span_us : START_TIMEOUT_US);
}

/* The cgroup is made here while the warden makes the namespaces. */
static int order_namespaces(struct cell *cell, struct error *err)
{
    const struct note note = { .type = NOTE_BUILD, .cell = cell->id, .terms = cell->terms };
    if (nursery_send(cell->pool->nursery, MAKER_WARDEN, &note, NULL, err) < 0)
        return -1;
    return cell->terms.sampled ? 0 : open_cgroup(cell, err);
}

void cell_build(struct cell *cell)
{
    struct error err;
    cell->state = CELL_BUILDING;
    if ((cell->terms.slotted ? build_slot(cell, &err) : order_namespaces(cell, &err)) < 0)
        cell_fail(cell, &err);
}

void cell_fail(struct cell *cell, const struct error *err)
{
    const struct cell_handlers *handlers = cell->handlers;
    struct pool *pool = cell->pool;
    void *user = cell->user;
    /* The user may still have events on the cell's descriptors, so it lets go first. */
    cell->user = NULL;
    cell->is_special = true;
    if (user)
        handlers->failed(user, err);
    cell_discard(cell);
    pool_cell_failed(pool, err);
}

int cell_limit(struct cell *cell, uint64_t memory_bytes, uint64_t cpus_milli, struct error *err)
{
    memory_bytes += cell->pool->view.host.memory_bytes;
    return cell->cgroup ? cgroup_update(cell->cgroup, memory_bytes, capped_share(cell, cpus_milli), err) : 0;
}

int cell_measure(struct cell *cell, uint64_t memory_bytes, struct usage *usage)
{
    if (cell->cgroup)
        return cgroup_measure(cell->cgroup, usage);
    memory_bytes += cell->pool->view.host.memory_bytes;
    if (cell->slot) {
        cell->census.taken_us = clock_now_us(); /* the next look at a paused cell is timed from this */
        return slot_measure(cell->slot, memory_bytes, usage);
    }
    return census_take(&cell->census, memory_bytes, cell->terms.processes, usage);
}

static void signal_processes(const struct cell *cell, int signal_number, bool foreground)
{
    if (cell->slot)
        slot_signal(cell->slot, signal_number, foreground);
    else
        census_signal(cell->proc_fd, signal_number, foreground);
}

void cell_interrupt(const struct cell *cell)
{
    signal_processes(cell, SIGINT, true);
}

int cell_pause(struct cell *cell, bool paused)
{
    if (cell->cgroup)
        return cgroup_pause(cell->cgroup, paused);
    signal_processes(cell, paused ? SIGSTOP : SIGCONT, false);
    return 0;
}

void cell_kill(struct cell *cell)
{
    if (cell->state >= CELL_KILLED)
        return;
    cell->state = CELL_KILLED;
    /* When an init dies the kernel kills its whole namespace, but the guest need not wait for that. */
    if (cell->guest_fd >= 0)
        process_signal(cell->guest_fd, SIGKILL);
    if (cell->slot)
        slot_kill(cell->slot, cell->init_fd);
    else
        process_signal(cell->init_fd, SIGKILL);
    if (cell->cgroup)
        cgroup_release(cell->cgroup);
    arm(cell, DEATH_TIMEOUT_US);
}

static void close_handles(struct cell *cell)
{
    link_free(cell->control);
    cell->control = NULL;
    if (cell->listener)
        event_free(cell->listener);
    cell->listener = NULL;
    int *fds[] = { &cell->workspace_fd, &cell->proc_fd,      &cell->guest_fd,
                   &cell->spool_fd,     &cell->listener_fd,  &cell->stream_fd[0],
                   &cell->stream_fd[1], &cell->stream_fd[2], &cell->doorway_fd };
    for (size_t i = 0; i < COUNT_OF(fds); i++)
        fd_close(fds[i]);
}

void cell_discard(struct cell *cell)
{
    cell->user = NULL;
    if (cell->state == CELL_DEAD || !cell->death) {
        if (cell->init_fd >= 0)
            process_signal(cell->init_fd, SIGKILL);
        cell_free(cell);
        return;
    }
    /* Whoever lets go of a mount last must tear it down, and that should be the init, not us. */
    fd_close(&cell->workspace_fd);
    fd_close(&cell->proc_fd);
    cell_kill(cell);
    close_handles(cell);
}

void cell_free(struct cell *cell)
{
    TAILQ_REMOVE(&cell->pool->cells, cell, in_pool);
    close_handles(cell);
    if (cell->death)
        event_free(cell->death);
    event_free(cell->timer);
    fd_close(&cell->init_fd);
    pool_drop_network(cell->pool, cell->network_fd);
    slot_free(cell->slot);
    fds_close(&cell->cgroup_entries);
    cgroup_free(cell->cgroup);
    buffer_free(&cell->command);
    free(cell);
}
