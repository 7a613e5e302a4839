/* The cell driver inside gVisor. */
#include "base/cleanup.h"
#include "base/files.h"
#include "environment/proxy_port.h"
#include "gvisor/gvisor.h"
#include "gvisor/inside.h"
#include "protocol/layout.h"
#include "supervisor/cells/backend.h"

#include <event2/event.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>

#define TEMPLATE_DISK_BYTES (UINT64_C(128) << 20)
#define NOBODY 65534

struct gvisor_driver {
    struct cell_driver driver;
    struct cell_mounts template; /* its descriptor of the kernel's root is this driver's own */
};

struct gvisor_cell {
    struct cell_mounts mounts;
    int init_socket_fd;
    struct event *init_spoke;
    struct identity agent; /* who we were before act_as_guest() */
};

static void take_proxy_port(struct cell *cell, const struct packet *packet, struct fds *fds)
{
    if (packet->type == PACKET_PROXY_PORT && fds->count == 1 && cell->state == CELL_FORKING &&
        cell->proxy_port_fd < 0)
        cell->proxy_port_fd = proxy_port_listen_on(fd_take(&fds->fd[0]));
}

static void on_init_socket(evutil_socket_t fd, short what, void *context)
{
    struct cell *cell = context;
    AUTO_FDS struct fds fds = { 0 };
    struct packet packet;
    (void)what;
    int got = packet_receive(fd, &packet, &fds);
    if (got == 0 || (got < 0 && errno != EAGAIN)) {
        event_del(((struct gvisor_cell *)cell->driver_state)->init_spoke);
        cell_died(cell);
    } else if (got > 0 && (packet.type == PACKET_EXITED || packet.type == PACKET_FAILED)) {
        cell_take_packet(cell, &packet, &fds);
    } else if (got > 0) {
        take_proxy_port(cell, &packet, &fds);
    }
}

static int open_handles(struct cell *cell, struct fds *given)
{
    struct gvisor_cell *own = cell->driver_state;
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return -1;
    own->init_socket_fd = ends[0];
    fds_add(given, ends[1]);
    while (given->count < NS_COUNT) /* FORK_KERNEL_ROOT, and the places that are not used */
        fds_add(given, fcntl(own->mounts.kernel_root_fd, F_DUPFD_CLOEXEC, 0));
    cell->workspace_fd = fd_take(&own->mounts.workdir_fd);
    cell->layers_fd = fd_take(&own->mounts.layers_fd);
    own->init_spoke = event_new(cell->pool->events, ends[0], EV_READ | EV_PERSIST, on_init_socket, cell);
    if (fds_valid(given) < 0 || cell->workspace_fd < 0 || !own->init_spoke || fd_set_nonblocking(ends[0]) < 0)
        return -1;
    return event_add(own->init_spoke, NULL);
}

/* The files belong to no cell's user, since a mount in gVisor cannot be made read-only afterwards. */
static int mount_sizes(const struct cell *cell)
{
    char path[64];
    gvisor_cell_path(path, sizeof path, cell->id, GVISOR_CELL_ROOT SIZES_FOLDER);
    if (mount("sizes", path, "tmpfs", MS_NOSUID, SIZES_TMPFS_SETTINGS) < 0 || chown(path, NOBODY, NOBODY) < 0)
        return -1;
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    const struct identity agent = identity_act_as((struct identity){ NOBODY, NOBODY });
    int result = fd < 0 ? -1 : sizes_make_files(fd);
    identity_act_as(agent);
    return result < 0 ? -1 : fd_take(&fd);
}

static int create(struct cell *cell, struct error *err)
{
    const struct cell_mounts *template = &((struct gvisor_driver *)cell->pool->driver)->template;
    AUTO_FDS struct fds given = { 0 };
    struct gvisor_cell *own = cell->driver_state = malloc(sizeof *own);
    if (!own)
        return error_no_memory(err);
    *own = (struct gvisor_cell){ { template->kernel_root_fd, template->plan, cell->id, -1, -1, -1 },
                                 .init_socket_fd = -1 };
    if (cell_open_limits(cell, err) < 0 || cell_mounts_build(&own->mounts, cell->config.disk_bytes, err) < 0)
        return -1;
    if (cell->config.has_own_sizes && cell_take_sizes(cell, mount_sizes(cell), err) < 0)
        return -1;
    if (open_handles(cell, &given) < 0)
        return error_errno(err, ERROR_SANDBOX, "cannot open a cell's handles");
    cell->guest_pid = -1; /* it lives, but only its init reports on it */
    return cell_fork_guest(cell, &given, err);
}

/* The proxy port was sent before the guest existed, but on another socket, which we may not have read yet. */
static int check_proxy_port(struct cell *cell, struct error *err)
{
    AUTO_FDS struct fds fds = { 0 };
    struct packet packet;
    if (!cell->config.networked || cell->proxy_port_fd >= 0)
        return 0;
    if (packet_receive(((struct gvisor_cell *)cell->driver_state)->init_socket_fd, &packet, &fds) > 0)
        take_proxy_port(cell, &packet, &fds);
    return cell->proxy_port_fd >= 0 ? 0 : error_set(err, ERROR_SANDBOX, "cannot open a cell's proxy port");
}

static bool is_in_own_root(const struct cell *cell, pid_t pid)
{
    char path[48], expected[64], root[64] = "";
    text_format(path, sizeof path, "/proc/%d/root", pid);
    gvisor_cell_path(expected, sizeof expected, cell->id, GVISOR_CELL_ROOT);
    return readlink(path, root, sizeof root - 1) > 0 && text_equal(root, expected) &&
           faccessat(AT_FDCWD, expected, W_OK, 0) < 0;
}

/* The cell's own /proc lists its PID namespace, where the guest must be number 2, with one user mapped. */
static bool has_own_namespaces(const struct cell *cell)
{
    char path[64], map[128], *at = map;
    gvisor_cell_path(path, sizeof path, cell->id, GVISOR_CELL_ROOT "/proc/" GUEST_PID_TEXT "/uid_map");
    if (file_read_at(AT_FDCWD, path, map, sizeof map) < 0 || strtoul(at, &at, 10) != GUEST_ID)
        return false;
    uid_t user = cell_mounts_user(&((struct gvisor_cell *)cell->driver_state)->mounts);
    return strtoul(at, &at, 10) == user && strtoul(at, &at, 10) == 1;
}

static int check_privileges(pid_t pid, struct error *err)
{
    static const char *const lines[] = { "\nCapPrm:\t0000000000000000\n", "\nCapBnd:\t0000000000000000\n",
                                         "\nSeccomp:\t2\n" };
    char status[GVISOR_STATUS_BYTES];
    gvisor_read_status(pid, status);
    for (size_t i = 0; i < COUNT_OF(lines); i++)
        if (!strstr(status, lines[i]))
            return error_set(err, ERROR_UNAVAILABLE, "a new guest is not confined: its %.*s is wrong",
                             (int)strcspn(lines[i] + 1, ":"), lines[i] + 1);
    /* Releases that do not show this line have no set-id programs, and keep no_new_privs on for every
     * process. */
    if (file_field(status, "NoNewPrivs:", 1) != 1)
        return error_set(err, ERROR_UNAVAILABLE, "a new guest is not confined: its NoNewPrivs is wrong");
    return 0;
}

static bool has_low_rlimits(const struct cell *cell, pid_t pid)
{
    uid_t user = cell_mounts_user(&((struct gvisor_cell *)cell->driver_state)->mounts);
    struct rlimit files, tasks;
    return prlimit(pid, RLIMIT_NOFILE, NULL, &files) == 0 && files.rlim_max <= GVISOR_FILES_MAX &&
           prlimit(pid, RLIMIT_NPROC, NULL, &tasks) == 0 &&
           tasks.rlim_max <= gvisor_process_rlimit(user, cell->config.processes);
}

static int inspect(struct cell *cell, struct error *err)
{
    pid_t pid = gvisor_only_process(cell->limits);
    if (check_proxy_port(cell, err) < 0)
        return -1;
    if (pid == 0 || !is_in_own_root(cell, pid) || !has_own_namespaces(cell))
        return error_set(err, ERROR_SANDBOX,
                         "a new guest is not alone in its cell's root, namespaces and cgroup");
    if (check_privileges(pid, err) < 0)
        return -1;
    if (!has_low_rlimits(cell, pid))
        return error_set(err, ERROR_UNAVAILABLE,
                         "a new guest is not confined: its resource limits are too high");
    cell->guest =
        (struct guest_handles){ NULL, -1, ((struct gvisor_cell *)cell->driver_state)->mounts.writable_fd,
                                !cell->config.fresh };
    return 1;
}

static void interrupt(struct cell *cell)
{
    gvisor_signal(cell->limits, SIGINT, true);
}

/* The init kills what these signals miss, and ends its socket when every process is gone. */
static void kill_cell(struct cell *cell, bool is_last_use)
{
    (void)is_last_use;
    if (cell->state >= CELL_KILLED)
        return;
    gvisor_forbid_forks(cell->limits);
    gvisor_signal(cell->limits, SIGKILL, false);
    shutdown(((struct gvisor_cell *)cell->driver_state)->init_socket_fd, SHUT_WR);
}

static void destroy(struct cell *cell)
{
    struct gvisor_cell *own = cell->driver_state;
    if (own->init_spoke)
        event_free(own->init_spoke);
    fd_close(&own->init_socket_fd);
    cell_mounts_remove(&own->mounts);
    free(own);
}

/* gVisor lets nobody change a pipe's mode or owner afterwards. */
static void act_as_guest(struct cell *cell, bool on)
{
    struct gvisor_cell *own = cell->driver_state;
    uid_t user = cell_mounts_user(&own->mounts);
    own->agent = identity_act_as(on ? (struct identity){ user, user } : own->agent);
}

static void free_driver(struct cell_driver *driver)
{
    struct cell_mounts *template = &((struct gvisor_driver *)driver)->template;
    cell_mounts_remove(template);
    fd_close(&template->kernel_root_fd);
    free(driver);
}

static int prepare_kernel(struct error *err)
{
    if (mount("proc", "/proc", "proc", 0, GVISOR_SMALL_CACHE) < 0)
        return error_errno(err, ERROR_UNAVAILABLE, "cannot mount gVisor's /proc");
    if (chmod("/dev/pts", 0711) < 0)
        return error_errno(err, ERROR_UNAVAILABLE, "cannot keep cells from listing each other's terminals");
    return 0;
}

static int choose_parts(struct pool *pool, struct error *err)
{
    static const struct cell_driver_ops ops = {
        create, inspect, interrupt, kill_cell, destroy, free_driver, .act_as_guest = act_as_guest
    };
    struct gvisor_driver *driver = malloc(sizeof *driver);
    if (!driver)
        return error_no_memory(err);
    *driver = (struct gvisor_driver){
        { &ops, CELL_KIND_GVISOR, "gvisor_factory", "chroot" },
        { open("/", O_RDONLY | O_DIRECTORY | O_CLOEXEC), &pool->environment.plan, 0, -1, -1, -1 },
    };
    pool->driver = &driver->driver;
    if (prepare_kernel(err) < 0 || !(pool->limiter = gvisor_limiter_new(err)))
        return -1;
    return cell_mounts_build(&driver->template, TEMPLATE_DISK_BYTES, err);
}

struct backend *gvisor_prepare_cells(struct sandbox *sandbox, struct buffer *spawner_setup, struct error *err)
{
    return cells_prepare_variant(sandbox, &(struct cells_variant){ .choose_parts = choose_parts },
                                 spawner_setup, err);
}
