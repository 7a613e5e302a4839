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


def times_ms(action: Callable[[], object], count: int, pause_s: float = 0) -> list[float]:
    """How long each of `count` calls took, after one that is not counted."""
    times = []
    for _ in range(count + 1):
        if pause_s:
            time.sleep(pause_s)
        start = time.perf_counter()
        action()
        times.append((time.perf_counter() - start) * 1000)
    return times[1:]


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
