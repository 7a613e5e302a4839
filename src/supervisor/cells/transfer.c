#include "base/cleanup.h"
#include "base/clock.h"
#include "supervisor/cells/run.h"
#include "untrusted/changes.h"
#include "untrusted/guest_frames.h"
#include "untrusted/text.h"

#include <event2/event.h>
#include <sys/param.h>

/* The guest's own code can run meanwhile, so this time is bounded too: by the session's size, at a rate that
 * a slow machine still reaches. */
#define LEAST_TIMEOUT_US (20 * US_PER_S)
#define MAPPING_US US_PER_S /* ample for a guest to map a part in place of its own memory */
enum {
    LEAST_BYTES_PER_US = 32,
    /* A session and its parts hold at most twice its `memory`; see limit_own_memory() in rollback.c. Its
     * files are in both, and parts keep some bytes that are no longer used. */
    PARTS_MAX_MEMORIES = 3,
};

uint64_t transfer_timeout_us(const struct run *run)
{
    const struct limits *limits = &run->job->limits;
    const uint64_t cpus_milli = MIN(run->job->request.limits.cpus_milli, MILLI_PER_CPU);
    return LEAST_TIMEOUT_US + limits->memory_bytes / LEAST_BYTES_PER_US / cpus_milli * MILLI_PER_CPU;
}

static uint64_t template_bytes(const struct run *run)
{
    const struct templates *templates = &run->pool->templates;
    return MAX(run->history.base.template_bytes,
               templates->first_bytes + templates->all[run->cell->config.template].added_bytes);
}

static int describe_save(const struct run *run, struct buffer *details, struct error *err)
{
    const struct request *request = &run->job->request;
    struct error cause;
    if (!request->save && !request->is_atomic)
        record_add_text(details, "lenient", "");
    if (changes_list_paths(&run->workspace.layers, details, &cause) < 0)
        return error_set(err, ERROR_CHECKPOINT, "cannot make a checkpoint of an overlay: %s", cause.text);
    return details->failed ? error_set(err, ERROR_CHECKPOINT, "cannot make a checkpoint: out of memory") : 0;
}

int transfer_begin_save(struct run *run, struct error *err)
{
    struct transfer *transfer = &run->transfer;
    saved_state_assign(&transfer->next, &run->history.base, UINT32_MAX);
    transfer->next.template_bytes = template_bytes(run);
    if (describe_save(run, &transfer->details, err) == 0)
        transfer->part_fd =
            saved_state_add_part(&transfer->next, sandbox_checkpoints(run->pool->sandbox), err);
    if (transfer->part_fd < 0) {
        buffer_free(&transfer->details);
        saved_state_release(&transfer->next);
        return -1;
    }
    transfer->kind = TRANSFER_SAVE;
    return 0;
}

static void finish(struct run *run)
{
    run->state = RUN_RETURNED;
    event_active(run->timer, 0, 0);
}

static int describe_parts(const struct run *run, const struct saved_state *state,
                          struct parts_message *message, struct fds *fds, struct error *err)
{
    *message = (struct parts_message){ saved_state_present(state), state->newest,
                                       run->job->limits.memory_bytes + state->template_bytes };
    if (state->generation != sandbox_checkpoints(run->pool->sandbox)->generation)
        return error_set(err, ERROR_CHECKPOINT, "it was lost with the Sandbox's template");
    for (int stream = 0; stream < 2; stream++) {
        struct stat pipe;
        if (fstat(run->cell->stream_fd[STDOUT_FILENO + stream], &pipe) < 0)
            return error_errno(err, ERROR_CHECKPOINT, "cannot find the guest's output");
        message->output_inodes[stream] = pipe.st_ino;
    }
    return saved_state_open(state, fds) < 0
               ? error_errno(err, ERROR_CHECKPOINT, "cannot open a checkpoint's files")
               : 0;
}

static void ask_guest(struct run *run)
{
    struct transfer *transfer = &run->transfer;
    const bool is_save = transfer->kind == TRANSFER_SAVE;
    struct link *control = run->cell->control;
    AUTO_FDS struct fds fds = { 0 };
    struct parts_message message;
    if (transfer->is_sent || !control || link_queued_bytes(control) > 0)
        return;
    if (describe_parts(run, is_save ? &transfer->next : &run->history.base, &message, &fds,
                       &transfer->failure) < 0) {
        finish(run);
        return;
    }
    transfer->is_sent = link_send_descriptors(control, is_save ? MSG_GUEST_SAVE : MSG_GUEST_RESTORE, &message,
                                              sizeof message, &fds) == 0;
    if (transfer->is_sent && is_save) {
        link_put(control, 0, MSG_GUEST_SAVE_DETAILS, transfer->details.data, transfer->details.size);
        link_flush(control);
    }
}

/* A part that is not counted yet gives way to the sessions that have grown meanwhile. */
static void keep_to_total(struct run *run)
{
    struct transfer *transfer = &run->transfer;
    if (transfer->kind != TRANSFER_SAVE || transfer->failure.kind)
        return;
    if (transfer->stored_us && clock_now_us() > transfer->stored_us + MAPPING_US)
        saved_state_count(&transfer->next);
    if (!transfer->stored_us && transfer->is_sent &&
        saved_state_bytes(&transfer->next) > saved_state_bytes(&run->history.base) &&
        checkpoints_check_room(sandbox_checkpoints(run->pool->sandbox), 0, &run->job->limits,
                               &transfer->failure) < 0)
        saved_state_release(&transfer->next);
}

void transfer_advance(struct run *run)
{
    ask_guest(run);
    keep_to_total(run);
}

unsigned transfer_phases(const struct run *run)
{
    return run->transfer.part_fd >= 0 ? PHASE_SAVE | PHASE_TRANSFER : PHASE_TRANSFER;
}

enum admission transfer_admit(struct run *run, const struct frame_header *header)
{
    const struct transfer *transfer = &run->transfer;
    if (!guest_may_send(header, transfer_phases(run)))
        return ADMIT_REFUSE;
    return header->type == MSG_GUEST_STORE && transfer->failure.kind ? ADMIT_SKIP : ADMIT_KEEP;
}

static int check_size(const struct run *run, uint64_t bytes, struct error *err)
{
    if (bytes <= PARTS_MAX_MEMORIES * run->job->limits.memory_bytes + run->transfer.next.template_bytes)
        return 0;
    return error_set(err, ERROR_CHECKPOINT,
                     "cannot make a checkpoint: the session is too large; raise memory");
}

static void store(struct run *run, const struct frame *frame)
{
    struct transfer *transfer = &run->transfer;
    const uint64_t new_bytes = saved_state_bytes(&transfer->next) - saved_state_bytes(&run->history.base);
    if (transfer->failure.kind || check_size(run, new_bytes + frame->header.size, &transfer->failure) < 0 ||
        saved_state_write(&transfer->next, transfer->part_fd, frame->data, frame->header.size,
                          &run->job->limits, &transfer->failure) < 0)
        saved_state_release(&transfer->next);
}

/* The guest says which of the earlier parts it still needs. If it lies, it harms only itself. */
static void seal(struct run *run, const struct frame *frame)
{
    struct transfer *transfer = &run->transfer;
    uint32_t used;
    memcpy(&used, frame->data, sizeof used);
    fd_close(&transfer->part_fd);
    saved_state_assign(&transfer->next, &transfer->next, used | 1U << transfer->next.newest);
    const bool is_stored = !transfer->failure.kind &&
                           check_size(run, saved_state_bytes(&transfer->next), &transfer->failure) == 0;
    transfer->stored_us = is_stored ? clock_now_us() : 0;
    link_put(run->cell->control, 0, MSG_GUEST_STORED, &is_stored, sizeof is_stored);
    link_flush(run->cell->control);
}

static void take_refusal(struct transfer *transfer, const struct frame *frame)
{
    error_set(&transfer->failure, ERROR_CHECKPOINT, "%s",
              transfer->kind == TRANSFER_SAVE ? "a checkpoint cannot keep " : "");
    text_append_lines(&transfer->failure, frame->data, frame->header.size, " ");
}

void transfer_take(struct run *run, const struct frame *frame)
{
    const uint32_t type = frame->header.type;
    if (type == MSG_GUEST_REFUSED)
        take_refusal(&run->transfer, frame);
    if (run->state != RUN_ACTIVE)
        return;
    if (type == MSG_GUEST_STORE)
        store(run, frame);
    else if (type == MSG_GUEST_SAVED)
        seal(run, frame);
    else
        finish(run);
}

int transfer_end(struct run *run, struct error *err)
{
    struct transfer *transfer = &run->transfer;
    const bool is_save = transfer->kind == TRANSFER_SAVE;
    if (is_save && !transfer->stored_us && !transfer->failure.kind)
        error_set(&transfer->failure, ERROR_CHECKPOINT, "cannot make a checkpoint: the guest saved nothing");
    if (is_save && !transfer->failure.kind) {
        saved_state_count(&transfer->next);
        saved_state_assign(&run->history.base, &transfer->next, UINT32_MAX);
    }
    *err = transfer->failure;
    saved_state_release(&transfer->next);
    buffer_free(&transfer->details);
    fd_close(&transfer->part_fd);
    *transfer = (struct transfer){ .part_fd = -1 };
    return err->kind ? -1 : 0;
}
