"""How soon a small program answers, and how many answer each second, against bubblewrap."""

import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import cast

import hutch
from hutch._supervisor import Supervisor

from ._baselines import bubblewrap, output, plain
from ._tools import HUTCH, PYTHON, Row, median_ms, per_second, percentile, times_ms

TINY = "print(1+1)"
PANDAS = """\
import pandas as pd
frame = pd.DataFrame({"k": ["a", "b", "a"], "v": [1, 2, 3]})
print(frame.groupby("k")["v"].sum().max())
"""
FLOOR = """\
import os, time
for _ in range(300):
    start = time.perf_counter()
    if not os.fork(): os._exit(0)
    os.wait()
    print((time.perf_counter() - start) * 1000)
"""


def checked(box: hutch.Sandbox, code: str, expected: bytes) -> Callable[[], None]:
    def run() -> None:
        if (result := box.run(code)).stdout_bytes != expected:
            raise RuntimeError(result)

    return run


def spare_mib(box: hutch.Sandbox) -> float:
    """What a waiting guest shares with no other process, and its page tables."""

    def children(pid: int) -> list[int]:
        with open(f"/proc/{pid}/task/{pid}/children") as listing:
            return [*map(int, listing.read().split())]

    time.sleep(0.5)
    warden = children(children(cast(Supervisor, box._supervisor).pid)[0])[0]
    guest = next(each for child in children(warden) for each in children(child))
    with open(f"/proc/{guest}/smaps_rollup") as pages, open(f"/proc/{guest}/status") as status:
        lines = [*pages, *status]
    return sum(int(line.split()[1]) for line in lines if line.startswith(("Private_Dirty", "VmPTE"))) / 1024


def at_rate_ms(run: Callable[[], None], rate: float, seconds: float) -> list[float]:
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


def tiny(count: int, seconds: float) -> Iterator[Row]:
    outside = partial(output, bubblewrap(TINY))
    yield Row("the floor: fork a lean interpreter, and reap it", floor_ms(), "ms")
    yield Row("plain python", median_ms(partial(output, plain(TINY)), count // 5), "ms")
    yield Row("bubblewrap + python", outside_ms := median_ms(outside, count // 5), "ms")
    with hutch.Sandbox() as box:
        run = checked(box, TINY, b"2\n")
        times = times_ms(run, count, pause_s=0.01)
        yield Row("hutch, a spare ready, median", median := statistics.median(times), "ms")
        yield Row("hutch, a spare ready, p99", percentile(times, 99), "ms")
        yield Row("sooner than bubblewrap", outside_ms / median, "times", at_least=20)
        yield Row("private memory of a spare", spare_mib(box), "MiB", at_most=3)
        rate, outside_rate = rates_in_turns(run, outside, seconds)
        yield Row("bubblewrap + python, sustained", outside_rate, "a second")
        yield Row("hutch, sustained", rate, "a second")
        yield Row("bubblewrap's rate", rate / outside_rate, "times", at_least=6)
        times = at_rate_ms(run, rate / 2, seconds)
        yield Row("at half of that, median", median := statistics.median(times), "ms")
        yield Row("at half of that, p99 over the median", percentile(times, 99) / median, "times", at_most=4)


def floor_ms() -> float:
    return statistics.median(map(float, output([PYTHON, "-I", "-S", "-u", "-c", FLOOR]).split()))


def with_pandas(count: int, seconds: float) -> Iterator[Row]:
    outside = partial(output, bubblewrap(PANDAS, packages=True))
    yield Row("pandas: bubblewrap + python", outside_ms := median_ms(outside, max(1, count // 50)), "ms")
    outside_rate = per_second(outside, seconds)
    with hutch.Sandbox(site_packages=True, preload=["pandas"]) as box:
        run = checked(box, PANDAS, b"4\n")
        yield Row("pandas: hutch, preloaded", median := median_ms(run, count // 5, pause_s=0.05), "ms")
        yield Row("pandas: sooner than bubblewrap", outside_ms / median, "times", at_least=100)
        yield Row("pandas: private memory of a spare", spare_mib(box), "MiB")
        yield Row("pandas: hutch, sustained", rate := per_second(run, seconds), "a second")
        yield Row("pandas: bubblewrap's rate", rate / outside_rate, "times", at_least=20)


def cold(count: int) -> Iterator[Row]:
    """The two take turns, after a pause in which the kernel finishes with the last one's namespaces."""
    commands = [[HUTCH, "run", "-c", "pass"], bubblewrap("pass")]
    times: list[list[float]] = [[], []]
    for _ in range(count // 5):
        for which in (0, 1):
            time.sleep(0.05)
            start = time.perf_counter()
            output(commands[which])
            times[which].append((time.perf_counter() - start) * 1000)
    ours, theirs = map(statistics.median, times)
    yield Row("cold: `hutch run -c pass`", ours, "ms")
    yield Row("cold: of bubblewrap + python's time", ours / theirs, "times", at_most=1)


def measure(quick: bool) -> Iterator[Row]:
    count, seconds = (10, 0.2) if quick else (300, 4)
    yield from tiny(count, seconds)
    yield from with_pandas(count, seconds)
    yield from cold(count)
