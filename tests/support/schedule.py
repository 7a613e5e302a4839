"""Decides which slow tests may run beside each other. docs/testing.md describes the stages."""

import collections

import pytest

from .tiers import Tier

# These fail when a busy neighbour makes them late, or load every core themselves. Each file lists parts of
# its tests' names. A test can also carry the `alone` marker itself.
ALONE = {
    "tests/batch/test_ray.py": ["test_every_task_has_one_result"],
    "tests/core/test_ordinary_programs.py": [
        "a-background-child-does-not-hold-the-run",
        "cpu-limit-is-named",
        "output-before-a-timeout-is-kept",
        "sleeping-is-not-cpu-time",
    ],
    "tests/interpreter/test_mcp.py": ["test_cancelling_a_call", "test_an_expired_session"],
    "tests/soak/test_soak.py": ["test_a_short_soak"],
    "tests/tiers/test_gvisor_cells.py": ["test_a_session_is_interrupted", "test_the_time_of_children"],
    "tests/tiers/test_gvisor_kernel.py": ["test_fresh_gives_each_run_a_kernel"],
    "tests/wasm/test_wasm_runs.py": ["test_an_interrupt", "test_a_new_instance_does_not_charge"],
    "tests/web/test_browser_runs.py": ["test_a_timeout_ends_the_worker"],
}

# One process runs a whole group, so what the group shares is built or booted once, and is never used by
# two processes at a time. The first match counts. Any other file is a group by itself.
_GROUP_BY_PATH = {
    "tests/tiers/test_microvm": "microvm",
    "tests/core/test_installs.py": "wheels",
    "tests/core/test_other_systems.py": "wheels",
    "tests/core/test_wheels.py": "wheels",
    "tests/hosts/test_aarch64.py": "wheels",
    "tests/wasm/": "wasm",
    "tests/warm/": "warm",
    "tests/web/": "web",
}

# The longest groups start first, so that both processes end at about the same time.
_LONGEST = ["hosts", "wheels", "microvm", "wasm", "warm", "gvisor"]


def _path(item):
    return item.nodeid.partition("::")[0]


def _group(item):
    if "lab" in item.fixturenames:
        return "hosts"
    tier = item.callspec.params.get("tier") if hasattr(item, "callspec") else None
    if isinstance(tier, Tier):
        return tier.name
    path = _path(item)
    return next((group for start, group in _GROUP_BY_PATH.items() if path.startswith(start)), path)


def _rank(item):
    group = _group(item)
    return _LONGEST.index(group) if group in _LONGEST else len(_LONGEST), group


def mark(items):
    for item in items:
        item.add_marker(pytest.mark.xdist_group(_group(item)))
        item.user_properties.append(("group", _group(item)))
        if any(part in item.name for part in ALONE.get(_path(item), ())):
            item.add_marker(pytest.mark.alone)


def ends_group(group, item, next_item):
    return _group(item) == group != _group(next_item)


def put_longest_first(items):
    items.sort(key=_rank)


def seconds_by_group(reports):
    seconds = collections.Counter()
    for report in reports:
        if isinstance(report, pytest.TestReport):
            seconds[dict(report.user_properties).get("group", _path(report))] += report.duration
    return seconds
