/* Which kernel a job goes to, and how many kernels there are. */
#include "base/process.h"
#include "supervisor/relay/private.h"
#include "untrusted/record.h"

#include <stdlib.h>
#include <sys/param.h>

/* A session keeps its memory between snippets, when it holds none of the `concurrency` slots. */
enum {
    IDLE_SESSIONS_PER_KERNEL = 2,
    SMALL_INPUT_BYTES = 16 * 1024 * 1024,
};

static struct capacity capacity_of(const struct limits *limits)
{
    uint64_t usable_milli = process_cores() * MILLI_PER_CPU;
    return (struct capacity){ limits->memory_bytes, limits->processes,
                              MIN(limits->cpus_milli, usable_milli) };
}

/* A kernel takes no more jobs than it has capacity for, or one run could make another meet a limit early. */
static bool can_take(const struct kernel *kernel, const struct capacity *wanted)
{
    const struct capacity *capacity = &kernel->capacity, *taken = &kernel->taken;
    if (kernel->state == KERNEL_ENDED || (kernel->relay->exclusive && kernel->vm_jobs_made > 0))
        return false;
    return kernel->vm_jobs_made < UINT32_MAX && wanted->cpus_milli <= capacity->cpus_milli &&
           wanted->memory_bytes <= capacity->memory_bytes - taken->memory_bytes &&
           wanted->processes <= capacity->processes - taken->processes;
}

static struct kernel *start_for(struct relay *relay, const struct capacity *wanted, struct error *err)
{
    struct capacity usual = capacity_of(&relay->options->limits);
    uint64_t running = relay->exclusive ? 1 : relay->options->concurrency;
    uint64_t jobs = relay->exclusive ? 1 : running + IDLE_SESSIONS_PER_KERNEL;
    uint64_t cpus = howmany(MAX(usual.cpus_milli, wanted->cpus_milli) * running, MILLI_PER_CPU);
    const struct capacity capacity = {
        .memory_bytes = MAX(usual.memory_bytes, wanted->memory_bytes) * jobs,
        .processes = MAX(usual.processes, wanted->processes) * jobs,
        .cpus_milli = MIN(cpus, process_cores()) * MILLI_PER_CPU,
    };
    return kernel_start(relay, &capacity, err);
}

static struct kernel *find_or_start(struct relay *relay, const struct capacity *wanted, struct error *err)
{
    struct kernel *kernel;
    TAILQ_FOREACH (kernel, &relay->kernels, in_relay)
        if (can_take(kernel, wanted))
            return kernel;
    return start_for(relay, wanted, err);
}

void relay_refill(struct relay *relay)
{
    struct capacity usual = capacity_of(&relay->options->limits);
    struct error ignored; /* the next job tries again, and is told */
    if (!sandbox_is_single_use(relay->sandbox))
        find_or_start(relay, &usual, &ignored);
}

bool relay_can_spare(const struct relay *relay, const struct kernel *kernel)
{
    struct capacity usual = capacity_of(&relay->options->limits);
    const struct kernel *other;
    TAILQ_FOREACH (other, &relay->kernels, in_relay)
        if (other != kernel && other->state == KERNEL_READY && can_take(other, &usual))
            return true;
    return false;
}

bool relay_has_preloads(const struct relay *relay)
{
    return relay->options->preload.count > 0 ||
           (relay->environment.image && relay->environment.image->preload.count > 0);
}

/* Only the first kernel's description is used, and that kernel has run no job yet. */
void relay_kernel_ready(struct relay *relay, struct record ready)
{
    const struct image *image = relay->environment.image;
    struct description description = { .python_version = record_text(ready, "python"),
                                       .image = image ? image->name : NULL,
                                       .image_digest = image ? image->digest : NULL };
    strings_extend(&description.layers, &relay->traits.layers);
    if (relay->cgroups)
        strings_add(&description.layers, "kernel_cgroup");
    record_texts(ready, "layer", &description.layers);
    sandbox_ready(relay->sandbox, &description);
    strings_free(&description.layers);
}

static void start(struct backend *backend, struct job *job)
{
    struct capacity wanted = capacity_of(&job->limits);
    struct error err;
    if (job->session) {
        if (vm_job_open_operation(job, &err) < 0)
            job_fail(job, &err);
        return;
    }
    /* The kernel holds a run's input beside its guest's memory, and has room to spare for only a little. */
    if (job->request.input.size > SMALL_INPUT_BYTES)
        wanted.memory_bytes += roundup(job->request.input.size, (size_t)SMALL_INPUT_BYTES);
    struct kernel *kernel = find_or_start((struct relay *)backend, &wanted, &err);
    if (!kernel || vm_job_open(kernel, job, &wanted, &err) < 0)
        job_fail(job, &err);
}

static void deliver(struct backend *backend, struct job *job, const struct frame *frame)
{
    (void)backend;
    vm_job_deliver(job->state, frame);
}

static void abandon(struct backend *backend, struct job *job)
{
    (void)backend;
    vm_job_abandon(job->state);
}

static void destroy(struct backend *backend)
{
    struct relay *relay = (struct relay *)backend;
    for (struct kernel *kernel = TAILQ_FIRST(&relay->kernels), *next; kernel; kernel = next) {
        next = TAILQ_NEXT(kernel, in_relay);
        kernel_free(kernel);
    }
    fds_close(&relay->traits.held);
    strings_free(&relay->traits.layers);
    environment_free(&relay->environment);
    free(relay);
}

static int launch(struct backend *backend, struct fds *folders, struct error *err)
{
    struct relay *relay = (struct relay *)backend;
    struct capacity usual = capacity_of(&relay->options->limits);
    (void)folders; /* every file that it sees comes in a frame */
    return start_for(relay, &usual, err) ? 0 : -1;
}

struct backend *relay_prepare(struct sandbox *sandbox, kernel_preparer *prepare_kernel,
                              struct buffer *spawner_setup, struct error *err)
{
    struct relay *relay = calloc(1, sizeof *relay);
    if (!relay) {
        error_no_memory(err);
        return NULL;
    }
    relay->backend = (struct backend){ launch, start, deliver, abandon, destroy };
    relay->sandbox = sandbox;
    relay->events = sandbox_events(sandbox);
    relay->options = sandbox_options(sandbox);
    relay->spawner = sandbox_spawner(sandbox);
    relay->cgroups = sandbox_cgroups(sandbox);
    relay->exclusive = relay->options->fresh || sandbox_is_single_use(sandbox);
    TAILQ_INIT(&relay->kernels);
    const struct kernel_setting setting = { relay->options, sandbox_default_python(sandbox),
                                            &relay->environment, spawner_setup };
    if (environment_build(&relay->environment, relay->options, setting.client_python, err) == 0 &&
        prepare_kernel(&setting, &relay->traits, err) == 0)
        return &relay->backend;
    destroy(&relay->backend);
    return NULL;
}
