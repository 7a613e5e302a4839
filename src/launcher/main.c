#include "launcher/main.h"

#include "base/cleanup.h"
#include "base/files.h"
#include "base/process.h"
#include "client/launch.h"
#include "protocol/frames.h"

#include <sys/socket.h>

static bool receive(int server_fd, struct launcher_request *request)
{
    return TEMP_FAILURE_RETRY(recv(server_fd, request, sizeof *request, MSG_TRUNC)) == sizeof *request;
}

static int send_open(int fd, const struct options *options, struct error *err)
{
    AUTO_BUFFER struct buffer record = { 0 };
    options_save(options, &record);
    if (record.failed)
        return error_no_memory(err);
    struct frame_header header = { .size = (uint32_t)record.size, .type = MSG_OPEN };
    if (file_write_all(fd, &header, sizeof header) < 0 || file_write_all(fd, record.data, record.size) < 0)
        return error_errno(err, ERROR_SANDBOX, "the supervisor has gone");
    return 0;
}

static void stop(struct supervisor_process *supervisor)
{
    if (supervisor->pid > 0)
        supervisor_stop(supervisor);
}

/* Returns the connection. */
static int start(struct supervisor_process *supervisor, const struct options *options, struct error *err)
{
    if (supervisor_launch(supervisor, &(struct launcher){ .program = PROCESS_SELF }, err) < 0)
        return -1;
    AUTO_CLOSE int fd = supervisor_connect(supervisor, err);
    if (fd >= 0 && send_open(fd, options, err) == 0)
        return fd_take(&fd);
    stop(supervisor);
    return -1;
}

static void answer_start(int server_fd, struct supervisor_process *supervisor, struct options options,
                         bool is_first)
{
    struct error err = { .kind = ERROR_NONE };
    /* The first tenant's Sandbox also runs the health probe, which must not wait for a slot. */
    options.concurrency += is_first;
    AUTO_CLOSE int fd = start(supervisor, &options, &err);
    fds_send(server_fd, &err, sizeof err, fd < 0 ? NULL : &(struct fds){ { fd }, 1 });
}

void launcher_serve(int server_fd, const struct options *options, size_t count)
{
    struct launcher_request request;
    if (!receive(server_fd, &request) || request.action != LAUNCHER_SET_TENANTS || request.number == 0 ||
        request.number > LAUNCHER_TENANTS_MAX)
        return;
    const size_t total = request.number * count;
    struct supervisor_process *supervisors = calloc(total, sizeof *supervisors);
    if (!supervisors)
        return;
    while (receive(server_fd, &request) && request.number < total &&
           (request.action == LAUNCHER_START || request.action == LAUNCHER_STOP)) {
        stop(&supervisors[request.number]);
        if (request.action == LAUNCHER_START)
            answer_start(server_fd, &supervisors[request.number], options[request.number % count],
                         request.number == 0);
    }
    for (size_t i = 0; i < total; i++)
        stop(&supervisors[i]);
    free(supervisors);
}
