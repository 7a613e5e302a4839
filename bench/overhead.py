"""What the boundary costs a program that has real work to do."""

import os
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import hutch

from ._baselines import output, plain
from ._tools import Row

# These time themselves, so that starting up is left out on both sides.
TIMED = "import os, sys, time\nstart = time.perf_counter()\n{}\nprint(time.perf_counter() - start)"
SPIN = "def spin(total=0):\n    for n in range({}): total += n * n % 7\nspin()"
PRINTS = "for n in range({}): print(n)\nsys.stdout.flush()"


def best_ratio(ours: Callable[[], float], theirs: Callable[[], float], rounds: int) -> float:
    """The best of each, taken in turns: noise only ever adds time."""
    pairs = [(ours(), theirs()) for _ in range(rounds)]
    return min(pair[0] for pair in pairs) / min(pair[1] for pair in pairs)


def against_plain(box: hutch.Sandbox, work: str, rounds: int) -> float:
    code = TIMED.format(work)
    return best_ratio(
        lambda: float(box.run(code).stdout_bytes[-40:].split()[-1]),
        lambda: float(output(plain(code))[-40:].split()[-1]),
        rounds,
    )


def through_hutch(box: hutch.Sandbox, data: bytes) -> float:
    time.sleep(0.1)
    start = time.perf_counter()
    files = box.run("import os; os.rename('a', 'b')", files={"a": data}).files
    elapsed = time.perf_counter() - start
    if files != {"b": data}:
        raise RuntimeError("the file changed")
    return elapsed


def plain_copy(data: bytes) -> float:
    """Into a file in memory, as a workspace is, and back."""
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        start = time.perf_counter()
        Path(folder, "a").write_bytes(data)
        Path(folder, "a").read_bytes()
        return time.perf_counter() - start


def measure(quick: bool) -> Iterator[Row]:
    scale, rounds = (100, 1) if quick else (1, 5)
    with hutch.Sandbox() as box:
        spin = against_plain(box, SPIN.format(16_000_000 // scale), rounds)
        yield Row("a CPU-bound second, over plain python", spin, "times", at_most=1.02)
        prints = against_plain(box, PRINTS.format(1_000_000 // scale), rounds)
        yield Row("a million prints, over plain python into a pipe", prints, "times", at_most=2)
        data = os.urandom((100 << 20) // scale)
        ours, half = partial(through_hutch, box, data), partial(through_hutch, box, data[: len(data) // 2])
        copy = best_ratio(ours, partial(plain_copy, data), rounds)
        yield Row("100 MiB in and out, over a plain copy", copy, "times", at_most=3)
        yield Row("100 MiB over 50 MiB; 2 is linear", best_ratio(ours, half, rounds), "times")
