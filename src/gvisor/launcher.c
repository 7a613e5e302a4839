#include "gvisor/gvisor.h"

#include "base/cleanup.h"
#include "base/process.h"
#include "confine/plan.h"
#include "protocol/layout.h"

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

/* As mounts_idmap_private() judges it: by the top of each source. */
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

static void describe(struct kernel_traits *traits)
{
    strings_add(&traits->layers, "gvisor");
    traits->inner_tier = GVISOR_INNER_TIER;
    traits->can_outgrow = true;
    traits->overhead_bytes = 256 * MIB;
    /* The ptrace platform keeps a host thread for each pair of a process and a thread of its own that ran it.
     */
    traits->tasks_per_process = 32 + 2 * (unsigned)process_cores();
    traits->overhead_tasks = 64 * traits->tasks_per_process;
    traits->boot_timeout_ms = 300 * 1000;
    traits->grace_ms = 5 * 1000;
}

static int prepare_kernel(const struct kernel_setting *setting, struct kernel_traits *traits,
                          struct error *err)
{
    AUTO_BUFFER struct buffer runsc_plan = { 0 };
    char runsc[PATH_MAX];
    struct buffer *plan = &setting->environment->plan;
    if (setting->options->explain)
        return error_set(
            err, ERROR_UNAVAILABLE,
            "explain is not available under isolation gvisor, which cannot report a refused system "
            "call; isolation container refuses the same ones");
    if (find_runsc(runsc, err) < 0)
        return -1;
    environment_add(setting->environment, "file", "/etc/ld.so.preload",
                    GUEST_AGENT "/_hutch/gvisor_statx.so\n");
    if (setting->options->overlays.count > 0 || shows_private_files(record_of(plan)))
        record_add_text(plan, "private_files", "");
    describe(traits);
    if (plan->failed || traits->layers.failed)
        return error_no_memory(err);
    if (gvisor_plan_bundle(&runsc_plan, runsc, record_of(plan), err) < 0)
        return -1;
    record_add_text(setting->spawner_setup, "program", "runsc");
    record_add(setting->spawner_setup, "plan", plan->data, plan->size);
    record_add(setting->spawner_setup, "runsc_plan", runsc_plan.data, runsc_plan.size);
    return 0;
}

struct backend *gvisor_prepare(struct sandbox *sandbox, struct buffer *spawner_setup, struct error *err)
{
    return relay_prepare(sandbox, prepare_kernel, spawner_setup, err);
}
