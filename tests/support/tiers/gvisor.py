from . import Tier

# docs/gvisor.md gives the reason for each.
DIFFERENCES = {
    "hogs:inodes": ("memory_limit", ["memory", "disk"]),
    # These cannot be made, or listed, even by their own run.
    "traces:abstract_socket": "OSError",
    "traces:terminal": "refused",
    "locks_in_a_mount_are_not_shared": ("refused", "refused"),
    "quotas:signals": "refused",
    # gVisor records both for anyone who asks, and acts on neither.
    "the_cells_init_is_out_of_reach:priority": "reached",
    "the_cells_init_is_out_of_reach:affinity": "reached",
}

TIERS = [Tier("gvisor", {"isolation": "gvisor"}, slow=True, patience=4, differences=DIFFERENCES)]
