/* A Sandbox's cells, and the policy of how many spares to keep. */
#pragma once

#include "environment/environment.h"
#include "supervisor/backend.h"
#include "supervisor/cells/cell.h"
#include "supervisor/cells/templates.h"

struct pool {
    struct sandbox *sandbox;
    struct event_base *events;
    const struct options *options;
    struct environment environment;
    uint64_t cores;
    uint64_t born_us, opening_us; /* how long the first cell took shows how slow this host is */
    bool always_fresh, has_landlock;
    bool is_open; /* a cell has been ready */

    struct cell_driver *driver;
    struct limiter *limiter;
    struct makers *makers; /* NULL until it is needed, and after it fails */
    struct templates templates;
    bool has_served; /* the factory has served a job, so if it dies another starts at once */

    TAILQ_HEAD(, cell) cells; /* oldest first */
    uint32_t cells_made;
    struct cell_config wanted; /* of the latest job, and so of the next spares */
    size_t spares_wanted;
    struct event *builder;
    struct event *burst_end; /* pending while jobs have had to wait lately */
};

void pool_init(struct pool *pool, struct sandbox *sandbox, bool always_fresh);
/* Once the pool has its environment, driver and limiter. */
int pool_prepare(struct pool *pool, struct buffer *spawner_setup, struct error *err);
/* As in struct backend. The Sandbox is ready when the first spare is. */
int pool_launch(struct pool *pool, struct fds *folders, struct error *err);
void pool_close(struct pool *pool);

/* A cell for the job, which may not be ready yet. The caller becomes its user. */
struct cell *pool_take(struct pool *pool, const struct job *job, bool is_for_restore, struct error *err);
/* Replaces the spares that were taken. Called when it will no longer delay the job that took one. */
void pool_refill(struct pool *pool);

/* For its cells. */
bool pool_is_behind(const struct pool *pool);   /* a job waits for its cell, or orders are piling up */
bool pool_is_in_burst(const struct pool *pool); /* a job has had to wait within the last second */
void pool_cell_ready(struct pool *pool, const char *python_version);
void pool_cell_failed(struct pool *pool, const struct error *err);
/* Ends the factory, the templates and every cell, and tells their users. */
void pool_reset(struct pool *pool, const struct error *err);

/* For pool.c. The plan is completed with the guests' command; opening orders the first cell. */
int spares_complete_plan(struct pool *pool);
int spares_open(struct pool *pool);
void spares_close(struct pool *pool);

/* For templates.c. */
void spares_stock_template(struct pool *pool, uint8_t index);
void spares_drop_template(struct pool *pool, uint8_t index);
