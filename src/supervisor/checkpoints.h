/*
 * A Sandbox's checkpoints. Their bytes are the guests', and are only stored here, never read. They are in a
 * tmpfs that the supervisor can write and that guests get read-only descriptors of. So nothing that a guest
 * does can change a part, and cutting one to nothing frees it even if a guest still has it mapped.
 */
#pragma once

#include "base/fds.h"
#include "protocol/checkpoint.h"
#include "supervisor/totals.h"
#include "untrusted/record.h"

#include <sys/queue.h>

struct event_base;
struct part;

/* One saved state of a session. It holds a reference to each of its parts. Zero-initialised, it has none. */
struct saved_state {
    struct part *parts[CHECKPOINT_PARTS_MAX];
    unsigned newest;
    uint64_t
        template_bytes;  /* how much of it may be its template's memory, which no session is charged for */
    uint64_t generation; /* as in struct checkpoints */
};

struct checkpoint {
    char name[33];
    struct saved_state state;
    struct limits limits;  /* its session's */
    struct buffer options; /* a record of that session's `collect` and `tool` fields */
    uint64_t used_us;
    TAILQ_ENTRY(checkpoint) in_sandbox;
};

struct checkpoints {
    int write_fd, read_fd; /* the tmpfs; -1 if this Sandbox can have no checkpoints */
    struct totals *totals;
    struct holding holding;
    uint64_t pending_bytes; /* of the parts that are being written */
    uint64_t parts_made;
    uint64_t generation; /* a state can be restored only while its first template lives */
    TAILQ_HEAD(, checkpoint) all;
    TAILQ_HEAD(, part) unused;
    struct event *freeing, *expiry;
    uint64_t expiry_us; /* when that is due, or UINT64_MAX */
};

int checkpoints_init(struct checkpoints *checkpoints, struct event_base *events, struct totals *totals);
void checkpoints_close(struct checkpoints *checkpoints);
/* The first template has gone. */
void checkpoints_forget_all(struct checkpoints *checkpoints);

/* Whether `bytes` fit besides the parts being written. `limits` choose the default of `total_memory`. */
int checkpoints_check_room(const struct checkpoints *checkpoints, uint64_t bytes, const struct limits *limits,
                           struct error *err);
/* Takes `options`. */
int checkpoint_add(struct checkpoints *checkpoints, const char *name, const struct saved_state *state,
                   const struct limits *limits, struct buffer *options, struct error *err);
/* Finding it puts off its expiry. */
struct checkpoint *checkpoint_find(struct checkpoints *checkpoints, const char *name, struct error *err);
int checkpoint_forget(struct checkpoints *checkpoints, const char *name, struct error *err);

/* Replaces `*state` with those of the parts of `from` whose bits are set. */
void saved_state_assign(struct saved_state *state, const struct saved_state *from, uint32_t kept);
void saved_state_release(struct saved_state *state);
uint64_t saved_state_bytes(const struct saved_state *state);
/* A bit for each place that has a part. */
uint32_t saved_state_present(const struct saved_state *state);
/* Adds a read-only descriptor for each part. */
int saved_state_open(const struct saved_state *state, struct fds *fds);
/* Adds an empty part, which becomes the newest. Returns a descriptor to write it with. */
int saved_state_add_part(struct saved_state *state, struct checkpoints *checkpoints, struct error *err);
/* Appends to the newest part. */
int saved_state_write(struct saved_state *state, int fd, const void *data, size_t size,
                      const struct limits *limits, struct error *err);
/*
 * Adds the newest part to the Sandbox's totals. Until the guest has mapped it, the same bytes are also in the
 * guest's own memory, and counting both would stop other sessions for a save that may yet fail.
 */
void saved_state_count(struct saved_state *state);
