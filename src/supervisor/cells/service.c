#include "base/cleanup.h"
#include "supervisor/cells/run.h"
#include "untrusted/guest_frames.h"

#include <sys/socket.h>

const char *service_obstacle(const struct run *run)
{
    if (!text_equal(run->pool->options->isolation, "wasm"))
        return NULL;
    return "wasm isolation has no processes, so it runs no commands, and its files can only be read, written "
           "and listed in the working folder; use another isolation";
}

static struct operation *find(const struct run *run, uint32_t id)
{
    struct operation *each;
    TAILQ_FOREACH (each, &run->service.operations, in_service)
        if (each->id == id && each->is_sent)
            break;
    return each;
}

static enum admission on_header(void *context, const struct frame_header *header)
{
    struct operation *operation = find(context, header->job);
    if (!guest_may_send(header, PHASE_SERVICE))
        return ADMIT_REFUSE;
    if (header->type == MSG_GUEST_READY || header->type == MSG_SERVICE_PROCESS_ENDED)
        return ADMIT_KEEP;
    return operation ? operation_admit(operation, header) : ADMIT_REFUSE;
}

static void on_frame(void *context, const struct frame *frame)
{
    struct run *run = context;
    struct operation *operation = find(run, frame->header.job);
    if (!guest_frame_valid(frame))
        return;
    if (frame->header.type == MSG_GUEST_READY) {
        run->service.is_ready = true;
        service_advance(run);
    } else if (frame->header.type == MSG_SERVICE_PROCESS_ENDED) {
        session_note_process_ended(run);
    } else if (operation) {
        operation_take(operation, frame);
    }
}

void service_close(struct service *service)
{
    link_free(service->link);
    service->link = NULL;
    service->is_ready = false;
    service->background_count = 0;
}

/* What it had started is left to be paused with the session. The next operation starts another service. */
static void on_closed(void *context)
{
    struct run *run = context;
    struct error err;
    bool had_started = run->service.is_ready;
    if (session_check(run) < 0)
        return;
    service_close(&run->service);
    error_set(&err, ERROR_OPTION,
              "the session cannot start the process that serves its commands and files; raise processes or "
              "memory");
    operations_end(run, &(struct outcome){ .status = STATUS_CRASHED }, had_started ? NULL : &err);
    session_settle(run);
}

/* If the interpreter has not yet read all that it was sent, the next tick tries again. */
static void start(struct run *run)
{
    static const struct link_handlers handlers = { on_header, on_frame, on_closed };
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0) {
        run_abort(run, "make a socket for the guest");
        return;
    }
    AUTO_CLOSE int own_fd = ends[0], far_fd = ends[1];
    if (link_send_descriptors(run->cell->control, MSG_GUEST_START_SERVICE, "", 1,
                              &(struct fds){ { far_fd }, 1 }) < 0)
        return;
    int fd = fd_take(&own_fd);
    if (!(run->service.link = link_new(run->pool->events, fd, fd, &handlers, run)))
        run_abort(run, "make a socket for the guest");
}

void service_advance(struct run *run)
{
    struct service *service = &run->service;
    struct operation *each;
    if (!service->link && service->operation_count > 0 && run->state == RUN_IDLE && run->cell->control)
        start(run);
    TAILQ_FOREACH (each, &service->operations, in_service)
        if (service->is_ready && !each->is_sent && run->state != RUN_ENDING)
            operation_send(each);
}
