"""Landlock isolation against the default, on the same programs."""

import statistics
import time
from collections.abc import Iterator

import hutch

from ._sandboxes import checked
from ._tools import Row, rates_in_turns, timed_ms
from .programs import IDLE_PAUSE_S, WORKLOADS


def compare(name: str, cgroup_parent: str | None, quick: bool) -> Iterator[Row]:
    work, label = WORKLOADS[name], f"{name}, no cgroup" if cgroup_parent else name
    packages = work.get("packages", False)
    with (
        hutch.Sandbox(isolation="landlock", site_packages=packages, cgroup_parent=cgroup_parent) as landlock,
        hutch.Sandbox(
            isolation="container", site_packages=packages, cgroup_parent=cgroup_parent
        ) as container,
    ):
        runs = [checked(box, work["code"], work["stdout"].encode()) for box in (landlock, container)]
        time.sleep(4 * sum(map(timed_ms, runs)) / 1000)  # the templates are loading
        turns = [[timed_ms(run, IDLE_PAUSE_S) for run in runs] for _ in range(2 if quick else 60)]
        ours, theirs = map(statistics.median, zip(*turns, strict=True))
        yield Row(f"{label}: idle, median", ours, "ms")
        yield Row(f"{label}: container's time", ours / theirs, "times", at_most=1)
        rate, their_rate = rates_in_turns(runs[0], runs[1], 0.05 if quick else 1)
        yield Row(f"{label}: sustained", rate, "a second")
        yield Row(f"{label}: container's rate", rate / their_rate, "times", at_least=1)


def measure(quick: bool) -> Iterator[Row]:
    for name in ("print",) if quick else ("print", "contest", "pandas"):
        yield from compare(name, None, quick)
    yield from compare("print", "none", quick)
