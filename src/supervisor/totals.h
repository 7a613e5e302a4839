/* `total_memory` and `total_processes`: caps on what all of a Sandbox's runs and sessions hold together. */
#pragma once

#include "options/options.h"
#include "protocol/frames.h"

/* A cell counts as this much at least, for its namespaces and its init. */
#define CELL_LEAST_BYTES (UINT64_C(2) << 20)

struct holding {
    uint64_t memory_bytes, processes;
};

struct totals {
    struct holding chosen;   /* by the user; 0 for none */
    struct holding defaults; /* from the host's size */
    struct holding held;
    uint64_t checkpoint_max_bytes; /* `checkpoint_memory`, or UINT64_MAX */
};

/* Inside a kernel that is sized for its jobs, `has_defaults` is false. */
void totals_init(struct totals *totals, const struct options *options, bool has_defaults);
/* The caps that apply to a job with these limits. */
struct holding totals_caps(const struct totals *totals, const struct limits *limits);
/*
 * Replaces one job's `holding` with `now`. Returns the total that the job passed by growing, or LIMIT_COUNT.
 * A job that has not grown is never to blame.
 */
enum limit totals_update(struct totals *totals, struct holding *holding, struct holding now,
                         const struct limits *limits);
/* Counts a new session, and fails if it does not fit. */
int totals_admit_session(struct totals *totals, struct holding *holding, const struct limits *limits,
                         struct error *err);

/* Sets the error for a new session that does not fit. */
int totals_refuse_session(enum limit passed, struct error *err);
