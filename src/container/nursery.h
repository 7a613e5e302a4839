/* The supervisor's hold on the processes that make cells: the warden, and any templates. */
#pragma once

#include "jail/cgroup.h"
#include "jail/note.h"
#include "wire/record.h"

struct event_base;
struct nursery;

#define TEMPLATES_MAX 8

/* Each later template has the next number. */
enum maker {
    MAKER_WARDEN,
    MAKER_TEMPLATE,
    MAKER_COUNT = MAKER_TEMPLATE + TEMPLATES_MAX
};

/* A handler may free the nursery. */
struct nursery_handlers {
    /* The handler may take descriptors out of `fds`. */
    void (*note)(void *context, enum maker from, const struct note *note, struct fds *fds);
    void (*failed)(void *context, enum maker maker, const struct error *err);
};

struct nursery *nursery_new(struct event_base *events, const struct nursery_handlers *handlers, void *context,
                            struct error *err);
/* The warden waits for this. */
int nursery_send_plan(struct nursery *nursery, struct record plan, bool has_template, struct error *err);
/* `tree` may be NULL. NOTE_TEMPLATE_READY follows. */
int nursery_start_template(struct nursery *nursery, const struct cgroup_tree *tree, uint64_t memory_bytes,
                           struct error *err);
/* Has the first template fork another, with these warm sets. NOTE_TEMPLATE_READY follows. */
int nursery_fork_template(struct nursery *nursery, uint8_t index, uint32_t warm_sets);
/* For a template but the first, if there is one in that place. */
void nursery_stop_template(struct nursery *nursery, uint8_t index);
int nursery_send(struct nursery *nursery, enum maker to, const struct note *note, const struct fds *fds,
                 struct error *err);
/* Kills the warden, and with it every cell, and waits for them. Thaw any paused cell first. */
void nursery_free(struct nursery *nursery);

/* Ends an error with the last lines that a guest-to-be wrote, as plain text, unless it blames a preload. */
void nursery_quote(struct error *err, const struct buffer *output);
