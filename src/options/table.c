#include "options/options.h"

#include "egress/rules.h"

#include <ctype.h>

static const char *isolation_fault(const char *value)
{
    bool known = text_equal(value, "container") || text_equal(value, "gvisor") ||
                 text_equal(value, "microvm") || text_equal(value, "wasm");
    return known ? NULL : "container, gvisor, microvm or wasm";
}

static const char *variable_fault(const char *value)
{
    return value[0] != '=' && strchr(value, '=') ? NULL : "NAME=VALUE";
}

static const char *module_fault(const char *value)
{
    for (const unsigned char *at = (const unsigned char *)value; *at; at++)
        if (!isalnum(*at) && *at != '_' && *at != '.' && *at < 0x80)
            return "the name of one module, such as matplotlib.pyplot";
    return NULL;
}

static const char *mount_fault(const char *value)
{
    const char *colon = strrchr(value, ':');
    return colon && colon != value && colon[1] == '/' ? NULL : "HOST:GUEST, with an absolute guest path";
}

static const char *host_fault(const char *value)
{
    return rule_parse(value, &(struct rule){ 0 });
}

#define AT(member) offsetof(struct options, member)

/* clang-format off */
const struct option_spec option_specs[] = {
    { "timeout", "timeout", "TIME", OPTION_DURATION, AT(limits.timeout_us), "30s", "1us", "30d",
      "wall clock, from when the program starts", NULL },
    { "cpu_time", "cpu-time", "TIME", OPTION_DURATION, AT(limits.cpu_time_us), NULL, "1us", "30d",
      "CPU time of all the guest's processes together", NULL },
    { "cpus", "cpus", "N", OPTION_SHARE, AT(limits.cpus_milli), "1", "0.01", "1024",
      "CPU share; fractions allowed", NULL },
    { "memory", "memory", "SIZE", OPTION_SIZE, AT(limits.memory_bytes), "512m", "8m", "16t",
      "all the guest's processes and scratch files together", NULL },
    { "processes", "processes", "N", OPTION_COUNT, AT(limits.processes), "64", "1", "32768",
      "processes and threads alive at once", NULL },
    { "disk", "disk", "SIZE", OPTION_SIZE, AT(limits.disk_bytes), "128m", "4k", "1t",
      "all writable space together", NULL },
    { "output", "output", "SIZE", OPTION_SIZE, AT(limits.output_bytes), "8m", "1", "1g",
      "stdout, stderr, value and outputs together", NULL },
    { "tool_calls", "tool-calls", "N", OPTION_COUNT, AT(limits.tool_calls), "1000", "1", "1000000000",
      "calls to host tools in one run or snippet", NULL },
    { "tool_size", "tool-size", "SIZE", OPTION_SIZE, AT(limits.tool_size_bytes), "1m", "1", "1g",
      "one tool call's arguments, or its answer, as JSON", NULL },
    { "idle_timeout", "idle-timeout", "TIME", OPTION_DURATION, AT(limits.idle_timeout_us), "30m", "1ms", "365d",
      "how long a session may go unused", NULL },
    { "lifetime", "lifetime", "TIME", OPTION_DURATION, AT(limits.lifetime_us), "24h", "1ms", "365d",
      "how long a session may live", NULL },
    { "env", "env", "NAME=VALUE", OPTION_LIST, AT(env), NULL, NULL, NULL,
      "a variable for the guest; nothing is inherited", variable_fault },
    { "isolation", "isolation", "TIER", OPTION_TEXT, AT(isolation), "container", NULL, NULL,
      "the boundary: container, gvisor, microvm or wasm", isolation_fault },
    { "image", "image", "NAME", OPTION_TEXT, AT(image), NULL, NULL, NULL,
      "packages from this image, on the interpreter it was built for", NULL },
    { "python", "python", "PATH", OPTION_TEXT, AT(python), NULL, NULL, NULL,
      "the interpreter; by default the one hutch was installed with", NULL },
    { "site_packages", "site-packages", NULL, OPTION_SWITCH, AT(site_packages), NULL, NULL, NULL,
      "also show that interpreter's installed packages, unpinned", NULL },
    { "rootfs", "rootfs", "DIR", OPTION_TEXT, AT(rootfs), NULL, NULL, NULL,
      "an unpacked root file system in place of the host's system folders", NULL },
    { "preload", "preload", "MODULE", OPTION_LIST, AT(preload), NULL, NULL, NULL,
      "a module imported once, before any run", module_fault },
    { "warm", "no-warm", NULL, OPTION_SWITCH, AT(warm), "true", NULL, NULL,
      "do not keep common modules imported ahead of the runs that want them", NULL },
    { "mounts", "mount", "HOST:GUEST", OPTION_LIST, AT(mounts), NULL, NULL, NULL,
      "show a host path in the guest, read-only", mount_fault },
    { "allow_hosts", "allow-host", "HOST", OPTION_LIST, AT(allow_hosts), NULL, NULL, NULL,
      "a host the guest may reach; with none there is no network", host_fault },
    { "network_connections", "network-connections", "N", OPTION_COUNT, AT(network_connections), "128", "1", "4096",
      "connections to allowed hosts that a guest has open at once", NULL },
    { "network_bytes", "network-bytes", "SIZE", OPTION_SIZE, AT(network_bytes), "256m", "1", "16t",
      "traffic with allowed hosts in one run or snippet, both ways together", NULL },
    { "concurrency", "concurrency", "N", OPTION_COUNT, AT(concurrency), NULL, "1", "4096",
      "runs at once, by default the usable cores; more wait their turn", NULL },
    { "cgroup_parent", "cgroup-parent", "PATH", OPTION_TEXT, AT(cgroup_parent), NULL, NULL, NULL,
      "a delegated cgroup to work beneath, or \"none\" to use no cgroup", NULL },
    { "fresh", "fresh", NULL, OPTION_SWITCH, AT(fresh), NULL, NULL, NULL,
      "start a new interpreter for each run", NULL },
    { "require", "require", "LAYER", OPTION_LIST, AT(require), NULL, NULL, NULL,
      "a layer that must be in force, such as cgroup or landlock", NULL },
    { "emulate", "emulate", NULL, OPTION_SWITCH, AT(emulate), NULL, NULL, NULL,
      "let microvm emulate where KVM does not work: slow, and no security boundary", NULL },
    { "explain", "explain", NULL, OPTION_SWITCH, AT(explain), NULL, NULL, NULL,
      "name the system calls that were refused; implies fresh", NULL },
    { NULL },
};
/* clang-format on */
