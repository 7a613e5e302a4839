"""What a run costs with no Sandbox open: one `hutch run`, plain Python, and a bare fork."""

import statistics
import time
from collections.abc import Iterator
from functools import partial

from ._baselines import bubblewrap, output, plain
from ._sandboxes import TINY
from ._tools import HUTCH, PYTHON, Row, median_ms

FLOOR = """\
import os, time
for _ in range(300):
    start = time.perf_counter()
    if not os.fork(): os._exit(0)
    os.wait()
    print((time.perf_counter() - start) * 1000)
"""


def cold(count: int) -> Iterator[Row]:
    """The two take turns, after a pause in which the kernel finishes with the last one's namespaces."""
    commands = [[HUTCH, "run", "-c", "pass"], bubblewrap("pass")]
    times: list[list[float]] = [[], []]
    for _ in range(count):
        for which in (0, 1):
            time.sleep(0.05)
            start = time.perf_counter()
            output(commands[which])
            times[which].append((time.perf_counter() - start) * 1000)
    ours, theirs = map(statistics.median, times)
    yield Row("cold: `hutch run -c pass`", ours, "ms")
    yield Row("cold: of bubblewrap + python's time", ours / theirs, "times", at_most=1)


def measure(quick: bool) -> Iterator[Row]:
    count = 2 if quick else 60
    forks_ms = map(float, output([PYTHON, "-I", "-S", "-u", "-c", FLOOR]).split())
    yield Row("the floor: fork a lean interpreter, and reap it", statistics.median(forks_ms), "ms")
    yield Row("plain python", median_ms(partial(output, plain(TINY)), count), "ms")
    yield from cold(count)
