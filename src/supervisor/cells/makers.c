#include "supervisor/cells/makers.h"

#include "base/cleanup.h"
#include "base/watch.h"
#include "untrusted/text.h"

#include <event2/event.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>

/* The templates share their limits. They hold their modules, and the page tables of every cell that they
 * fork. */
#define TEMPLATE_EXTRA_MEMORY_BYTES (UINT64_C(2) << 30)
#define TEMPLATE_DISK_BYTES (UINT64_C(128) << 20)
#define TEMPLATE_PROCESSES 512
#define ROOT_TIMEOUT_MS (300 * 1000)

struct makers {
    struct makers_setting setting;
    pid_t factory;
    struct event *packets[MAKER_COUNT];
    struct event *output; /* the template's */
    struct buffer last_output;
    struct cell_limits *template_limits;
};

static bool read_output(struct makers *makers)
{
    struct buffer *kept = &makers->last_output;
    char chunk[16 * 1024];
    ssize_t got = read(event_get_fd(makers->output), chunk, sizeof chunk);
    if (got == 0)
        event_del(makers->output);
    if (got <= 0)
        return false;
    buffer_drop_front(kept, kept->size > TEXT_QUOTED_BYTES ? kept->size - TEXT_QUOTED_BYTES : 0);
    buffer_add(kept, chunk, (size_t)got);
    return true;
}

static void on_output(evutil_socket_t fd, short what, void *makers)
{
    (void)fd, (void)what;
    read_output(makers);
}

static void explain_end(struct makers *makers, enum maker maker, struct error *err)
{
    struct packet packet;
    AUTO_FDS struct fds fds = { 0 };
    /* A step that failed before the first template ran is reported on the cell factory's socket. The Sandbox
     * outlives a warm template, so for one of those the packets there must stay unread. */
    while (maker <= MAKER_TEMPLATE &&
           packet_receive(event_get_fd(makers->packets[MAKER_FACTORY]), &packet, &fds) > 0) {
        fds_close(&fds);
        if (packet.type == PACKET_FAILED) {
            *err = packet.error;
            return;
        }
    }
    error_set(err, ERROR_SANDBOX,
              maker == MAKER_FACTORY ? "the Sandbox's cell factory died" : "the template interpreter died");
    if (maker == MAKER_FACTORY)
        return;
    for (int i = 0; makers->output && i < 8 && read_output(makers); i++)
        continue;
    text_quote_log(err, &makers->last_output);
}

static enum maker maker_on(const struct makers *makers, int fd)
{
    enum maker maker = MAKER_FACTORY;
    while (!makers->packets[maker] || event_get_fd(makers->packets[maker]) != fd)
        maker++;
    return maker;
}

/* A template has run its preloads, so its error may hold anything. */
static void distrust(struct error *err)
{
    const struct error sent = *err;
    *err = (struct error){ sent.kind == ERROR_OPTION || sent.kind == ERROR_UNAVAILABLE ? sent.kind
                                                                                       : ERROR_SANDBOX };
    text_append_lines(err, sent.text, strlen(sent.text), "\n");
}

static void on_packet(evutil_socket_t fd, short what, void *context)
{
    struct makers *makers = context;
    enum maker from = maker_on(makers, fd);
    AUTO_FDS struct fds fds = { 0 };
    struct packet packet;
    (void)what;
    int got = packet_receive(fd, &packet, &fds);
    if (got < 0 && errno == EAGAIN)
        return;
    if (got <= 0)
        explain_end(makers, from, &packet.error);
    else if (packet.type == PACKET_FAILED)
        distrust(&packet.error);
    if (got <= 0 || (packet.type == PACKET_FAILED && packet.cell == 0))
        makers->setting.handlers->failed(makers->setting.context, from, &packet.error);
    else
        makers->setting.handlers->packet(makers->setting.context, from, &packet, &fds);
}

/* Returns the far end. */
static int open_packets(struct makers *makers, enum maker maker)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return -1;
    if (!(makers->packets[maker] = watch_new(makers->setting.events, ends[0], on_packet, makers)))
        fd_close(&ends[1]);
    return ends[1];
}

static int start_factory(struct makers *makers, struct error *err)
{
    struct limiter *limiter = makers->setting.limiter;
    struct cell_driver *driver = makers->setting.driver;
    AUTO_FDS struct fds given = { { open_packets(makers, MAKER_FACTORY) }, 1 };
    if (fds_valid(&given) < 0 ||
        (limiter->ops->connect_factory && limiter->ops->connect_factory(limiter, &given) < 0) ||
        (driver->ops->connect_factory && driver->ops->connect_factory(driver, &given) < 0))
        return error_errno(err, ERROR_SANDBOX, "cannot prepare the cell factory");
    makers->factory =
        spawner_spawn(makers->setting.spawner, &(struct spawn_request){ SPAWN_BOUNDARY }, &given, NULL, err);
    return makers->factory < 0 ? -1 : 0;
}

struct makers *makers_new(const struct makers_setting *setting, struct error *err)
{
    struct makers *makers = calloc(1, sizeof *makers);
    if (!makers) {
        error_no_memory(err);
        return NULL;
    }
    makers->setting = *setting;
    if (start_factory(makers, err) == 0)
        return makers;
    makers_free(makers);
    return NULL;
}

int makers_await_root(struct makers *makers, struct fds *fds, struct error *err)
{
    struct packet packet;
    int fd = event_get_fd(makers->packets[MAKER_FACTORY]);
    TEMP_FAILURE_RETRY(poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, ROOT_TIMEOUT_MS));
    if (packet_receive(fd, &packet, fds) <= 0)
        return error_set(err, ERROR_SANDBOX, "the Sandbox's cell factory did not start");
    *err = packet.error;
    return packet.type == PACKET_ROOT ? 0 : -1;
}

/* Its streams are pipes, as its guests' will be: Python looks only once at what kind they are. */
static int open_template_streams(struct makers *makers, struct fds *given)
{
    int input[2], output[2];
    if (pipe2(input, O_CLOEXEC) < 0)
        return -1;
    close(input[1]);
    fds_add(given, input[0]);
    if (pipe2(output, O_CLOEXEC) < 0)
        return -1;
    fds_add(given, output[1]);
    makers->output = watch_new(makers->setting.events, output[0], on_output, makers);
    fds_add(given, open_packets(makers, MAKER_TEMPLATE));
    return makers->output ? fds_valid(given) : -1;
}

int makers_start_template(struct makers *makers, uint64_t memory_bytes, struct error *err)
{
    struct limiter *limiter = makers->setting.limiter;
    const struct packet packet = { .type = PACKET_START_TEMPLATE,
                                   .config = { .disk_bytes = TEMPLATE_DISK_BYTES,
                                               .sampled = limiter->samples } };
    const struct limit_values values = { .memory_bytes = memory_bytes + TEMPLATE_EXTRA_MEMORY_BYTES,
                                         .processes = TEMPLATE_PROCESSES };
    AUTO_FDS struct fds given = { 0 };
    if (open_template_streams(makers, &given) < 0)
        return error_errno(err, ERROR_SANDBOX, "cannot prepare the template");
    /* Nobody samples a template. */
    if (!limiter->samples && !(makers->template_limits = limiter->ops->open(limiter, &values, &given, err)))
        return -1;
    return makers_send(makers, MAKER_FACTORY, &packet, &given, err);
}

int makers_fork_template(struct makers *makers, uint8_t index, uint32_t warm_sets)
{
    const struct packet packet = { .type = PACKET_FORK_TEMPLATE,
                                   .config.kind = (uint8_t)makers->setting.driver->kind,
                                   .warm_sets = warm_sets };
    AUTO_FDS struct fds given = { { open_packets(makers, MAKER_TEMPLATE + index) }, 1 };
    struct error ignored;
    if (fds_valid(&given) == 0 && makers_send(makers, MAKER_TEMPLATE, &packet, &given, &ignored) == 0)
        return 0;
    makers_stop_template(makers, index);
    return -1;
}

/* A template exits when its socket closes. */
void makers_stop_template(struct makers *makers, uint8_t index)
{
    watch_free(makers->packets[MAKER_TEMPLATE + index]);
    makers->packets[MAKER_TEMPLATE + index] = NULL;
}

int makers_send(struct makers *makers, enum maker to, const struct packet *packet, const struct fds *fds,
                struct error *err)
{
    /* If the maker has ended, its socket is about to say why. */
    if (packet_send(event_get_fd(makers->packets[to]), packet, fds) == 0 || errno == EPIPE ||
        errno == ECONNRESET)
        return 0;
    return error_errno(err, ERROR_SANDBOX, "cannot reach the %s",
                       to == MAKER_FACTORY ? "cell factory" : "template");
}

void makers_free(struct makers *makers)
{
    if (!makers)
        return;
    spawner_reap(makers->setting.spawner, makers->factory);
    for (size_t i = 0; i < MAKER_COUNT; i++)
        watch_free(makers->packets[i]);
    watch_free(makers->output);
    if (makers->template_limits)
        makers->setting.limiter->ops->close(makers->template_limits);
    buffer_free(&makers->last_output);
    free(makers);
}
