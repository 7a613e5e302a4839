#include "container/nursery.h"

#include "base/cleanup.h"
#include "base/files.h"
#include "base/process.h"
#include "base/watch.h"
#include "jail/warden.h"
#include "wire/text.h"

#include <event2/event.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

/* The templates share a cgroup. They hold their modules, and the page tables of every cell that they fork. */
#define TEMPLATE_EXTRA_MEMORY_BYTES (UINT64_C(2) << 30)
#define TEMPLATE_DISK_BYTES (UINT64_C(128) << 20)
enum {
    TEMPLATE_PROCESSES = 512,
    QUOTE_MAX_BYTES = 700
};

struct nursery {
    struct event_base *events;
    const struct nursery_handlers *handlers;
    void *context;
    pid_t starter;
    bool slotted;
    int warden_fd;
    struct event *notes[MAKER_COUNT];
    struct event *output; /* the template's */
    struct buffer last_output;
    struct cgroup *template_cgroup;
};

void nursery_quote(struct error *err, const struct buffer *output)
{
    const char *text = buffer_text(output);
    const char *end = text + output->size;
    const char *refusal = strstr(text, "preload: ");
    if (refusal) {
        AUTO_BUFFER struct buffer line = { 0 };
        text_add_printable(&line, refusal, strcspn(refusal, "\n"));
        error_set(err, ERROR_OPTION, "%s", buffer_text(&line));
        return;
    }
    if (output->size > QUOTE_MAX_BYTES)
        text = end - QUOTE_MAX_BYTES;
    while (text < end) {
        AUTO_BUFFER struct buffer line = { 0 };
        const char *stop = memchr(text, '\n', (size_t)(end - text));
        text_add_printable(&line, text, (size_t)((stop ? stop : end) - text));
        error_append(err, "\n  %s", buffer_text(&line));
        text = stop ? stop + 1 : end;
    }
}

static bool read_output(struct nursery *nursery)
{
    struct buffer *kept = &nursery->last_output;
    char chunk[16 * 1024];
    ssize_t got = read(event_get_fd(nursery->output), chunk, sizeof chunk);
    if (got == 0)
        event_del(nursery->output);
    if (got <= 0)
        return false;
    buffer_drop_front(kept, kept->size > QUOTE_MAX_BYTES ? kept->size - QUOTE_MAX_BYTES : 0);
    buffer_add(kept, chunk, (size_t)got);
    return true;
}

static void on_output(evutil_socket_t fd, short what, void *nursery)
{
    (void)fd, (void)what;
    read_output(nursery);
}

static void explain_end(struct nursery *nursery, enum maker maker, struct error *err)
{
    struct note note;
    AUTO_FDS struct fds fds = { 0 };
    /* A step that failed before the first template ran is reported on the warden's socket. The Sandbox
     * outlives a warm template, so for one of those the notes there must stay. */
    while (maker <= MAKER_TEMPLATE &&
           note_receive(event_get_fd(nursery->notes[MAKER_WARDEN]), &note, &fds) > 0) {
        fds_close(&fds);
        if (note.type == NOTE_FAILED) {
            *err = note.error;
            return;
        }
    }
    error_set(err, ERROR_SANDBOX,
              maker == MAKER_WARDEN ? "the Sandbox's warden died" : "the template interpreter died");
    for (int i = 0; nursery->output && i < 8 && read_output(nursery); i++)
        continue;
    nursery_quote(err, &nursery->last_output);
}

static enum maker maker_on(const struct nursery *nursery, int fd)
{
    enum maker maker = MAKER_WARDEN;
    while (!nursery->notes[maker] || event_get_fd(nursery->notes[maker]) != fd)
        maker++;
    return maker;
}

static void on_note(evutil_socket_t fd, short what, void *context)
{
    struct nursery *nursery = context;
    enum maker from = maker_on(nursery, fd);
    AUTO_FDS struct fds fds = { 0 };
    struct note note;
    (void)what;
    int got = note_receive(fd, &note, &fds);
    if (got < 0 && errno == EAGAIN)
        return;
    if (got <= 0)
        explain_end(nursery, from, &note.error);
    if (note.error.kind != ERROR_OPTION && note.error.kind != ERROR_UNAVAILABLE)
        note.error.kind = ERROR_SANDBOX;
    if (got <= 0 || (note.type == NOTE_FAILED && note.cell == 0))
        nursery->handlers->failed(nursery->context, from, &note.error);
    else if (note.type == NOTE_WARDEN && from == MAKER_WARDEN && fds.count == 1 && nursery->warden_fd < 0)
        nursery->warden_fd = fd_take(&fds.fd[0]);
    else
        nursery->handlers->note(nursery->context, from, &note, &fds);
}

/* Returns the far end. */
static int open_notes(struct nursery *nursery, enum maker maker)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return -1;
    if (!(nursery->notes[maker] = watch_new(nursery->events, ends[0], on_note, nursery)))
        fd_close(&ends[1]);
    return ends[1];
}

static int start_warden(struct nursery *nursery, struct error *err)
{
    char *argv[] = { "hutch", WARDEN_COMMAND, NULL };
    char *no_variables[] = { NULL };
    AUTO_CLOSE int notes_fd = open_notes(nursery, MAKER_WARDEN);
    if (notes_fd < 0)
        return error_errno(err, ERROR_SANDBOX, "cannot prepare the warden");
    struct fds given = { { -1, -1, -1, [WARDEN_NOTES_FD] = notes_fd }, WARDEN_NOTES_FD + 1 };
    nursery->starter = process_spawn(PROCESS_SELF, argv, no_variables, &given, err);
    return nursery->starter < 0 ? -1 : 0;
}

struct nursery *nursery_new(struct event_base *events, const struct nursery_handlers *handlers, void *context,
                            struct error *err)
{
    struct nursery *nursery = calloc(1, sizeof *nursery);
    if (!nursery) {
        error_no_memory(err);
        return NULL;
    }
    *nursery =
        (struct nursery){ .events = events, .handlers = handlers, .context = context, .warden_fd = -1 };
    if (start_warden(nursery, err) == 0)
        return nursery;
    nursery_free(nursery);
    return NULL;
}

int nursery_send_plan(struct nursery *nursery, struct record plan, bool has_template, struct error *err)
{
    AUTO_FDS struct fds file = { { memfd_create("plan", MFD_CLOEXEC) }, 1 };
    if (fds_valid(&file) < 0 || file_write_all(file.fd[0], plan.data, plan.size) < 0)
        return error_errno(err, ERROR_SANDBOX, "cannot write the warden's plan");
    nursery->slotted = record_text(plan, "slotted") != NULL;
    return nursery_send(nursery, MAKER_WARDEN,
                        &(struct note){ .type = NOTE_PLAN, .terms.fresh = !has_template }, &file, err);
}

/* Its streams are pipes, as its guests' will be: Python looks only once at what kind they are. */
static int open_template_streams(struct nursery *nursery, struct fds *given)
{
    int input[2], output[2];
    if (pipe2(input, O_CLOEXEC) < 0)
        return -1;
    close(input[1]);
    fds_add(given, input[0]);
    if (pipe2(output, O_CLOEXEC) < 0)
        return -1;
    fds_add(given, output[1]);
    nursery->output = watch_new(nursery->events, output[0], on_output, nursery);
    fds_add(given, open_notes(nursery, MAKER_TEMPLATE));
    return nursery->output ? fds_valid(given) : -1;
}

int nursery_start_template(struct nursery *nursery, const struct cgroup_tree *tree, uint64_t memory_bytes,
                           struct error *err)
{
    const struct note note = {
        .type = NOTE_START_TEMPLATE,
        .terms = { .disk_bytes = TEMPLATE_DISK_BYTES, .sampled = !tree, .slotted = nursery->slotted }
    };
    const struct cgroup_limits limits = { .memory_bytes = memory_bytes + TEMPLATE_EXTRA_MEMORY_BYTES,
                                          .processes = TEMPLATE_PROCESSES };
    AUTO_FDS struct fds given = { 0 };
    if (open_template_streams(nursery, &given) < 0)
        return error_errno(err, ERROR_SANDBOX, "cannot prepare the template");
    if (tree && !(nursery->template_cgroup = cgroup_new(tree, 0, &limits, &given, err)))
        return -1;
    return nursery_send(nursery, MAKER_WARDEN, &note, &given, err);
}

int nursery_fork_template(struct nursery *nursery, uint8_t index, uint32_t warm_sets)
{
    const struct note note = { .type = NOTE_FORK_TEMPLATE,
                               .terms.slotted = nursery->slotted,
                               .warm_sets = warm_sets };
    AUTO_FDS struct fds given = { { open_notes(nursery, MAKER_TEMPLATE + index) }, 1 };
    struct error ignored;
    if (fds_valid(&given) == 0 && nursery_send(nursery, MAKER_TEMPLATE, &note, &given, &ignored) == 0)
        return 0;
    nursery_stop_template(nursery, index);
    return -1;
}

/* A template exits when its socket closes. */
void nursery_stop_template(struct nursery *nursery, uint8_t index)
{
    watch_free(nursery->notes[MAKER_TEMPLATE + index]);
    nursery->notes[MAKER_TEMPLATE + index] = NULL;
}

int nursery_send(struct nursery *nursery, enum maker to, const struct note *note, const struct fds *fds,
                 struct error *err)
{
    /* If the maker has ended, its socket is about to say why. */
    if (note_send(event_get_fd(nursery->notes[to]), note, fds) == 0 || errno == EPIPE || errno == ECONNRESET)
        return 0;
    return error_errno(err, ERROR_SANDBOX, "cannot reach the %s", to == MAKER_WARDEN ? "warden" : "template");
}

void nursery_free(struct nursery *nursery)
{
    if (!nursery)
        return;
    if (nursery->warden_fd >= 0)
        process_signal(nursery->warden_fd, SIGKILL);
    for (size_t i = 0; i < MAKER_COUNT; i++)
        watch_free(nursery->notes[i]);
    watch_free(nursery->output);
    if (nursery->starter > 0)
        TEMP_FAILURE_RETRY(waitpid(nursery->starter, NULL, 0));
    /* The starter waits for the warden, unless someone killed it first. */
    if (nursery->warden_fd >= 0)
        poll(&(struct pollfd){ nursery->warden_fd, POLLIN, 0 }, 1, 5000);
    fd_close(&nursery->warden_fd);
    cgroup_free(nursery->template_cgroup);
    buffer_free(&nursery->last_output);
    free(nursery);
}
