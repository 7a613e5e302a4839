/*
 * The one interface for cells. A driver makes a cell's namespaces and files, checks its guest from outside,
 * and signals and removes it. The default is namespaces.c. Everything else in this folder is the same for
 * every driver.
 */
#pragma once

#include "base/strings.h"
#include "protocol/packet.h"

struct cell;
struct usage;

struct cell_driver {
    const struct cell_driver_ops *ops;
    enum cell_kind kind;
    const char *factory;    /* the spawner's program for its cell factory */
    const char *root_layer; /* what keeps a guest in its root, as named in `layers`; NULL if cells have no
                               namespaces */
    /* Cells and copied pages are cheap, so the pool may keep more spares, and let them copy ahead. */
    bool has_cheap_cells;
};

struct disk_use {
    uint64_t bytes;
    bool is_full;    /* the guest's writes fail */
    bool is_over;    /* nothing refused them, so the guest must be stopped */
    bool is_partial; /* `bytes` may leave out what was written lately */
};

struct cell_driver_ops {
    /* Makes the cell, and calls cell_fork_guest() now or from `take_packet`. Its end must call cell_died().
     */
    int (*create)(struct cell *cell, struct error *err);
    /*
     * The guest says that it is ready. Checks that from outside, and fills in `cell->guest`. Returns 1 if all
     * is well, or 0 if a packet is still to come; it is then called again after each one.
     */
    int (*inspect)(struct cell *cell, struct error *err);
    /* Sends SIGINT to the guest's process group. */
    void (*interrupt)(struct cell *cell);
    /* Kills every process. If `is_last_use`, nobody will read the workspace again. */
    void (*kill)(struct cell *cell, bool is_last_use);
    /* Releases all that `create` made, even if that failed. */
    void (*destroy)(struct cell *cell);
    void (*free)(struct cell_driver *driver);

    /* The rest may be NULL. */

    /* For the packets of a cell that are not common to all drivers. May take descriptors out of `fds`. */
    int (*take_packet)(struct cell *cell, const struct packet *packet, struct fds *fds, struct error *err);
    /* While this is on, the files and pipes that the supervisor makes belong to the guest's user. */
    void (*act_as_guest)(struct cell *cell, bool on);
    /* For cells with no file system of their own. Unless `is_exact`, an earlier figure will do. */
    struct disk_use (*measure_disk)(struct cell *cell, bool is_exact);
    /* Adds to what the limiter has measured. */
    void (*add_usage)(struct cell *cell, struct usage *usage);
    /* Adds the descriptors that a new cell factory needs, after the limiter's. */
    int (*connect_factory)(struct cell_driver *driver, struct fds *fds);
    /* The pool has caught up with demand. */
    void (*burst_ended)(struct cell_driver *driver);
};

struct cell_driver *namespaces_driver_new(struct error *err);
