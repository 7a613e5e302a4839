from . import Tier

TIERS = [
    Tier("container"),
    Tier("fresh", {"fresh": True}),
    Tier("sampled", {"cgroup_parent": "none"}),
]
