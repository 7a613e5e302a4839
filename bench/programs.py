"""The headline: real programs on default options, against bubblewrap on the same interpreter."""

import statistics
import tempfile
import time
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import tomllib

import hutch

from ._baselines import bubblewrap, forks_per_second, output
from ._sandboxes import checked, idle_mib
from ._tools import Row, at_rate_ms, median_ms, percentile, rates_in_turns, timed_ms, times_ms

WORKLOADS = tomllib.loads(Path(__file__).with_name("workloads.toml").read_text())
# The least ratios to bubblewrap, of latency and of rate.
TARGETS = {"print": (25, 7), "numpy": (50, 15), "pandas": (50, 15), "plot": (None, None)}
EACH_STANDARD_TARGET, MEAN_STANDARD_TARGET = (8, 3.5), (15, 5)
IDLE_PAUSE_S = 0.05
TURNS = 5


@dataclass(frozen=True)
class Effort:
    runs: int
    seconds: float


def idle_times_in_turns(
    ours: Callable[[], object], theirs: Callable[[], object], effort: Effort
) -> tuple[list[float], list[float]]:
    our_times: list[float] = []
    their_times: list[float] = []
    for _ in range(TURNS):
        our_times += times_ms(ours, effort.runs // TURNS, IDLE_PAUSE_S)
        their_times += times_ms(theirs, 1 + effort.runs // 30, IDLE_PAUSE_S)
    return our_times, their_times


def compare(name: str, cache: str, effort: Effort) -> Generator[Row, None, tuple[float, float]]:
    """Returns the ratios of latency and of rate."""
    code, packages = WORKLOADS[name]["code"], WORKLOADS[name].get("packages", False)
    expected = WORKLOADS[name]["stdout"].encode()
    outside = partial(output, bubblewrap(code, packages, cache if packages else None))
    if outside() != expected:
        raise RuntimeError(f"{name} gives a wrong answer under bubblewrap")
    sooner_target, rate_target = TARGETS.get(name, EACH_STANDARD_TARGET)
    with hutch.Sandbox(site_packages=packages) as box:
        run, start = checked(box, code, expected), time.perf_counter()
        run()
        first_s = time.perf_counter() - start
        yield Row(f"{name}: a Sandbox's first run", first_s * 1000, "ms")
        time.sleep(4 * first_s + effort.seconds / 4)  # the template is loading
        ours, theirs = idle_times_in_turns(run, outside, effort)
        yield Row(f"{name}: idle, median", median := statistics.median(ours), "ms")
        yield Row(f"{name}: idle, p99", percentile(ours, 99), "ms")
        yield Row(f"{name}: bubblewrap, median", their_median := statistics.median(theirs), "ms")
        yield Row(f"{name}: sooner than bubblewrap", their_median / median, "times", at_least=sooner_target)
        rate, their_rate = rates_in_turns(
            run, outside, max(effort.seconds, effort.seconds * their_median / 1000)
        )
        yield Row(f"{name}: sustained", rate, "a second")
        yield Row(f"{name}: bubblewrap, sustained", their_rate, "a second")
        yield Row(f"{name}: bubblewrap's rate", rate / their_rate, "times", at_least=rate_target)
        loaded = at_rate_ms(run, rate / 2, max(effort.seconds, 2 / rate))
        yield Row(f"{name}: at half load, median", statistics.median(loaded), "ms")
        yield Row(f"{name}: at half load, p99", percentile(loaded, 99), "ms")
        yield Row(f"{name}: idle memory", idle_mib(box), "MiB", at_most=None if packages else 60)
    yield Row(
        f"{name}: the ceiling, a bare fork and exit", forks_per_second(code, effort.seconds), "a second"
    )
    return their_median / median, rate / their_rate


def mixed(effort: Effort) -> Iterator[Row]:
    """One Sandbox that has all the standard library's templates, and whose programs take turns."""
    chosen = [each for name, each in WORKLOADS.items() if name not in TARGETS]
    ratios = []
    with hutch.Sandbox() as box:
        runs = [checked(box, each["code"], each["stdout"].encode()) for each in chosen]
        for run in runs:
            run()
            time.sleep(effort.seconds / 4)
        rounds = [[timed_ms(run, IDLE_PAUSE_S) for run in runs] for _ in range(effort.runs // TURNS)]
        yield Row("mixed: idle memory", idle_mib(box), "MiB", at_most=60)
    for each, times in zip(chosen, zip(*rounds, strict=True), strict=True):
        outside = partial(output, bubblewrap(each["code"]))
        ratios.append(median_ms(outside, 1 + effort.runs // 10, IDLE_PAUSE_S) / statistics.median(times))
    yield Row("mixed, geometric mean: sooner than bubblewrap", statistics.geometric_mean(ratios), "times")


def measure(quick: bool) -> Iterator[Row]:
    effort = Effort(TURNS, 0.05) if quick else Effort(150, 3)
    standard = []
    with tempfile.TemporaryDirectory() as cache:
        for name in ("print", "contest", "numpy") if quick else WORKLOADS:
            ratios = yield from compare(name, cache, effort)
            if name not in TARGETS:
                standard.append(ratios)
    measures = ("sooner than bubblewrap", "bubblewrap's rate")
    for what, each, target in zip(measures, zip(*standard, strict=True), MEAN_STANDARD_TARGET, strict=True):
        yield Row(
            f"standard library, geometric mean: {what}", statistics.geometric_mean(each), "times", target
        )
    yield from mixed(effort)
