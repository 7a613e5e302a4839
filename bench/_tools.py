"""What the benchmarks share."""

import os
import statistics
import sys
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

# The one interpreter that every contender runs.
PYTHON = os.path.realpath(sys.executable)
HUTCH = str(Path(sys.executable).with_name("hutch"))
CORES = len(os.sched_getaffinity(0))


@dataclass(frozen=True)
class Row:
    measure: str
    value: float
    unit: str
    at_least: float | None = None
    at_most: float | None = None


def timed_ms(action: Callable[[], object], pause_s: float = 0) -> float:
    if pause_s:
        time.sleep(pause_s)
    start = time.perf_counter()
    action()
    return (time.perf_counter() - start) * 1000


def times_ms(action: Callable[[], object], count: int, pause_s: float = 0) -> list[float]:
    """How long each of `count` calls took, after one that is not counted."""
    return [timed_ms(action, pause_s) for _ in range(count + 1)][1:]


def median_ms(action: Callable[[], object], count: int, pause_s: float = 0) -> float:
    return statistics.median(times_ms(action, count, pause_s))


def percentile(values: Sequence[float], percent: float) -> float:
    return sorted(values)[min(len(values) - 1, int(len(values) * percent / 100))]


def per_second(action: Callable[[], object], seconds: float, threads: int = CORES) -> float:
    """The rate at which `threads` callers, none of which ever pauses, complete `action`."""
    counts: list[int] = []
    start = time.perf_counter()

    def work() -> None:
        count = 0
        while time.perf_counter() < start + seconds:
            action()
            count += 1
        counts.append(count)

    workers = [threading.Thread(target=work) for _ in range(threads)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    if len(counts) != threads:
        raise RuntimeError("a run failed")
    return sum(counts) / (time.perf_counter() - start)


def at_rate_ms(run: Callable[[], object], rate: float, seconds: float) -> list[float]:
    """Runs that are due at a steady rate. One that starts late is timed from when it was due."""
    times, start = [], time.perf_counter()
    for number in range(int(rate * seconds)):
        due = start + number / rate
        if (wait := due - time.perf_counter()) > 0:
            time.sleep(wait)
            due = time.perf_counter()
        run()
        times.append((time.perf_counter() - due) * 1000)
    return times


def rates_in_turns(ours: Callable[[], object], theirs: Callable[[], object], seconds: float) -> list[float]:
    """A shared machine's speed drifts, so the two alternate. The pause lets the kernel finish clearing up."""
    rates: list[list[float]] = [[], []]
    for _ in range(5):
        for action, measured in zip((ours, theirs), rates, strict=True):
            time.sleep(seconds / 10)
            measured.append(per_second(action, seconds / 2))
    return [statistics.median(measured) for measured in rates]
