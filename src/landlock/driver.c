/*
 * The cell driver of landlock isolation: a cell is a folder, and the processes that have its tag.
 *
 *   1. PACKET_BUILD to the broker, which makes the folder and the ruleset, and answers PACKET_BUILT.
 *   2. PACKET_FORK to a template. Its child goes through enter.c, and sends PACKET_CONFINED.
 *   3. Once its processes are dead, PACKET_REMOVE to the broker.
 */
#include "landlock/driver.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/process.h"
#include "base/watch.h"
#include "confine/landlock.h"
#include "confine/scratch.h"
#include "landlock/enter.h"
#include "landlock/layout.h"
#include "supervisor/cells/inspect.h"
#include "untrusted/workspace.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/random.h>
#include <sys/socket.h>

enum {
    WALK_ENTRIES_MAX = 512, /* more would hold up the supervisor, and are left to the broker */
    WALK_GAP_US = 5000,
    REST_PER_WALK = 4, /* so that a guest cannot keep us measuring all the time */
    QUESTION_GAP_US = 50000,
    SWEEP_GAP_US = 500,
    SWEEP_GAP_MAX_US = 50000,
};

static struct landlock_driver *driver_of(const struct cell *cell)
{
    return (struct landlock_driver *)cell->pool->driver;
}

static int tell_broker(const struct cell *cell, enum packet_type type, struct error *err)
{
    const struct landlock_cell *own = cell->driver_state;
    const struct packet packet = { .type = type,
                                   .cell = cell->id,
                                   .config = cell->config,
                                   .tag = cell->tag,
                                   .pid = own->processes.is_alone ? own->processes.guest : 0,
                                   .disk.has_many_files = own->has_many_files };
    return makers_send(cell->pool->makers, MAKER_FACTORY, &packet, NULL, err);
}

/* Kills what is left. Returns false if there is nothing. */
static bool kill_processes(const struct process_set *set)
{
    AUTO_PROCESS_WALK struct process_walk walk = processes_walk(set);
    struct process process;
    bool found = false;
    for (int fd; (fd = processes_next(&walk, &process)) >= 0; close(fd)) {
        process_signal(fd, SIGKILL);
        found = true;
    }
    return found || walk.failed;
}

/*
 * A killed cell may not fork, but a fork that was under way can put its child behind one search of /proc
 * while its parent exits ahead of it. That child cannot do the same, so two empty searches show that the cell
 * is empty.
 */
static void on_sweep(evutil_socket_t fd, short what, void *context)
{
    struct cell *cell = context;
    struct landlock_cell *own = cell->driver_state;
    unsigned empty_searches = 0;
    (void)fd, (void)what;
    while (empty_searches < 2 && !kill_processes(&own->processes))
        empty_searches++;
    own->sweep_gap_us = MIN(own->sweep_gap_us + SWEEP_GAP_US, SWEEP_GAP_MAX_US);
    if (empty_searches == 2)
        cell_died(cell);
    else
        deadline_arm(own->sweep, own->sweep_gap_us);
}

static int create(struct cell *cell, struct error *err)
{
    uint64_t chance;
    if (getrandom(&chance, sizeof chance, 0) != sizeof chance)
        return error_errno(err, ERROR_SANDBOX, "cannot pick a tag for a cell");
    struct landlock_cell *own = cell->driver_state = malloc(sizeof *own);
    if (!own)
        return error_no_memory(err);
    cell->tag = 1 + chance % (TEMPLATE_TAG - 1);
    *own = (struct landlock_cell){ { driver_of(cell)->proc_fd, 0, cell->tag, .is_alone = true },
                                   -1,
                                   -1,
                                   .tasks_at_most = 1,
                                   .sweep = evtimer_new(cell->pool->events, on_sweep, cell) };
    if (!own->sweep)
        return error_no_memory(err);
    return tell_broker(cell, PACKET_BUILD, err) < 0 ? -1 : cell_open_limits(cell, err);
}

static int take_built(struct cell *cell, struct fds *fds, struct error *err)
{
    struct landlock_cell *own = cell->driver_state;
    if (fds->count != CELL_PROXY_PORT + (size_t)cell->config.networked ||
        (cell->workspace_fd = fcntl(fds->fd[CELL_WORKSPACE], F_DUPFD_CLOEXEC, 0)) < 0)
        return error_set(err, ERROR_SANDBOX, "out of file descriptors; raise the hard limit (ulimit -Hn)");
    own->folder_fd = fds->fd[CELL_FOLDER];
    cell->proxy_port_fd = cell->config.networked ? fds->fd[CELL_PROXY_PORT] : -1;
    fds->count = CELL_FORK_FDS;
    return cell_fork_guest(cell, fds, err);
}

static int take_confined(struct cell *cell, pid_t pid, struct fds *fds, struct error *err)
{
    struct landlock_cell *own = cell->driver_state;
    if (fds->count == 0)
        return error_set(err, ERROR_SANDBOX, "a new guest's descriptors did not arrive");
    if (driver_of(cell)->expects_proof && inspect_landlock(fds->fd[0], err) < 0)
        return -1;
    own->processes.guest = pid;
    own->held = *fds;
    fds->count = 0;
    /* If it has died already, its parent's report will say why. */
    own->guest_fd = processes_open(&own->processes, pid);
    return own->guest_fd >= 0 || process_tag(pid) == 0
               ? 0
               : error_errno(err, ERROR_SANDBOX, "cannot find a new guest in its cell");
}

static int take_packet(struct cell *cell, const struct packet *packet, struct fds *fds, struct error *err)
{
    struct landlock_cell *own = cell->driver_state;
    if (packet->type == PACKET_BUILT && cell->state == CELL_BUILDING)
        return take_built(cell, fds, err);
    if (packet->type == PACKET_CONFINED && cell->state == CELL_FORKING && own->held.count == 0)
        return take_confined(cell, packet->pid, fds, err);
    if (packet->type == PACKET_MEASURED) {
        uint64_t now_us = clock_now_us();
        own->reported = packet->disk;
        own->next_question_us = now_us + MAX(QUESTION_GAP_US, now_us - own->asked_us);
    }
    return 0;
}

static int inspect(struct cell *cell, struct error *err)
{
    struct landlock_cell *own = cell->driver_state;
    if (own->guest_fd < 0)
        return 0;
    if (inspect_privileges(own->guest_fd, driver_of(cell)->inherited_filters + 2, false, err) < 0 ||
        inspect_rlimits(own->guest_fd, &cell->config, err) < 0)
        return -1;
    cell->guest = (struct guest_handles){ &own->processes, own->guest_fd, -1, !cell->config.fresh };
    return 1;
}

static void interrupt(struct cell *cell)
{
    processes_signal(cell->guest.processes, SIGINT, true);
}

static void kill_cell(struct cell *cell, bool is_last_use)
{
    struct landlock_cell *own = cell->driver_state;
    (void)is_last_use;
    if (cell->state >= CELL_KILLED)
        return;
    own->processes.is_alone &= own->processes.guest != 0;
    kill_processes(&own->processes);
    deadline_arm(own->sweep, SWEEP_GAP_US);
}

static void destroy(struct cell *cell)
{
    struct landlock_cell *own = cell->driver_state;
    struct error ignored; /* the folder then stays until the Sandbox closes */
    if (own->sweep)
        event_free(own->sweep);
    fd_close(&own->guest_fd);
    fd_close(&own->folder_fd);
    fds_close(&own->held);
    if (cell->pool->makers)
        tell_broker(cell, PACKET_REMOVE, &ignored);
    free(own);
}

/* Only the broker may look at a guest's descriptors. Its answer counts from the next measurement on. */
static void ask_broker(struct cell *cell, uint64_t now_us)
{
    struct landlock_cell *own = cell->driver_state;
    struct error ignored;
    if (own->next_question_us == 0)
        own->next_question_us = now_us + QUESTION_GAP_US;
    if (now_us >= own->next_question_us && cell->pool->makers &&
        tell_broker(cell, PACKET_MEASURE, &ignored) == 0) {
        own->asked_us = now_us;
        own->next_question_us = UINT64_MAX;
    }
}

static struct disk_use measure_disk(struct cell *cell, bool is_exact)
{
    struct landlock_cell *own = cell->driver_state;
    uint64_t most_files = scratch_max_files(cell->config.disk_bytes), began_us = clock_now_us();
    const struct folder_size most = { cell->config.disk_bytes, MIN(most_files, WALK_ENTRIES_MAX) };
    struct folder_size size;
    if (!is_exact && began_us < own->next_walk_us)
        return own->disk;
    bool fits = workspace_fits(own->folder_fd, &most, &size);
    uint64_t now_us = clock_now_us();
    own->next_walk_us = now_us + MAX(WALK_GAP_US, (now_us - began_us) * REST_PER_WALK);
    own->has_many_files = size.entries > most.entries && most.entries < most_files;
    uint64_t bytes = own->has_many_files ? MAX(size.bytes, own->reported.bytes) : size.bytes;
    own->disk = (struct disk_use){ bytes, .is_full = bytes >= most.bytes, .is_partial = own->has_many_files,
                                   .is_over = own->reported.is_over ||
                                              (own->has_many_files ? bytes > most.bytes : !fits) };
    ask_broker(cell, now_us);
    return own->disk;
}

static void add_usage(struct cell *cell, struct usage *usage)
{
    usage->forks_refused += ((struct landlock_cell *)cell->driver_state)->forks_refused;
}

static void on_call(evutil_socket_t fd, short what, void *driver)
{
    (void)fd, (void)what;
    landlock_take_call(driver);
}

/* If the listener is lost, the factory's forks fail, and it reports that. */
static void on_listener_sent(evutil_socket_t fd, short what, void *context)
{
    struct landlock_driver *driver = context;
    AUTO_FDS struct fds sent = { 0 };
    char byte;
    (void)what;
    event_del(driver->broker);
    if (fds_receive(fd, &byte, 1, &sent) == 1 && sent.count == 1)
        driver->listener = watch_new(driver->pool->events, fd_take(&sent.fd[0]), on_call, driver);
}

static void disconnect(struct landlock_driver *driver)
{
    watch_free(driver->broker);
    watch_free(driver->listener);
    driver->broker = driver->listener = NULL;
}

static int connect_factory(struct cell_driver *base, struct fds *fds)
{
    struct landlock_driver *driver = (struct landlock_driver *)base;
    int ends[2];
    disconnect(driver);
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return -1;
    fds_add(fds, ends[1]);
    return (driver->broker = watch_new(driver->pool->events, ends[0], on_listener_sent, driver)) ? 0 : -1;
}

static void free_driver(struct cell_driver *base)
{
    struct landlock_driver *driver = (struct landlock_driver *)base;
    disconnect(driver);
    fd_close(&driver->proc_fd);
    free(driver);
}

struct cell_driver *landlock_driver_new(struct pool *pool, struct error *err)
{
    static const struct cell_driver_ops ops = { create,
                                                inspect,
                                                interrupt,
                                                kill_cell,
                                                destroy,
                                                free_driver,
                                                take_packet,
                                                .measure_disk = measure_disk,
                                                .add_usage = add_usage,
                                                .connect_factory = connect_factory };
    uint64_t filters;
    if (inspect_own_filters(&filters, err) < 0)
        return NULL;
    AUTO_CLOSE int proc_fd = open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct landlock_driver *driver = proc_fd < 0 ? NULL : malloc(sizeof *driver);
    if (!driver) {
        error_errno(err, ERROR_SANDBOX, "cannot open /proc");
        return NULL;
    }
    *driver = (struct landlock_driver){ { &ops, CELL_KIND_LANDLOCK, "broker", .has_cheap_cells = true },
                                        pool,
                                        filters,
                                        landlock_has_proof(),
                                        fd_take(&proc_fd) };
    return &driver->driver;
}
