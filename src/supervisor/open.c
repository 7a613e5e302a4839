/*
 * Opening a Sandbox. Up to the last step here the supervisor has the application's privileges, and has read
 * only the application's options. It then confines itself, and only after that does it read a job or a guest.
 */
#include "base/cleanup.h"
#include "base/process.h"
#include "base/watch.h"
#include "confine/advice.h"
#include "confine/process.h"
#include "supervisor/proxy_link.h"
#include "supervisor/sandbox.h"
#include "untrusted/option_text.h"
#include "untrusted/record.h"

#include <event2/event.h>
#include <fcntl.h>
#include <sys/stat.h>

struct opening {
    struct sandbox *sandbox;
    const struct tier *tier;
    bool is_agent;
    struct buffer setup; /* for the spawner */
    struct fds folders;  /* those that the backend needs: the guests' root, and that of the checkpoints */
};

static int check_default_isolation(struct error *err)
{
    AUTO_OPTIONS struct options scratch = { 0 };
    return options_set(&scratch, "isolation", options_default_isolation(), err) < 0
               ? error_append(err, " (from " ISOLATION_VARIABLE ")")
               : 0;
}

static int read_options(struct opening *opening, struct error *err)
{
    struct sandbox *sandbox = opening->sandbox;
    struct options *options = &sandbox->options;
    if (sandbox->open_request.failed)
        return error_no_memory(err);
    if (check_default_isolation(err) < 0 || options_load(options, record_of(&sandbox->open_request), err) < 0)
        return -1;
    if (options->concurrency == 0)
        options->concurrency = process_cores();
    options->fresh |= options->explain;
    options->warm &= !sandbox_is_single_use(sandbox);
    opening->is_agent = record_text(record_of(&sandbox->open_request), "_agent") != NULL;
    return (opening->tier = sandbox_choose_tier(sandbox, err)) ? 0 : -1;
}

static bool has_namespaces(const struct opening *opening)
{
    return !opening->tier->choose_user;
}

static int choose_user(struct opening *opening, struct error *err)
{
    struct sandbox *sandbox = opening->sandbox;
    if (!has_namespaces(opening))
        return opening->tier->choose_user(sandbox, &sandbox->user, err);
    if (opening->tier->is_unconfined)
        return 0;
    sandbox->user = (struct identity){ IDENTITY_IN_OWN_KERNEL, IDENTITY_IN_OWN_KERNEL };
    return opening->is_agent ? 0 : identity_choose(&sandbox->user, err);
}

/* Limits are sampled only if the host refused a cgroup, as `err` says, and the user did not ask for one. */
static int do_without_cgroups(struct opening *opening, struct error *err)
{
    struct sandbox *sandbox = opening->sandbox;
    bool required =
        sandbox->options.cgroup_parent || strings_has(&sandbox->options.require, opening->tier->cgroup_layer);
    cgroup_tree_free(sandbox->cgroups);
    sandbox->cgroups = NULL;
    return required || err->kind != ERROR_UNAVAILABLE ? advice_for_cgroups(err) : 0;
}

static int locate_cgroups(struct opening *opening, struct error *err)
{
    struct sandbox *sandbox = opening->sandbox;
    const char *parent = sandbox->options.cgroup_parent;
    if (!opening->tier->cgroup_layer || (parent && text_equal(parent, "none")))
        return 0;
    sandbox->cgroups = cgroup_tree_locate(parent, sandbox->options.move_caller, &sandbox->notices, err);
    return sandbox->cgroups ? 0 : do_without_cgroups(opening, err);
}

static int start_spawner(struct opening *opening, struct error *err)
{
    return spawner_start(&opening->sandbox->spawner, err);
}

static int make_cgroups(struct opening *opening, struct error *err)
{
    struct cgroup_tree *tree = opening->sandbox->cgroups;
    return tree && cgroup_tree_make(tree, opening->sandbox->user, err) < 0 ? do_without_cgroups(opening, err)
                                                                           : 0;
}

static int prepare_backend(struct opening *opening, struct error *err)
{
    opening->sandbox->backend = opening->tier->prepare(opening->sandbox, &opening->setup, err);
    return opening->sandbox->backend ? 0 : -1;
}

/* An agent has no network, and tunnels its guests' connections to the proxy outside. */
static bool has_proxy(const struct opening *opening)
{
    return opening->sandbox->options.allow_hosts.count > 0 && !opening->is_agent;
}

static int set_up_spawner(struct opening *opening, struct error *err)
{
    AUTO_FDS struct fds fds = { 0 };
    struct sandbox *sandbox = opening->sandbox;
    record_add(&opening->setup, "user", &opening->sandbox->user, sizeof opening->sandbox->user);
    if (has_proxy(opening))
        proxy_link_describe(&sandbox->options, has_namespaces(opening), &opening->setup);
    if (sandbox->cgroups)
        cgroup_tree_hand_over(sandbox->cgroups, &opening->setup, &fds);
    /* The spawner watches the application from now on. With its pidfd, the supervisor could signal it. */
    if (sandbox->application_death) {
        record_add_text(&opening->setup, "has_application", "");
        fds_add(&fds, fcntl(event_get_fd(sandbox->application_death), F_DUPFD_CLOEXEC, 0));
    }
    if (spawner_set_up(&sandbox->spawner, &opening->setup, &fds, err) < 0)
        return -1;
    watch_free(sandbox->application_death);
    sandbox->application_death = NULL;
    return 0;
}

static int start_proxy(struct opening *opening, struct error *err)
{
    struct sandbox *sandbox = opening->sandbox;
    return !has_proxy(opening) ||
                   (sandbox->proxy_link = proxy_link_new(sandbox->events, &sandbox->spawner, err))
               ? 0
               : -1;
}

static int choose_totals(struct opening *opening, struct error *err)
{
    (void)err;
    totals_init(&opening->sandbox->totals, &opening->sandbox->options, !opening->is_agent);
    return 0;
}

/* The spawner speaks only when asked, so its socket is readable here only if it or the application has died.
 */
static void on_spawner_died(evutil_socket_t fd, short what, void *sandbox)
{
    (void)fd, (void)what;
    event_base_loopbreak(((struct sandbox *)sandbox)->events);
}

static int watch_spawner(struct opening *opening, struct error *err)
{
    struct sandbox *sandbox = opening->sandbox;
    sandbox->spawner_death =
        event_new(sandbox->events, sandbox->spawner.fd, EV_READ, on_spawner_died, sandbox);
    return sandbox->spawner_death && event_add(sandbox->spawner_death, NULL) == 0 ? 0 : error_no_memory(err);
}

static int launch_backend(struct opening *opening, struct error *err)
{
    return opening->sandbox->backend->launch(opening->sandbox->backend, &opening->folders, err);
}

/* Started by root, it becomes the guests' user, as it is when an ordinary user starts it. */
static int confine(struct opening *opening, struct error *err)
{
    struct confinement confinement = { "supervisor",
                                       FILTER_SUPERVISOR,
                                       &opening->sandbox->user,
                                       .has_empty_root = has_namespaces(opening),
                                       .signals_others = true,
                                       .readable = has_namespaces(opening) ? NULL : "/proc" };
    confinement.other_folders = opening->folders;
    if (opening->sandbox->cgroups)
        cgroup_tree_folders(opening->sandbox->cgroups, &confinement.host_folders);
    confine_erase_environment();
    return opening->tier->is_unconfined ? 0 : confine_process(&confinement, err);
}

/* clang-format off */
static int (*const steps[])(struct opening *opening, struct error *err) = {
    read_options,
    choose_user,
    locate_cgroups, /* this process may move to another cgroup, and the spawner must be there too */
    start_spawner,  /* early, so that it loads while the next steps run */
    make_cgroups,
    prepare_backend,
    set_up_spawner,
    watch_spawner,
    choose_totals,
    launch_backend,
    start_proxy,    /* after the backend, whose errors say how to mend a host that refuses namespaces */
    confine,
};
/* clang-format on */

int sandbox_open(struct sandbox *sandbox, struct error *err)
{
    struct opening opening = { .sandbox = sandbox };
    int result = 0;
    umask(022); /* for the cgroups, folders and workspace files that it and the spawner make */
    for (size_t i = 0; i < COUNT_OF(steps) && result == 0; i++)
        result = steps[i](&opening, err);
    buffer_free(&opening.setup);
    fds_close(&opening.folders);
    return result;
}
