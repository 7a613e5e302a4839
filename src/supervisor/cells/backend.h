/* The backend that runs each job in a cell of this kernel. */
#pragma once

#include "supervisor/cells/pool.h"

/* The default tier. */
struct backend *cells_prepare(struct sandbox *sandbox, struct buffer *spawner_setup, struct error *err);

/* If a tier's guest is another program than CPython, this adds to the environment and changes its command. */
typedef int cells_adapter(struct environment *environment, const struct options *options, struct error *err);

/* For a tier that is built on it. Each function may be NULL. */
struct cells_variant {
    cells_adapter *adapt;
    /* Sets `pool->driver` and `pool->limiter`, in place of the default ones. */
    int (*choose_parts)(struct pool *pool, struct error *err);
    /* For guests with no root of their own, this sets `folder` in the environment. It comes before `adapt`.
     */
    int (*place)(struct environment *environment, const struct options *options, bool is_adapted,
                 struct error *err);
};

struct backend *cells_prepare_variant(struct sandbox *sandbox, const struct cells_variant *variant,
                                      struct buffer *spawner_setup, struct error *err);
/* Two of its steps. */
int cells_plan(struct environment *environment, struct sandbox *sandbox, const struct cells_variant *variant,
               struct error *err);
int cells_choose_limiter(struct pool *pool, struct error *err);
