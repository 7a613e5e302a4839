"""A batch's memory does not grow with its length."""

import os
import subprocess
import tempfile
import time
from collections.abc import Iterator

from ._tools import HUTCH, Row


def _peak_kib(pid: int) -> int:
    """Of a process and of its supervisor."""
    with open(f"/proc/{pid}/task/{pid}/children") as children:
        family = [pid, *map(int, children.read().split())]
    total = 0
    for member in family:
        with open(f"/proc/{member}/status") as status:
            total += sum(int(line.split()[1]) for line in status if line.startswith("VmHWM"))
    return total


def _batch(count: int) -> tuple[float, float]:
    """Peak MiB, and tasks a second."""
    with tempfile.NamedTemporaryFile("w") as tasks:
        tasks.writelines(f'{{"id": {n}, "code": "print({n})"}}\n' for n in range(count))
        tasks.flush()
        start, peak = time.perf_counter(), 0
        with subprocess.Popen(
            [HUTCH, "batch", tasks.name, "-o", os.devnull], stderr=subprocess.DEVNULL
        ) as batch:
            while batch.poll() is None:
                try:
                    peak = max(peak, _peak_kib(batch.pid))
                except OSError:
                    continue
                time.sleep(0.1)
    if batch.returncode:
        raise RuntimeError("the batch failed")
    return peak / 1024, count / (time.perf_counter() - start)


def measure(quick: bool) -> Iterator[Row]:
    short, long = (100, 300) if quick else (10_000, 100_000)
    short_mib, _ = _batch(short)
    long_mib, rate = _batch(long)
    yield Row(f"peak memory, {short:,} tasks", short_mib, "MiB")
    yield Row(f"peak memory, {long:,} tasks", long_mib, "MiB")
    yield Row("the longer over the shorter", long_mib / short_mib, "times", at_most=1.02)
    yield Row("tasks a second", rate, "")
