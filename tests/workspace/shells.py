"""What the tests of commands share."""

import pytest

from support.tiers import every_tier

# wasm has no processes, and the others that are left out add nothing here.
_TIERS = [
    pytest.param(*each.values, id=each.id, marks=[*each.marks, *[pytest.mark.slow] * (each.id == "sampled")])
    for each in every_tier()
    if each.id not in ("wasm", "fresh", "landlock_sampled")
]
ON_EVERY_TIER_WITH_PROCESSES = pytest.mark.parametrize("tier", _TIERS, indirect=True)

# It writes for 30 seconds at most.
HEARTBEAT = "for i in $(seq 1500); do echo >> {0}; sleep 0.02; done"


def is_beating(session, name, tier):
    """Whether the file grows while the session is awake."""
    sizes = session.exec(f"wc -c < {name}; sleep {0.2 * tier.patience}; wc -c < {name}").stdout.split()
    return sizes[0] != sizes[1]
