/*
 * The default driver: a cell is a set of Linux namespaces.
 *
 *   1. PACKET_BUILD to the factory, which starts an init in new namespaces. The init answers PACKET_BUILT.
 *   2. PACKET_FORK to a template. Its child goes through confine/enter.c, and sends PACKET_CONFINED.
 *   3. PACKET_INSPECT to the factory, which answers where the guest is. Meanwhile the guest gets ready.
 */
#include "base/cleanup.h"
#include "base/process.h"
#include "confine/landlock.h"
#include "confine/seccomp.h"
#include "protocol/layout.h"
#include "supervisor/cells/inspect.h"
#include "supervisor/cells/pool.h"
#include "untrusted/processes.h"

#include <event2/event.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>

enum {
    DEAD_NETWORKS_MAX = 16
};

struct namespaces_driver {
    struct cell_driver driver;
    uint64_t inherited_filters; /* those that hutch itself was started under */
    bool expects_landlock_proof;
    struct fds dead_networks;
};

struct namespaces_cell {
    struct process_set processes;
    int init_fd, guest_fd, listener_fd;
    int mounts_fd; /* keeps the workspace beneath the guests' root, where our Landlock rule is, after the cell
                      dies */
    int network_fd; /* held only in a burst: see drop_network() */
    struct guest_location expected;
    bool is_located;
    struct event *death, *listener;
};

static struct namespaces_driver *driver_of(const struct cell *cell)
{
    return (struct namespaces_driver *)cell->pool->driver;
}

/* The cell's limits are opened while the factory makes its namespaces. */
static int create(struct cell *cell, struct error *err)
{
    const struct packet packet = { .type = PACKET_BUILD, .cell = cell->id, .config = cell->config };
    struct namespaces_cell *own = cell->driver_state = malloc(sizeof *own);
    if (!own)
        return error_no_memory(err);
    *own = (struct namespaces_cell){ { -1, GUEST_PID }, -1, -1, -1, -1, -1 };
    return makers_send(cell->pool->makers, MAKER_FACTORY, &packet, NULL, err) < 0
               ? -1
               : cell_open_limits(cell, err);
}

static void on_death(evutil_socket_t fd, short what, void *cell)
{
    (void)fd, (void)what;
    cell_died(cell);
}

static int take_built(struct cell *cell, struct fds *fds, struct error *err)
{
    struct namespaces_cell *own = cell->driver_state;
    AUTO_CLOSE int sizes_fd =
        cell->config.has_own_sizes && fds->count > BUILT_COUNT ? fds->fd[--fds->count] : -1;
    bool has_overlays = cell->pool->environment.overlays.count > 0;
    if (fds->count != BUILT_COUNT + (size_t)cell->config.networked + has_overlays) {
        if (fds->count > BUILT_INIT)
            process_signal(fds->fd[BUILT_INIT], SIGKILL);
        return error_set(err, ERROR_SANDBOX, "out of file descriptors; raise the hard limit (ulimit -Hn)");
    }
    own->init_fd = fds->fd[BUILT_INIT];
    own->processes.proc_fd = fds->fd[BUILT_PROC];
    cell->workspace_fd = fds->fd[BUILT_WORKSPACE];
    cell->proxy_port_fd = cell->config.networked ? fds->fd[BUILT_COUNT] : -1;
    cell->layers_fd = has_overlays ? fds->fd[fds->count - 1] : -1;
    fds->count = NS_COUNT;
    for (size_t i = 0; i < NS_COUNT; i++) {
        struct stat namespace;
        if (fstat(fds->fd[i], &namespace) < 0)
            return error_errno(err, ERROR_SANDBOX, "cannot read a cell's namespaces");
        own->expected.namespace_inode[i] = namespace.st_ino;
    }
    own->death = event_new(cell->pool->events, own->init_fd, EV_READ, on_death, cell);
    if (!own->death || event_add(own->death, NULL) < 0)
        return error_no_memory(err);
    if (cell->config.has_own_sizes && cell_take_sizes(cell, fd_take(&sizes_fd), err) < 0)
        return -1;
    bool in_burst = pool_is_behind(cell->pool);
    if (cell_fork_guest(cell, fds, err) < 0)
        return -1;
    own->mounts_fd = fd_take(&fds->fd[NS_MOUNT]);
    own->network_fd = in_burst ? fd_take(&fds->fd[NS_NET]) : -1;
    return 0;
}

static void on_refused_call(evutil_socket_t fd, short what, void *context)
{
    struct cell *cell = context;
    char name[32];
    (void)what;
    int refused = seccomp_refuse_next(fd, name, sizeof name);
    if (refused < 0)
        event_del(((struct namespaces_cell *)cell->driver_state)->listener);
    if (refused > 0 && cell->user && cell->state == CELL_READY)
        cell->handlers->refused_call(cell->user, name);
}

static int listen_for_refusals(struct cell *cell, int listener_fd, struct error *err)
{
    struct namespaces_cell *own = cell->driver_state;
    own->listener_fd = listener_fd;
    own->listener = event_new(cell->pool->events, listener_fd, EV_READ | EV_PERSIST, on_refused_call, cell);
    return own->listener && event_add(own->listener, NULL) == 0
               ? 0
               : error_set(err, ERROR_SANDBOX, "cannot listen for refused system calls");
}

static int take_confined(struct cell *cell, struct fds *fds, struct error *err)
{
    struct namespaces_cell *own = cell->driver_state;
    bool has_proof = driver_of(cell)->expects_landlock_proof;
    if (fds->count != (size_t)has_proof + cell->config.explain)
        return error_set(err, ERROR_SANDBOX, "a new guest's descriptors did not arrive");
    if ((has_proof && inspect_landlock(fds->fd[0], err) < 0) ||
        (cell->config.explain && listen_for_refusals(cell, fd_take(&fds->fd[has_proof]), err) < 0))
        return -1;
    own->guest_fd = openat(own->processes.proc_fd, GUEST_PID_TEXT, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (own->guest_fd < 0) /* it has died already, and its parent's report will say why */
        return errno == ENOENT ? 0 : error_errno(err, ERROR_SANDBOX, "cannot inspect a new guest");
    const struct packet packet = { .type = PACKET_INSPECT, .cell = cell->id };
    return makers_send(cell->pool->makers, MAKER_FACTORY, &packet, &(struct fds){ { own->guest_fd }, 1 },
                       err);
}

static int take_packet(struct cell *cell, const struct packet *packet, struct fds *fds, struct error *err)
{
    struct namespaces_cell *own = cell->driver_state;
    if (packet->type == PACKET_BUILT && cell->state == CELL_BUILDING)
        return take_built(cell, fds, err);
    if (cell->state != CELL_FORKING)
        return 0;
    if (packet->type == PACKET_CONFINED && own->guest_fd < 0 && !own->listener)
        return take_confined(cell, fds, err);
    if (packet->type != PACKET_INSPECTED)
        return 0;
    own->is_located = true;
    return inspect_location(&packet->seen, &own->expected, err);
}

static int inspect(struct cell *cell, struct error *err)
{
    const struct namespaces_cell *own = cell->driver_state;
    /* Filters add up, so they are told apart by their number. A forked guest has its template's too. */
    uint64_t filters = driver_of(cell)->inherited_filters + (cell->config.fresh ? 1 : 2);
    if (!own->is_located)
        return 0;
    if (inspect_privileges(own->guest_fd, filters, true, err) < 0 ||
        inspect_rlimits(own->guest_fd, &cell->config, err) < 0)
        return -1;
    cell->guest =
        (struct guest_handles){ &own->processes, own->guest_fd, cell->workspace_fd, !cell->config.fresh };
    return 1;
}

static void interrupt(struct cell *cell)
{
    processes_signal(cell->guest.processes, SIGINT, true);
}

static void close_handles(struct namespaces_cell *own)
{
    if (own->listener)
        event_free(own->listener);
    own->listener = NULL;
    fd_close(&own->listener_fd);
    fd_close(&own->processes.proc_fd);
    fd_close(&own->mounts_fd);
}

static void kill_cell(struct cell *cell, bool is_last_use)
{
    struct namespaces_cell *own = cell->driver_state;
    /* When an init dies the kernel kills its whole namespace, but the guest need not wait for that. */
    if (own->guest_fd >= 0)
        process_signal(own->guest_fd, SIGKILL);
    /* Whoever lets go of a mount last must tear it down, and that should be the init, not us. */
    if (is_last_use) {
        fd_close(&own->guest_fd);
        close_handles(own);
    }
    process_signal(own->init_fd, SIGKILL);
}

static void burst_ended(struct cell_driver *driver)
{
    fds_close(&((struct namespaces_driver *)driver)->dead_networks);
}

/* The kernel takes as long to remove one network namespace as many, so in a burst they go together. */
static void drop_network(const struct cell *cell, int network_fd)
{
    struct namespaces_driver *driver = driver_of(cell);
    if (network_fd >= 0)
        fds_add(&driver->dead_networks, network_fd);
    if (driver->dead_networks.count == DEAD_NETWORKS_MAX || !pool_is_in_burst(cell->pool))
        burst_ended(&driver->driver);
}

static void destroy(struct cell *cell)
{
    struct namespaces_cell *own = cell->driver_state;
    if (own->init_fd >= 0 && cell->state != CELL_DEAD)
        process_signal(own->init_fd, SIGKILL);
    if (own->death)
        event_free(own->death);
    close_handles(own);
    fd_close(&own->guest_fd);
    fd_close(&own->init_fd);
    drop_network(cell, own->network_fd);
    free(own);
}

static void free_driver(struct cell_driver *driver)
{
    burst_ended(driver);
    free(driver);
}

struct cell_driver *namespaces_driver_new(struct error *err)
{
    static const struct cell_driver_ops ops = {
        create, inspect, interrupt, kill_cell, destroy, free_driver, take_packet, .burst_ended = burst_ended
    };
    uint64_t filters;
    if (inspect_own_filters(&filters, err) < 0)
        return NULL;
    struct namespaces_driver *driver = malloc(sizeof *driver);
    if (!driver) {
        error_no_memory(err);
        return NULL;
    }
    *driver = (struct namespaces_driver){
        { &ops, CELL_KIND_NAMESPACES, "factory", "mount_namespace", .has_cheap_cells = true },
        .inherited_filters = filters,
        .expects_landlock_proof = landlock_has_proof(),
    };
    return &driver->driver;
}
