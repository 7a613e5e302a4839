#include "supervisor/cells/backend.h"

#include "confine/mounts.h"
#include "confine/overlay.h"
#include "supervisor/cells/run.h"
#include "untrusted/record.h"

#include <stdlib.h>

struct cells {
    struct backend backend; /* first, so that a pointer to it is a pointer to this */
    struct pool pool;
};

static int launch(struct backend *backend, struct fds *folders, struct error *err)
{
    return pool_launch(&((struct cells *)backend)->pool, folders, err);
}

static void start(struct backend *backend, struct job *job)
{
    if (job->operation.kind)
        operation_start(job->session->state, job);
    else
        run_start(&((struct cells *)backend)->pool, job);
}

static void deliver(struct backend *backend, struct job *job, const struct frame *frame)
{
    (void)backend;
    if (job->operation.kind)
        operation_cancel(job->state); /* it is sent nothing else */
    else
        run_deliver(job->state, frame);
}

static void abandon(struct backend *backend, struct job *job)
{
    (void)backend;
    if (job->operation.kind)
        operation_abandon(job->state);
    else
        run_free(job->state);
}

static void destroy(struct backend *backend)
{
    pool_close(&((struct cells *)backend)->pool);
    free(backend);
}

int cells_choose_limiter(struct pool *pool, struct error *err)
{
    struct cgroup_tree *cgroups = sandbox_cgroups(pool->sandbox);
    return (pool->limiter = cgroups ? cgroup_limiter_new(cgroups) : sampler_new()) ? 0 : error_no_memory(err);
}

static int choose_default_parts(struct pool *pool, struct error *err)
{
    return cells_choose_limiter(pool, err) == 0 && (pool->driver = namespaces_driver_new(err)) ? 0 : -1;
}

int cells_plan(struct environment *environment, struct sandbox *sandbox, const struct cells_variant *variant,
               struct error *err)
{
    const struct options *options = sandbox_options(sandbox);
    /* An agent is sent the environment that was planned on the host. */
    if (!environment_load(environment, sandbox_open_request(sandbox)) &&
        environment_build(environment, options, sandbox_default_python(sandbox), err) < 0)
        return -1;
    if (variant->place && variant->place(environment, options, variant->adapt != NULL, err) < 0)
        return -1;
    return variant->adapt ? variant->adapt(environment, options, err) : 0;
}

static int prepare(struct pool *pool, const struct cells_variant *variant, struct buffer *spawner_setup,
                   struct error *err)
{
    if (cells_plan(&pool->environment, pool->sandbox, variant, err) < 0 ||
        (variant->choose_parts ? variant->choose_parts : choose_default_parts)(pool, err) < 0)
        return -1;
    if (pool->options->overlays.count > 0 && overlay_needs_root() && !mounts_may_clone())
        strings_add(sandbox_notices(pool->sandbox),
                    "guests cannot remove or replace a folder that an overlay has from the host: that needs "
                    "Linux 6.6, or hutch running as root");
    if (*pool->environment.folder)
        record_add_text(spawner_setup, "remove", pool->environment.folder);
    return pool_prepare(pool, spawner_setup, err);
}

struct backend *cells_prepare_variant(struct sandbox *sandbox, const struct cells_variant *variant,
                                      struct buffer *spawner_setup, struct error *err)
{
    struct cells *cells = calloc(1, sizeof *cells);
    if (!cells) {
        error_no_memory(err);
        return NULL;
    }
    cells->backend = (struct backend){ launch, start, deliver, abandon, destroy };
    /* A template pays off only from the second run on, and only CPython can be one. */
    pool_init(&cells->pool, sandbox,
              sandbox_options(sandbox)->fresh || variant->adapt || sandbox_is_single_use(sandbox));
    if (prepare(&cells->pool, variant, spawner_setup, err) == 0)
        return &cells->backend;
    destroy(&cells->backend);
    return NULL;
}

struct backend *cells_prepare(struct sandbox *sandbox, struct buffer *spawner_setup, struct error *err)
{
    return cells_prepare_variant(sandbox, &(struct cells_variant){ 0 }, spawner_setup, err);
}
