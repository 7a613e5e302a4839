#include "base/cleanup.h"
#include "base/process.h"
#include "confine/overlay.h"
#include "confine/plan.h"
#include "gvisor/enter.h"
#include "gvisor/gvisor.h"
#include "protocol/commands.h"
#include "protocol/layout.h"

#include <jansson.h>
#include <link.h>

#define RUNSC_FOLDER "/runsc"
#define AGENT_PROGRAM "/hutch"

/* Each flag is in Debian 12's release and in current ones. The platform is left to the release's default. */
const char *const gvisor_command[] = {
    (RUNSC_FOLDER "/runsc"), "--root=/tmp/state", "--rootless", /* whoever started hutch, runsc has one
                                                                   unprivileged user of the host */
    "--ignore-cgroups",                         /* the relay has made one, beneath hutch's own */
    "--network=none",        "--host-uds=none", /* a socket or FIFO in a mounted folder leads nowhere */
    "--host-fifo=none",      "--overlay2=none",   "run",        ("--bundle=" GVISOR_BUNDLE), "hutch", NULL,
};

static void add(struct buffer *plan, const char *kind, const char *folder, const char *name,
                const char *detail)
{
    char target[PATH_MAX];
    plan->failed |= text_format(target, sizeof target, "%s%s", folder, name) < 0;
    record_add_pair(plan, kind, target, detail, strlen(detail));
}

static void bind_if_present(struct buffer *plan, const char *folder, const char *name, const char *source)
{
    if (access(source, F_OK) == 0)
        add(plan, "bind", folder, name, source);
}

/* The agent runs on the host's libraries, whatever `rootfs` gives the guests. */
static int add_library(struct dl_phdr_info *library, size_t size, void *plan)
{
    (void)size;
    if (library->dlpi_name[0] == '/')
        add(plan, "bind", GVISOR_ROOTFS, library->dlpi_name, library->dlpi_name);
    return 0;
}

static int add_agent(struct buffer *plan, struct error *err)
{
    static const char *const mount_points[] = { GVISOR_GUEST_ROOT "/.keep", GVISOR_CELLS "/.keep",
                                                "/dev/.keep", "/proc/.keep", "/sys/.keep" };
    char program[PATH_MAX];
    if (!realpath(PROCESS_SELF, program))
        return error_errno(err, ERROR_UNAVAILABLE, "cannot find hutch's own program");
    add(plan, "bind", GVISOR_ROOTFS, AGENT_PROGRAM, program);
    dl_iterate_phdr(add_library, plan);
    bind_if_present(plan, GVISOR_ROOTFS, "/etc/ld.so.cache", "/etc/ld.so.cache");
    for (size_t i = 0; i < COUNT_OF(mount_points); i++)
        add(plan, "file", GVISOR_ROOTFS, mount_points[i], "");
    return 0;
}

static void add_runsc(struct buffer *plan, const char *runsc)
{
    static const char *const devices[] = { "/dev/null", "/dev/zero", "/dev/urandom" };
    char folder[PATH_MAX], helpers[PATH_MAX];
    add(plan, "bind", RUNSC_FOLDER, "/runsc", runsc);
    /* Current releases come as several programs. */
    text_format(folder, sizeof folder, "%s", runsc);
    path_cut_last(folder);
    if (text_format(helpers, sizeof helpers, "%s/gvisor-bin", folder) == 0)
        bind_if_present(plan, RUNSC_FOLDER, "/gvisor-bin", helpers);
    for (size_t i = 0; i < COUNT_OF(devices); i++)
        add(plan, "bind", "", devices[i], devices[i]);
}

/* `source` is a path beneath GVISOR_ROOTFS, in `folder`. */
static int add_mount(json_t *mounts, const char *inside, const char *folder, const char *source)
{
    return json_array_append_new(mounts, json_pack("{s:s, s:s, s:s++, s:[s,s,s,s]}", "destination", inside,
                                                   "type", "bind", "source", GVISOR_ROOTFS, folder, source,
                                                   "options", "rbind", "ro", "nosuid", "nodev"));
}

/* gVisor caches its root for good, but looks again at a mount of its own, so later runs see the host's
 * changes. */
static json_t *add_mounts(struct buffer *plan, struct record guest_plan)
{
    json_t *mounts =
        json_pack("[{s:s, s:s, s:s}]", "destination", GVISOR_CELLS, "type", "tmpfs", "source", "tmpfs");
    struct record overlays = guest_plan;
    struct field field;
    char inside[32], keep[48];
    for (size_t i = 0; record_find(&guest_plan, "share", &field); i++) {
        text_format(inside, sizeof inside, GVISOR_SHARES "/%zu", i);
        add(plan, "bind", GVISOR_ROOTFS, inside, plan_detail(&field).data);
        plan->failed |= add_mount(mounts, inside, "", inside) < 0;
    }
    for (size_t i = 0; record_find(&overlays, "overlay", &field); i++) {
        text_format(inside, sizeof inside, GVISOR_OVERLAYS "/%zu", i);
        text_format(keep, sizeof keep, "%s/.keep", inside);
        add(plan, "file", GVISOR_ROOTFS, keep, "");
        plan->failed |= add_mount(mounts, inside, GVISOR_GUEST_ROOT, overlay_paths_of(i).host) < 0;
    }
    return mounts;
}

/* The capabilities are gVisor's, not the host's. The agent and the template need them to make cells. */
static json_t *describe_agent(void)
{
    json_t *held =
        json_pack("[s,s,s,s,s,s,s,s,s,s,s,s,s,s]", "CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER", "CAP_KILL",
                  "CAP_MKNOD", "CAP_SETFCAP", "CAP_SETGID", "CAP_SETPCAP", "CAP_SETUID", "CAP_SYS_ADMIN",
                  "CAP_SYS_CHROOT", "CAP_SYS_PTRACE", "CAP_DAC_READ_SEARCH", "CAP_SYS_RESOURCE");
    json_t *agent = json_pack("{s:{s:i, s:i}, s:[s,s], s:s, s:[s], s:{s:O, s:O, s:O}}", "user", "uid", 0,
                              "gid", 0, "args", AGENT_PROGRAM, AGENT_COMMAND, "cwd", "/", "env", "HOME=/",
                              "capabilities", "bounding", held, "effective", held, "permitted", held);
    json_decref(held);
    return agent;
}

int gvisor_plan_bundle(struct buffer *plan, const char *runsc, struct record guest_plan, struct error *err)
{
    add_runsc(plan, runsc);
    if (add_agent(plan, err) < 0)
        return -1;
    json_t *config =
        json_pack("{s:s, s:s, s:{s:s, s:b}, s:o, s:o, s:{s:[{s:s}]}}", "ociVersion", "1.0.2", "hostname",
                  GUEST_HOSTNAME, "root", "path", GVISOR_ROOTFS, "readonly", 1, "process", describe_agent(),
                  "mounts", add_mounts(plan, guest_plan), "linux", "namespaces", "type", "network");
    AUTO_FREE char *text = json_dumps(config, JSON_COMPACT);
    json_decref(config);
    if (text)
        add(plan, "file", GVISOR_BUNDLE, "/config.json", text);
    return text && !plan->failed ? 0 : error_no_memory(err);
}
