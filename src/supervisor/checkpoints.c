#include "supervisor/checkpoints.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/watch.h"

#include <event2/event.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/param.h>

/* Freeing a large part at once would hold up every other job. */
#define FREED_AT_ONCE_BYTES (UINT64_C(16) << 20)
/* What a checkpoint counts as besides its parts, so that their number is bounded too. */
#define CHECKPOINT_LEAST_BYTES 4096

struct part {
    struct checkpoints *owner;
    char name[24];
    uint64_t bytes;
    size_t references;
    bool is_counted; /* in the Sandbox's totals; until then it is in `pending_bytes` */
    TAILQ_ENTRY(part) in_unused;
};

int checkpoints_check_room(const struct checkpoints *checkpoints, uint64_t bytes, const struct limits *limits,
                           struct error *err)
{
    const struct totals *totals = checkpoints->totals;
    const uint64_t added_bytes = checkpoints->pending_bytes + bytes;
    const bool is_over_own = checkpoints->holding.memory_bytes + added_bytes > totals->checkpoint_max_bytes;
    if (!is_over_own && totals->held.memory_bytes + added_bytes <= totals_caps(totals, limits).memory_bytes)
        return 0;
    return error_set(err, ERROR_CHECKPOINT,
                     "cannot make a checkpoint: it would pass the Sandbox's %s; close a checkpoint or a "
                     "session, or raise it",
                     is_over_own ? "checkpoint_memory" : "total_memory");
}

static void set_held(struct checkpoints *checkpoints, uint64_t bytes)
{
    totals_update(checkpoints->totals, &checkpoints->holding, (struct holding){ bytes, 0 },
                  &(struct limits){ 0 });
}

static void hold(struct checkpoints *checkpoints, uint64_t bytes)
{
    set_held(checkpoints, checkpoints->holding.memory_bytes + bytes);
}

static void let_go(struct checkpoints *checkpoints, uint64_t bytes)
{
    set_held(checkpoints, checkpoints->holding.memory_bytes - bytes);
}

static void on_freeing(evutil_socket_t fd, short what, void *context)
{
    struct checkpoints *checkpoints = context;
    struct part *part = TAILQ_FIRST(&checkpoints->unused);
    (void)fd, (void)what;
    AUTO_CLOSE int part_fd = openat(checkpoints->write_fd, part->name, O_WRONLY | O_CLOEXEC);
    const uint64_t left_bytes = part->bytes - MIN(part->bytes, FREED_AT_ONCE_BYTES);
    const bool is_cut = part_fd >= 0 && ftruncate(part_fd, (off_t)left_bytes) == 0;
    part->bytes = is_cut ? left_bytes : part->bytes;
    if (is_cut && left_bytes == 0) {
        unlinkat(checkpoints->write_fd, part->name, 0);
        TAILQ_REMOVE(&checkpoints->unused, part, in_unused);
        free(part);
    }
    if (!TAILQ_EMPTY(&checkpoints->unused))
        deadline_arm(checkpoints->freeing, is_cut ? 0 : US_PER_S); /* we may have been out of descriptors */
}

static void part_release(struct part *part)
{
    if (!part || --part->references > 0)
        return;
    if (part->is_counted)
        let_go(part->owner, part->bytes);
    else
        part->owner->pending_bytes -= part->bytes;
    TAILQ_INSERT_TAIL(&part->owner->unused, part, in_unused);
    deadline_arm(part->owner->freeing, 0);
}

void saved_state_release(struct saved_state *state)
{
    for (size_t place = 0; place < CHECKPOINT_PARTS_MAX; place++)
        part_release(state->parts[place]);
    *state = (struct saved_state){ 0 };
}

void saved_state_assign(struct saved_state *state, const struct saved_state *from, uint32_t kept)
{
    struct saved_state copy = *from;
    for (unsigned place = 0; place < CHECKPOINT_PARTS_MAX; place++) {
        copy.parts[place] = kept >> place & 1 ? copy.parts[place] : NULL;
        if (copy.parts[place])
            copy.parts[place]->references++;
    }
    saved_state_release(state);
    *state = copy;
}

uint64_t saved_state_bytes(const struct saved_state *state)
{
    uint64_t bytes = 0;
    for (size_t place = 0; place < CHECKPOINT_PARTS_MAX; place++)
        bytes += state->parts[place] ? state->parts[place]->bytes : 0;
    return bytes;
}

uint32_t saved_state_present(const struct saved_state *state)
{
    uint32_t present = 0;
    for (unsigned place = 0; place < CHECKPOINT_PARTS_MAX; place++)
        present |= state->parts[place] ? 1U << place : 0;
    return present;
}

int saved_state_open(const struct saved_state *state, struct fds *fds)
{
    for (size_t place = 0; place < CHECKPOINT_PARTS_MAX; place++)
        if (state->parts[place])
            fds_add(fds, openat(state->parts[place]->owner->read_fd, state->parts[place]->name,
                                O_RDONLY | O_CLOEXEC));
    return fds_valid(fds);
}

int saved_state_add_part(struct saved_state *state, struct checkpoints *checkpoints, struct error *err)
{
    const unsigned place = (unsigned)__builtin_ctz(~saved_state_present(state));
    if (place >= CHECKPOINT_PARTS_MAX)
        return error_set(err, ERROR_CHECKPOINT,
                         "cannot make a checkpoint: the guest has tampered with its last");
    AUTO_FREE struct part *part = calloc(1, sizeof *part);
    if (part)
        text_format(part->name, sizeof part->name, "%" PRIu64, ++checkpoints->parts_made);
    int fd =
        part ? openat(checkpoints->write_fd, part->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600) : -1;
    if (fd < 0)
        return error_errno(err, ERROR_CHECKPOINT, "cannot make a checkpoint's file");
    part->owner = checkpoints;
    part->references = 1;
    state->parts[state->newest = place] = part;
    state->generation = checkpoints->generation;
    part = NULL;
    return fd;
}

int saved_state_write(struct saved_state *state, int fd, const void *data, size_t size,
                      const struct limits *limits, struct error *err)
{
    struct part *part = state->parts[state->newest];
    if (checkpoints_check_room(part->owner, size, limits, err) < 0)
        return -1;
    part->bytes += size;
    part->owner->pending_bytes += size;
    return file_write_all(fd, data, size) < 0
               ? error_errno(err, ERROR_CHECKPOINT, "cannot store a checkpoint")
               : 0;
}

void saved_state_count(struct saved_state *state)
{
    struct part *part = state->parts[state->newest];
    if (part->is_counted)
        return;
    part->is_counted = true;
    part->owner->pending_bytes -= part->bytes;
    hold(part->owner, part->bytes);
}

static void checkpoint_free(struct checkpoints *checkpoints, struct checkpoint *checkpoint)
{
    TAILQ_REMOVE(&checkpoints->all, checkpoint, in_sandbox);
    let_go(checkpoints, CHECKPOINT_LEAST_BYTES + checkpoint->options.size);
    saved_state_release(&checkpoint->state);
    buffer_free(&checkpoint->options);
    free(checkpoint);
}

static void on_expiry(evutil_socket_t fd, short what, void *context)
{
    struct checkpoints *checkpoints = context;
    uint64_t now_us = clock_now_us(), next_us = UINT64_MAX;
    (void)fd, (void)what;
    for (struct checkpoint *each = TAILQ_FIRST(&checkpoints->all), *next; each; each = next) {
        next = TAILQ_NEXT(each, in_sandbox);
        if (each->used_us + each->limits.lifetime_us <= now_us)
            checkpoint_free(checkpoints, each);
        else
            next_us = MIN(next_us, each->used_us + each->limits.lifetime_us);
    }
    checkpoints->expiry_us = next_us;
    if (next_us != UINT64_MAX)
        deadline_arm(checkpoints->expiry, next_us - now_us);
}

int checkpoint_add(struct checkpoints *checkpoints, const char *name, const struct saved_state *state,
                   const struct limits *limits, struct buffer *options, struct error *err)
{
    struct checkpoint *checkpoint = options->failed ? NULL : calloc(1, sizeof *checkpoint);
    if (!checkpoint)
        return error_set(err, ERROR_CHECKPOINT, "cannot make a checkpoint: out of memory");
    if (checkpoints_check_room(checkpoints, CHECKPOINT_LEAST_BYTES + options->size, limits, err) < 0) {
        free(checkpoint);
        return -1;
    }
    hold(checkpoints, CHECKPOINT_LEAST_BYTES + options->size);
    *checkpoint = (struct checkpoint){ .limits = *limits, .options = *options, .used_us = clock_now_us() };
    *options = (struct buffer){ 0 };
    text_format(checkpoint->name, sizeof checkpoint->name, "%s", name);
    saved_state_assign(&checkpoint->state, state, UINT32_MAX);
    TAILQ_INSERT_HEAD(&checkpoints->all, checkpoint, in_sandbox);
    if (checkpoint->used_us + limits->lifetime_us < checkpoints->expiry_us) {
        checkpoints->expiry_us = checkpoint->used_us + limits->lifetime_us;
        deadline_arm(checkpoints->expiry, limits->lifetime_us);
    }
    return 0;
}

struct checkpoint *checkpoint_find(struct checkpoints *checkpoints, const char *name, struct error *err)
{
    struct checkpoint *checkpoint;
    TAILQ_FOREACH (checkpoint, &checkpoints->all, in_sandbox)
        if (name && text_equal(checkpoint->name, name))
            break;
    if (checkpoint)
        checkpoint->used_us = clock_now_us();
    else
        error_set(err, ERROR_NO_SUCH_CHECKPOINT,
                  "this Sandbox has no such checkpoint; it may have been closed, or unused for its session's "
                  "lifetime");
    return checkpoint;
}

int checkpoint_forget(struct checkpoints *checkpoints, const char *name, struct error *err)
{
    struct checkpoint *checkpoint = checkpoint_find(checkpoints, name, err);
    if (checkpoint)
        checkpoint_free(checkpoints, checkpoint);
    return checkpoint ? 0 : -1;
}

void checkpoints_forget_all(struct checkpoints *checkpoints)
{
    checkpoints->generation++;
    for (struct checkpoint *each = TAILQ_FIRST(&checkpoints->all), *next; each; each = next) {
        next = TAILQ_NEXT(each, in_sandbox);
        checkpoint_free(checkpoints, each);
    }
}

int checkpoints_init(struct checkpoints *checkpoints, struct event_base *events, struct totals *totals)
{
    *checkpoints = (struct checkpoints){ -1, -1, totals, .expiry_us = UINT64_MAX };
    TAILQ_INIT(&checkpoints->all);
    TAILQ_INIT(&checkpoints->unused);
    checkpoints->freeing = evtimer_new(events, on_freeing, checkpoints);
    checkpoints->expiry = evtimer_new(events, on_expiry, checkpoints);
    return checkpoints->freeing && checkpoints->expiry ? 0 : -1;
}

/* The tmpfs goes with its last descriptor and mapping. */
void checkpoints_close(struct checkpoints *checkpoints)
{
    checkpoints_forget_all(checkpoints);
    for (struct part *each = TAILQ_FIRST(&checkpoints->unused), *next; each; each = next) {
        next = TAILQ_NEXT(each, in_unused);
        free(each);
    }
    event_free(checkpoints->freeing);
    event_free(checkpoints->expiry);
    fd_close(&checkpoints->write_fd);
    fd_close(&checkpoints->read_fd);
}
