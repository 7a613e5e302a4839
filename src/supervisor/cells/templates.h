/*
 * A pool's templates. The first is the bare interpreter with the preloads. The others are forked from it when
 * jobs want warm modules (protocol/warm_sets.h), and end when none has for a while. No job waits for one to
 * start.
 */
#pragma once

#include "protocol/warm_sets.h"
#include "supervisor/cells/makers.h"
#include "supervisor/job.h"

struct cell;
struct pool;

/* A copy made ahead counts as the run's memory, so it may be only this fraction of the limit. */
#define COPY_AHEAD_SHARE 8

enum template_state {
    TEMPLATE_NONE,
    TEMPLATE_STARTING,
    TEMPLATE_READY
};

struct template
{
    enum template_state state;
    uint32_t sets;
    uint64_t used_us;
    uint64_t added_bytes; /* its anonymous memory beyond the first template's */
};

struct templates {
    struct template all[TEMPLATES_MAX];
    uint32_t installed; /* the sets that this Sandbox can warm */
    uint32_t wanted;    /* those of the template to start next, or 0 */
    unsigned times_wanted;
    uint32_t of_sessions; /* those that snippets have imported, which later sessions start with */
    uint32_t retired;     /* those that were in a template that went unused */
    uint64_t keep_us;
    uint64_t started_us, evict_after_us; /* when the latest one started, and when the next may displace one */
    uint64_t first_bytes;                /* the first template's memory */
    uint64_t failed[WARM_BIT(WARM_SET_COUNT) / 64]; /* a bit for each union of sets that did not load */
    struct event *timer;
};

int templates_open(struct pool *pool);
void templates_close(struct pool *pool);
/* Their processes have ended. */
void templates_reset(struct pool *pool);

/* The ready template that serves the job best. Notes if another would serve it better. */
uint8_t templates_choose(struct pool *pool, const struct job *job);
void templates_note_snippet(struct pool *pool, const struct job *job);
/* Starts the template that was last wanted, unless that would take a core from a running job. */
void templates_start_wanted(struct pool *pool);

/* How much of its template's memory a new spare may copy ahead. Only one spare of a template does that. */
uint64_t templates_copy_ahead_bytes(const struct pool *pool, const struct cell *spare);

void templates_ready(struct pool *pool, uint8_t index, const struct packet *packet);
/* Returns false if the template may have had cells, which are lost with it. */
bool templates_give_up(struct pool *pool, uint8_t index);
