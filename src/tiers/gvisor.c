#include "tiers/gvisor.h"

#include "base/cleanup.h"
#include "base/process.h"
#include "jail/layout.h"
#include "jail/plan.h"

#include <grp.h>
#include <sys/stat.h>

#define MIB (UINT64_C(1) << 20)

static bool is_program(const char *path, char real[PATH_MAX])
{
    struct stat file;
    return realpath(path, real) && stat(real, &file) == 0 && S_ISREG(file.st_mode) && access(real, X_OK) == 0;
}

/* python/hutch/_tiers/gvisor.py makes the same search. */
static int find_runsc(char found[PATH_MAX], struct error *err)
{
    const char *named = getenv("HUTCH_RUNSC"), *path = getenv("PATH");
    if (named && *named)
        return is_program(named, found)
                   ? 0
                   : error_set(err, ERROR_UNAVAILABLE, "HUTCH_RUNSC names %s, which is not a program", named);
    AUTO_BUFFER struct buffer folders = { 0 };
    buffer_printf(&folders, "%s:/usr/local/bin:/usr/bin", path ? path : "");
    for (char *rest = folders.data, *folder; (folder = strsep(&rest, ":"));) {
        char candidate[PATH_MAX];
        if (folder[0] == '/' && text_format(candidate, sizeof candidate, "%s/runsc", folder) == 0 &&
            is_program(candidate, found))
            return 0;
    }
    return error_set(
        err, ERROR_UNAVAILABLE,
        "isolation gvisor needs runsc: install it with `sudo apt-get install runsc` (Debian, "
        "Ubuntu) or from https://gvisor.dev/docs/user_guide/install/, or name it in HUTCH_RUNSC");
}

/* As mounts_lend() judges it: by the top of each source. */
static bool shows_private_files(struct record plan)
{
    for (struct field field; record_next(&plan, &field);) {
        struct stat top;
        if (!plan_has_source(&field) || stat(plan_detail(&field).data, &top) < 0)
            continue;
        mode_t needed = S_ISDIR(top.st_mode) ? S_IROTH | S_IXOTH : S_IROTH;
        if ((top.st_mode & needed) != needed)
            return true;
    }
    return false;
}

static int choose_user(struct gvisor *gvisor, struct error *err)
{
    if (identity_choose(&gvisor->host, err) < 0)
        return -1;
    /* Once in its own user namespace, runsc could no longer shed them. */
    if (gvisor->host.uid != geteuid() && setgroups(0, NULL) < 0 && getgroups(0, NULL) != 0)
        return error_errno(err, ERROR_UNAVAILABLE, "cannot leave root's groups");
    return 0;
}

static void describe(struct kernel_traits *traits)
{
    strings_add(&traits->layers, "gvisor");
    traits->overhead_bytes = 256 * MIB;
    /* The ptrace platform keeps a host thread for each pair of a process and a thread of its own that ran it.
     */
    traits->tasks_per_process = 32 + 2 * (unsigned)process_cores();
    traits->overhead_tasks = 64 * traits->tasks_per_process;
    traits->boot_timeout_ms = 300 * 1000;
    traits->grace_ms = 5 * 1000;
}

static int open_tier(const struct kernel_setting *setting, void **state, struct kernel_traits *traits,
                     struct error *err)
{
    char runsc[PATH_MAX];
    struct buffer *plan = &setting->view->plan;
    if (setting->options->explain)
        return error_set(
            err, ERROR_UNAVAILABLE,
            "explain is not available under isolation gvisor, which cannot report a refused system "
            "call; isolation container refuses the same ones");
    if (find_runsc(runsc, err) < 0)
        return -1;
    struct gvisor *gvisor = *state = calloc(1, sizeof *gvisor);
    if (!gvisor)
        return error_no_memory(err);
    gvisor->guest_plan = plan;
    view_add(setting->view, "file", "/etc/ld.so.preload", GUEST_AGENT "/_hutch/gvisor_statx.so\n");
    record_add_text(plan, "slotted", "");
    if (shows_private_files(record_of(plan)))
        record_add_text(plan, "lent", "");
    describe(traits);
    if (plan->failed || traits->layers.failed)
        return error_no_memory(err);
    return choose_user(gvisor, err) < 0
               ? -1
               : gvisor_plan_bundle(&gvisor->runsc_plan, runsc, record_of(plan), err);
}

static int start(void *gvisor, const struct kernel_request *request, struct kernel_process *process,
                 struct error *err)
{
    struct gvisor_memory *memory = malloc(sizeof *memory);
    if (!memory)
        return error_no_memory(err);
    *memory = (struct gvisor_memory){ -1, -1 };
    *process = (struct kernel_process){ gvisor_start(gvisor, request, err), memory };
    if (process->pid > 0)
        return 0;
    free(memory);
    return -1;
}

static uint64_t measure(void *gvisor, const struct kernel_process *process)
{
    (void)gvisor;
    return gvisor_memory_measure(process->data, process->pid);
}

static void release(void *gvisor, struct kernel_process *process)
{
    struct gvisor_memory *memory = process->data;
    (void)gvisor;
    fd_close(&memory->pages_fd);
    fd_close(&memory->status_fd);
    free(memory);
}

static void close_tier(void *state)
{
    struct gvisor *gvisor = state;
    buffer_free(&gvisor->runsc_plan);
    free(gvisor);
}

const struct kernel_launcher gvisor_launcher = {
    .open = open_tier, .start = start, .measure = measure, .release = release, .close = close_tier
};
