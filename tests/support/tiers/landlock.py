from . import Tier

# tests/landlock has what stands in for these. Those that name pid 1 or a system folder must never run here.
LACKS = {
    "namespaces": [
        "the_cells_init_is_out_of_reach",
        "only_scratch_folders_are_writable",
        "the_application_and_its_packages_are_hidden",
        "no_privileges",
        "devices",
        "its_own_loopback_works_and_has_no_way_out",
        "traces:shm",
        "traces:process",
        "traps_are_left_out:sparse",
        "hogs:memory_in_files",
        "hidden_memory:dev_shm",
        "hidden_memory:removed_files",
        "hidden_memory:mapping_of_dev_zero",
    ],
    "terminals": ["quotas:terminals", "traces:terminal"],
    "udp": ["hidden_memory:udp"],
}
# docs/landlock.md lists these among what is not promised.
DIFFERENCES = {
    # These only call stat().
    "host_files:dot_dot": "reached",
    "host_files:link": "reached",
    "host_files:proc_root": "reached",
    "a_mount_is_read_only_and_leads_nowhere_else": {"link_out": "reached", "dot_dot": "reached"},
    "the_escape_reaches_os_and_gets_nothing": "reached os, and got: PermissionError",
    "locks_in_a_mount_are_not_shared": ("refused", "refused"),
    "quota_is_shared:signals": True,
}

TIERS = [
    Tier("landlock", {"isolation": "landlock"}, differences=DIFFERENCES, lacks=LACKS),
    Tier(
        "landlock_sampled",
        {"isolation": "landlock", "cgroup_parent": "none"},
        differences={**DIFFERENCES, "hidden_memory:sockets_in_flight": "ok"},
        lacks=LACKS,
    ),
]
