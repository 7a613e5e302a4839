/*
 * The cell factory is PID 1 of a Sandbox's namespaces: when it ends, so do the templates and every cell. It
 * makes the cells' inits, and starts the first template and fresh guests. It never holds a job's data.
 */
#pragma once

#include "protocol/packet.h"
#include "untrusted/record.h"

#include <sys/types.h>

enum {
    FACTORY_PACKETS_FD = 3
};

/* The descriptors that it is started with. The second is there only if limits are sampled. */
enum factory_fd {
    FACTORY_PACKETS,
    FACTORY_SAMPLER
};

struct factory {
    struct record plan;
    bool may_start_template; /* a template shares the factory's network, which otherwise may be the host's */
    int early_init_fd;       /* from init_start_early(), or -1 */
    int mounter_fd;          /* from overlay_mounter_start(), or -1. It never has both */
    pid_t sampler;           /* or 0 */
};

/* The factory's loop, inside the finished root. Returns when the supervisor or the sampler has gone. */
void factory_serve(struct factory *factory);

/* Forks the process that measures cells' memory for limits/sampler.c. It keeps the mask of `capabilities`. */
pid_t factory_start_sampler(int socket_fd, uint64_t capabilities);

/* These two are for another kind of factory too. */
typedef int template_confiner(struct record plan, const struct packet *packet, const struct fds *fds,
                              struct error *err);
/* Acts on PACKET_START_TEMPLATE. */
void factory_start_template(struct record plan, const struct packet *packet, const struct fds *fds,
                            template_confiner *confine);
/* In a fresh guest that is confined: reads its command from the supervisor, and runs it. */
_Noreturn void factory_execute_guest(void);
