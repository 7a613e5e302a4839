#include "landlock/broker.h"

#include "base/cleanup.h"
#include "base/files.h"
#include "base/process.h"
#include "confine/scratch.h"
#include "confine/seccomp.h"
#include "environment/proxy_port.h"
#include "factory/factory.h"
#include "landlock/enter.h"
#include "landlock/folders.h"
#include "landlock/layout.h"
#include "untrusted/process_memory.h"
#include "untrusted/workspace.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

static int listen_for_proxy(int folder_fd)
{
    char name[16];
    text_format(name, sizeof name, TCP_PORT_PREFIX "%d", PROXY_PORT_PORT);
    AUTO_CLOSE int fd = broker_bind_abstract(folder_fd, name);
    return fd < 0 || listen(fd, PROXY_PORT_BACKLOG) < 0 ? -1 : fd_take(&fd);
}

static int open_cell(const struct broker *broker, const struct packet *packet, struct fds *built)
{
    int folder_fd = folders_make_cell(broker->top_fd, packet->tag);
    if (folder_fd < 0)
        return -1;
    fds_add(built, rules_for_cell(&broker->rules, folder_fd, broker->proof_fd));
    fds_add(built, openat(folder_fd, "workspace", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    fds_add(built, fcntl(broker->proof_fd, F_DUPFD_CLOEXEC, 0));
    fds_add(built, folder_fd);
    if (packet->config.networked)
        fds_add(built, listen_for_proxy(folder_fd));
    return fds_valid(built);
}

static void build_cell(const struct broker *broker, const struct packet *packet)
{
    AUTO_FDS struct fds built = { 0 };
    struct error err;
    if (open_cell(broker, packet, &built) == 0 &&
        packet_send(FACTORY_PACKETS_FD, &(struct packet){ .type = PACKET_BUILT, .cell = packet->cell },
                    &built) == 0)
        return;
    error_errno(&err, ERROR_SANDBOX, "cannot make a cell's folder in %s", broker->top);
    packet_send_failure(FACTORY_PACKETS_FD, packet->cell, &err);
}

static struct disk_report measure_disk(const struct broker *broker, const struct packet *packet)
{
    const struct process_set set = { broker->proc_fd, packet->pid, packet->tag,
                                     .is_alone = packet->pid != 0 };
    const struct folder_size most = { packet->config.disk_bytes,
                                      scratch_max_files(packet->config.disk_bytes) };
    AUTO_CLOSE int folder_fd =
        packet->disk.has_many_files ? folders_open_cell(broker->top_fd, packet->tag) : -1;
    struct folder_size size = { 0 };
    struct stat file;
    bool is_over = (folder_fd >= 0 && !workspace_fits(folder_fd, &most, &size)) ||
                   fstat(broker->proof_fd, &file) < 0 ||
                   process_memory_removed_files(&set, file.st_dev) > most.bytes;
    return (struct disk_report){ folder_fd >= 0, is_over, size.bytes };
}

/* A guest can make this slow, so a child does it if there can be one. */
static void measure_cell(const struct broker *broker, const struct packet *packet)
{
    pid_t child = process_clone(0);
    if (child <= 0)
        packet_send(FACTORY_PACKETS_FD,
                    &(struct packet){
                        .type = PACKET_MEASURED, .cell = packet->cell, .disk = measure_disk(broker, packet) },
                    NULL);
    if (child == 0)
        _exit(0);
}

/* Returns false when the supervisor has gone. */
static bool take_packet(const struct broker *broker)
{
    AUTO_FDS struct fds fds = { 0 };
    struct packet packet;
    if (packet_receive(FACTORY_PACKETS_FD, &packet, &fds) <= 0)
        return false;
    if (packet.type == PACKET_BUILD)
        build_cell(broker, &packet);
    else if (packet.type == PACKET_MEASURE)
        measure_cell(broker, &packet);
    else if (packet.type == PACKET_REMOVE)
        folders_remove_cell(broker->top_fd, packet.tag);
    else
        return packet_send(broker->factory_fd, &packet, &fds) == 0;
    return true;
}

static bool take_call(const struct broker *broker)
{
    AUTO_FDS struct fds listener = { 0 };
    struct forwarded_call forwarded;
    if (fds_receive(broker->calls_fd, &forwarded, sizeof forwarded, &listener) != sizeof forwarded ||
        listener.count != 1)
        return false;
    broker_answer(broker, listener.fd[0], &forwarded);
    return true;
}

/* Returns false if the factory or the sampler has died. */
static bool reap(const struct broker *broker, int children_fd)
{
    struct signalfd_siginfo ignored;
    (void)!read(children_fd, &ignored, sizeof ignored);
    for (pid_t pid; (pid = waitpid(-1, NULL, WNOHANG | __WALL)) > 0;)
        if (pid == broker->factory || pid == broker->sampler)
            return false;
    return true;
}

int broker_serve(struct broker *broker, struct error *err)
{
    AUTO_CLOSE int children_fd = packet_watch_children();
    struct pollfd waits[] = { { FACTORY_PACKETS_FD, POLLIN, 0 },
                              { broker->calls_fd, POLLIN, 0 },
                              { children_fd, POLLIN, 0 } };
    if (children_fd < 0 || seccomp_install(FILTER_BROKER) < 0)
        return error_errno(err, ERROR_UNAVAILABLE, "cannot confine the broker");
    for (bool goes_on = reap(broker, children_fd);
         goes_on && TEMP_FAILURE_RETRY(poll(waits, COUNT_OF(waits), -1)) > 0;)
        goes_on = (!waits[0].revents || take_packet(broker)) && (!waits[1].revents || take_call(broker)) &&
                  (!waits[2].revents || reap(broker, children_fd));
    return 0;
}
