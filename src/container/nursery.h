/* The supervisor's hold on the processes that make cells: the warden and, if there is one, the template. */
#pragma once

#include "jail/cgroup.h"
#include "jail/note.h"
#include "wire/record.h"

struct event_base;
struct nursery;

enum maker {
    MAKER_WARDEN,
    MAKER_TEMPLATE,
    MAKER_COUNT
};

/* A handler may free the nursery. */
struct nursery_handlers {
    /* The handler may take descriptors out of `fds`. */
    void (*note)(void *context, enum maker from, const struct note *note, struct fds *fds);
    void (*failed)(void *context, const struct error *err);
};

struct nursery *nursery_new(struct event_base *events, const struct nursery_handlers *handlers, void *context,
                            struct error *err);
/* The warden waits for this. */
int nursery_send_plan(struct nursery *nursery, struct record plan, bool has_template, struct error *err);
/* `tree` may be NULL. NOTE_TEMPLATE_READY follows. */
int nursery_start_template(struct nursery *nursery, const struct cgroup_tree *tree, uint64_t memory_bytes,
                           struct error *err);
int nursery_send(struct nursery *nursery, enum maker to, const struct note *note, const struct fds *fds,
                 struct error *err);
/* Kills the warden, and with it every cell, and waits for them. Thaw any paused cell first. */
void nursery_free(struct nursery *nursery);

/* Ends an error with the last lines that a guest-to-be wrote, as plain text, unless it blames a preload. */
void nursery_quote(struct error *err, const struct buffer *output);
