/* A Sandbox's cells, and the policy of how many spares to keep. */
#pragma once

#include "container/cell.h"
#include "container/templates.h"
#include "engine/backend.h"
#include "view/view.h"

struct pool {
    struct sandbox *sandbox;
    struct event_base *events;
    const struct options *options;
    struct view view;
    uint64_t cores;
    uint64_t born_us, opening_us; /* how long the first cell took shows how slow this host is */
    bool always_fresh;
    bool is_open; /* a cell has been ready */

    struct cgroup_tree *cgroups; /* NULL if limits are sampled */
    struct slots *slots;         /* NULL but inside gVisor */
    struct nursery *nursery;     /* NULL until it is needed, and after it fails */
    struct templates templates;
    bool has_served; /* this nursery has, so another is worth starting unasked */

    TAILQ_HEAD(, cell) cells; /* oldest first */
    uint32_t cells_made;
    struct cell_terms wanted; /* of the latest job, and so of the next spares */
    size_t spares_wanted;
    struct event *tender;
    struct event *calm; /* pending while jobs have had to wait of late */
    struct fds spent_networks;
};

void pool_init(struct pool *pool, struct sandbox *sandbox, bool always_fresh);
/* Starts what can be under way while `pool->view` is built. A view that is loaded must be there already. */
int pool_prepare(struct pool *pool, struct error *err);
/* Once `pool->view` is built. The Sandbox is ready when the first spare is. */
int pool_open(struct pool *pool, struct error *err);
void pool_close(struct pool *pool);

/* A cell for the job, which may not be ready yet. The caller becomes its user. */
struct cell *pool_take(struct pool *pool, const struct job *job, struct error *err);
/* Replaces the spares that were taken. Called when it will no longer delay the job that took one. */
void pool_refill(struct pool *pool);

/* For its cells. */
bool pool_is_behind(const struct pool *pool); /* a job waits for its cell, or orders are piling up */
/* Takes the descriptor, if any, of a dead cell's network namespace. */
void pool_drop_network(struct pool *pool, int network_fd);
void pool_cell_ready(struct pool *pool, const char *python_version);
void pool_cell_failed(struct pool *pool, const struct error *err);
/* Ends the nursery and every cell, and tells their users. */
void pool_reset(struct pool *pool, const struct error *err);

/* For pool.c. The plan is completed with the guests' command; opening orders the first cell. */
int spares_complete_plan(struct pool *pool);
int spares_open(struct pool *pool);
void spares_close(struct pool *pool);

/* For templates.c. */
void spares_stock_template(struct pool *pool, uint8_t index);
void spares_drop_template(struct pool *pool, uint8_t index);
