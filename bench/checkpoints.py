"""Checkpoints, rollbacks and forks of a pandas session, beside a replay and a bare fork."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import hutch

from ._tools import Row, timed_ms

PAUSE_S = 0.03  # as between an agent's steps, so that a spare sandbox is ready
FORKS = 64
SET_UP = """
import numpy as np, pandas as pd
rows = {mib} * 2**20 // 32
chance = np.random.default_rng(0)
df = pd.DataFrame({{"key": chance.integers(1000, size=rows), "price": chance.random(rows)}})
df["total"] = df["price"] * chance.integers(1, 9, size=rows)
df["share"] = df["total"] / df.groupby("key")["total"].transform("sum")
steps = []
"""
STEP = "steps.append(df.iat[len(steps), 1]); len(steps)"
PLAIN_SET_UP = "data = bytes([1]) * {mib} * 2**20; steps = []"
PLAIN_STEP = "steps.append(data[len(steps)]); len(steps)"
# The call alone, without the child's exit, after the same set-up in plain Python.
BARE_FORK = """
import os, statistics, time
def fork_ms():
    start = time.perf_counter()
    child = os.fork() or os._exit(0)
    elapsed = time.perf_counter() - start
    os.waitpid(child, 0)
    return elapsed * 1000
print(statistics.median(fork_ms() for _ in range(15)))
"""


def run(session: hutch.Session, code: str, expected: object = None) -> None:
    result = session.run(code)
    if not result.ok or result.value != expected:
        raise RuntimeError(result.to_text())


def replay(box: hutch.Sandbox, set_up: str) -> hutch.Session:
    session = box.session()
    run(session, set_up)
    return session


def bare_fork_ms(set_up: str) -> float:
    variables = {**os.environ, "OPENBLAS_NUM_THREADS": "1"}
    return float(subprocess.check_output([sys.executable, "-c", set_up + BARE_FORK], env=variables))


def speeds(box: hutch.Sandbox, mib: int, count: int, has_pandas: bool = True) -> Iterator[Row]:
    set_up, small_step = (SET_UP, STEP) if has_pandas else (PLAIN_SET_UP, PLAIN_STEP)
    set_up, state = set_up.format(mib=mib), f"{mib} MiB" + ("" if has_pandas else " without pandas")
    made: list[hutch.Session] = []
    points: list[hutch.Checkpoint] = []
    times: dict[str, list[float]] = {"replay": [], "checkpoint": [], "rollback": [], "fork": []}
    for _ in range(3):
        times["replay"].append(timed_ms(lambda: made.append(replay(box, set_up)), PAUSE_S))
        made.pop().close()
    with replay(box, set_up) as session:
        first_ms = timed_ms(lambda: points.append(session.checkpoint()))
        for step in range(1, count + 1):
            run(session, small_step, 2 * step - 1)
            times["fork"].append(timed_ms(lambda: made.append(session.fork()), PAUSE_S))
            with made.pop() as fork:
                run(fork, small_step, 2 * step)
            run(session, small_step, 2 * step)
            times["checkpoint"].append(timed_ms(lambda: points.append(session.checkpoint()), PAUSE_S))
            run(session, small_step, 2 * step + 1)
            times["rollback"].append(timed_ms(lambda: session.rollback(points[-1]), PAUSE_S))
    for point in points:
        point.close()
    found, bare_ms = {name: statistics.median(each) for name, each in times.items()}, bare_fork_ms(set_up)
    yield Row(f"{state}: a bare fork", bare_ms, "ms")
    yield Row(f"{state}: the first checkpoint", first_ms, "ms")
    yield from (Row(f"{state}: a {name}", ms, "ms") for name, ms in found.items())
    if has_pandas:
        yield Row(f"{state}: a replay over a fork", found["replay"] / found["fork"], "times", at_least=20)
    for name in ("checkpoint", "rollback"):
        yield Row(f"{state}: a {name} over a bare fork", found[name] / bare_ms, "times", at_most=5)


def held_mib() -> float:
    """What programs hold on the whole machine: their own pages, shared memory, and their page tables."""
    time.sleep(0.5)
    sizes = dict(line.split()[:2] for line in Path("/proc/meminfo").read_text().splitlines())
    return sum(int(sizes[name]) for name in ("AnonPages:", "Shmem:", "PageTables:")) / 1024


def sharing(mib: int, count: int) -> Iterator[Row]:
    with hutch.Sandbox(warm=False) as box:
        before = held_mib()
        session = box.session()
        run(session, f"data = bytes([1]) * {mib} * 2**20")
        alone = held_mib() - before
        forks = [session.fork() for _ in range(count)]
        together = held_mib() - before
        for fork in forks:
            run(fork, "data[-1]", 1)
        after_snippet = held_mib() - before
    yield Row(f"a session of {mib} MiB", alone, "MiB")
    yield Row(f"with {count} forks, over that", together / alone, "times", at_most=2)
    yield Row("and after a snippet in each", after_snippet / alone, "times")


def measure(quick: bool) -> Iterator[Row]:
    with hutch.Sandbox() as box:
        yield from speeds(box, 10, 1 if quick else 15, has_pandas=False)
    for mib in (1,) if quick else (10, 100, 1024):
        with hutch.Sandbox(site_packages=True, memory="4g", timeout="5m") as box:
            yield from speeds(box, mib, 1 if quick else 15)
    yield from sharing(10, 2) if quick else sharing(100, FORKS)
