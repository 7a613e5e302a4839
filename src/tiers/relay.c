/* Which kernel a job goes to, and how many kernels there are. */
#include "base/process.h"
#include "jail/remedy.h"
#include "tiers/relay_parts.h"

#include <stdlib.h>
#include <sys/param.h>

/* A session keeps its memory between snippets, when it holds none of the `concurrency` slots. */
enum {
    IDLE_SESSIONS_PER_KERNEL = 2
};

static struct room room_of(const struct limits *limits)
{
    uint64_t usable_milli = process_cores() * MILLI_PER_CPU;
    return (struct room){ limits->memory_bytes, limits->processes, MIN(limits->cpus_milli, usable_milli) };
}

/* A kernel never promises more than it has, or one run could make another meet a limit early. */
static bool can_take(const struct kernel *kernel, const struct room *wanted)
{
    const struct room *room = &kernel->room, *taken = &kernel->taken;
    if (kernel->state == KERNEL_ENDED || (kernel->relay->exclusive && kernel->tickets_made > 0))
        return false;
    return kernel->tickets_made < UINT32_MAX && wanted->cpus_milli <= room->cpus_milli &&
           wanted->memory_bytes <= room->memory_bytes - taken->memory_bytes &&
           wanted->processes <= room->processes - taken->processes;
}

static struct kernel *start_for(struct relay *relay, const struct room *wanted, struct error *err)
{
    struct room usual = room_of(&relay->options->limits);
    uint64_t running = relay->exclusive ? 1 : relay->options->concurrency;
    uint64_t jobs = relay->exclusive ? 1 : running + IDLE_SESSIONS_PER_KERNEL;
    uint64_t cpus = howmany(MAX(usual.cpus_milli, wanted->cpus_milli) * running, MILLI_PER_CPU);
    const struct room room = {
        .memory_bytes = MAX(usual.memory_bytes, wanted->memory_bytes) * jobs,
        .processes = MAX(usual.processes, wanted->processes) * jobs,
        .cpus_milli = MIN(cpus, process_cores()) * MILLI_PER_CPU,
    };
    return kernel_start(relay, &room, err);
}

static struct kernel *find_or_start(struct relay *relay, const struct room *wanted, struct error *err)
{
    struct kernel *kernel;
    TAILQ_FOREACH (kernel, &relay->kernels, in_relay)
        if (can_take(kernel, wanted))
            return kernel;
    return start_for(relay, wanted, err);
}

void relay_refill(struct relay *relay)
{
    struct room usual = room_of(&relay->options->limits);
    struct error ignored; /* the next job tries again, and is told */
    if (!sandbox_is_single_use(relay->sandbox))
        find_or_start(relay, &usual, &ignored);
}

bool relay_can_spare(const struct relay *relay, const struct kernel *kernel)
{
    struct room usual = room_of(&relay->options->limits);
    const struct kernel *other;
    TAILQ_FOREACH (other, &relay->kernels, in_relay)
        if (other != kernel && other->state == KERNEL_READY && can_take(other, &usual))
            return true;
    return false;
}

bool relay_has_preloads(const struct relay *relay)
{
    return relay->options->preload.count > 0 || (relay->view.image && relay->view.image->preload.count > 0);
}

/* Only the first kernel's word counts, and it has seen no job yet. */
void relay_kernel_ready(struct relay *relay, struct record ready)
{
    const struct image *image = relay->view.image;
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
    struct room wanted = room_of(&job->limits);
    struct error err;
    struct kernel *kernel = find_or_start((struct relay *)backend, &wanted, &err);
    if (!kernel || ticket_open(kernel, job, &wanted, &err) < 0)
        job_fail(job, &err);
}

static void deliver(struct backend *backend, struct job *job, const struct frame *frame)
{
    (void)backend;
    ticket_deliver(job->state, frame);
}

static void abandon(struct backend *backend, struct job *job)
{
    (void)backend;
    ticket_abandon(job->state);
}

static void destroy(struct backend *backend)
{
    struct relay *relay = (struct relay *)backend;
    for (struct kernel *kernel = TAILQ_FIRST(&relay->kernels), *next; kernel; kernel = next) {
        next = TAILQ_NEXT(kernel, in_relay);
        kernel_free(kernel);
    }
    if (relay->launcher_state)
        relay->launcher->close(relay->launcher_state);
    cgroup_tree_free(relay->cgroups);
    strings_free(&relay->traits.layers);
    view_free(&relay->view);
    free(relay);
}

static int open_cgroups(struct relay *relay, struct error *err)
{
    const char *parent = relay->options->cgroup_parent;
    if (parent && text_equal(parent, "none"))
        return 0;
    relay->cgroups = cgroup_tree_new(parent, err);
    bool is_optional = !parent && !strings_has(&relay->options->require, "kernel_cgroup");
    if (relay->cgroups || (is_optional && err->kind == ERROR_UNAVAILABLE))
        return 0;
    return remedy_for_cgroups(err);
}

static int open_tier(struct relay *relay, struct error *err)
{
    const struct kernel_setting setting = { relay->options, sandbox_default_python(relay->sandbox),
                                            &relay->view };
    struct room usual = room_of(&relay->options->limits);
    if (view_build(&relay->view, relay->options, setting.client_python, err) < 0 ||
        open_cgroups(relay, err) < 0 ||
        relay->launcher->open(&setting, &relay->launcher_state, &relay->traits, err) < 0)
        return -1;
    return start_for(relay, &usual, err) ? 0 : -1;
}

struct backend *relay_new(struct sandbox *sandbox, const struct kernel_launcher *launcher, struct error *err)
{
    struct relay *relay = calloc(1, sizeof *relay);
    if (!relay) {
        error_no_memory(err);
        return NULL;
    }
    relay->backend = (struct backend){ start, deliver, abandon, destroy };
    relay->sandbox = sandbox;
    relay->events = sandbox_events(sandbox);
    relay->options = sandbox_options(sandbox);
    relay->launcher = launcher;
    relay->exclusive = relay->options->fresh || sandbox_is_single_use(sandbox);
    TAILQ_INIT(&relay->kernels);
    if (open_tier(relay, err) == 0)
        return &relay->backend;
    destroy(&relay->backend);
    return NULL;
}
