/* The supervisor's sockets to the processes that make cells: the cell factory, and any templates. */
#pragma once

#include "limits/limiter.h"
#include "protocol/packet.h"
#include "supervisor/cells/driver.h"
#include "supervisor/spawner_link.h"

struct event_base;
struct makers;

#define TEMPLATES_MAX 8

/* Each later template has the next number. */
enum maker {
    MAKER_FACTORY,
    MAKER_TEMPLATE,
    MAKER_COUNT = MAKER_TEMPLATE + TEMPLATES_MAX
};

/* A handler may free the makers. */
struct makers_handlers {
    /* The handler may take descriptors out of `fds`. */
    void (*packet)(void *context, enum maker from, const struct packet *packet, struct fds *fds);
    void (*failed)(void *context, enum maker maker, const struct error *err);
};

struct makers_setting {
    struct event_base *events;
    struct spawner_link *spawner;
    struct limiter *limiter;
    struct cell_driver *driver;
    const struct makers_handlers *handlers;
    void *context;
};

/* Starts a factory. */
struct makers *makers_new(const struct makers_setting *setting, struct error *err);
/* Waits for the first factory's PACKET_ROOT, and gives its descriptors to the caller. */
int makers_await_root(struct makers *makers, struct fds *fds, struct error *err);
/* PACKET_TEMPLATE_READY follows. */
int makers_start_template(struct makers *makers, uint64_t memory_bytes, struct error *err);
/* Has the first template fork another, with these warm sets. PACKET_TEMPLATE_READY follows. */
int makers_fork_template(struct makers *makers, uint8_t index, uint32_t warm_sets);
/* For a template but the first, if there is one in that place. */
void makers_stop_template(struct makers *makers, uint8_t index);
int makers_send(struct makers *makers, enum maker to, const struct packet *packet, const struct fds *fds,
                struct error *err);
/* Kills the factory, and with it every cell, and waits for them. */
void makers_free(struct makers *makers);
