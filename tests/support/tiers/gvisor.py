from . import Tier

# docs/gvisor.md gives the reason for each.
DIFFERENCES = {
    "hogs:inodes": ("memory_limit", ["memory", "disk"]),
    # These cannot be made, or listed, even by their own run.
    "traces:abstract_socket": "OSError",
    "traces:terminal": "refused",
}

TIERS = [Tier("gvisor", {"isolation": "gvisor"}, slow=True, patience=4, differences=DIFFERENCES)]
