#include "container/container.h"

#include "container/pool.h"
#include "container/run.h"

#include <stdlib.h>

struct container {
    struct backend backend; /* first, so that a pointer to it is a pointer to this */
    struct pool pool;
};

static void start(struct backend *backend, struct job *job)
{
    run_start(&((struct container *)backend)->pool, job);
}

static void deliver(struct backend *backend, struct job *job, const struct frame *frame)
{
    (void)backend;
    run_deliver(job->state, frame);
}

static void abandon(struct backend *backend, struct job *job)
{
    (void)backend;
    run_free(job->state);
}

static void destroy(struct backend *backend)
{
    pool_close(&((struct container *)backend)->pool);
    free(backend);
}

struct backend *container_new_adapted(struct sandbox *sandbox, container_adapter *adapt, struct error *err)
{
    const struct options *options = sandbox_options(sandbox);
    struct container *container = calloc(1, sizeof *container);
    if (!container) {
        error_no_memory(err);
        return NULL;
    }
    struct pool *pool = &container->pool;
    container->backend = (struct backend){ start, deliver, abandon, destroy };
    /* A template pays off only from the second run on, and only CPython can be one. */
    pool_init(pool, sandbox, options->fresh || adapt || sandbox_is_single_use(sandbox));
    bool has_view = view_load(&pool->view, sandbox_open_request(sandbox));
    if (pool_prepare(pool, err) == 0 &&
        (has_view || view_build(&pool->view, options, sandbox_default_python(sandbox), err) == 0) &&
        (!adapt || adapt(&pool->view, options, err) == 0) && pool_open(pool, err) == 0)
        return &container->backend;
    destroy(&container->backend);
    return NULL;
}

struct backend *container_new(struct sandbox *sandbox, struct error *err)
{
    return container_new_adapted(sandbox, NULL, err);
}
