"""How soon after a limit is passed the caller has its verdict, and how far a guest gets meanwhile."""

import statistics
import time
from collections.abc import Iterator
from typing import Any

import hutch

from ._tools import Row

MIB = 1 << 20
# A hog prints the time as it nears its limit, and the last that it printed is taken as the crossing. A
# timeout is counted from the request. Each hog stops by itself.
PRELUDE = """
import os, time
began = time.process_time()
import threading
def mark(): os.write(1, b"%f\\n" % time.monotonic())
def spin(seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end: pass
"""
HOGS: dict[str, tuple[str, dict[str, Any], str]] = {
    "timeout, asleep": ("time.sleep(10)", {"timeout": 0.2}, "timeout"),
    "timeout, 32 busy processes": (
        "for _ in range(5): os.fork()\nspin(10)",
        {"timeout": 0.5, "cpus": 1024},
        "timeout",
    ),
    "cpu_time": (
        "while time.process_time() - began < 0.2: mark(); spin(0.001)\nspin(10)",
        {"cpu_time": 0.2},
        "cpu_time",
    ),
    "memory": (
        "kept = []\nfor n in range(512):\n    if n <= 120: mark()\n"
        "    kept.append(b'x' * (1 << 20))\ntime.sleep(10)",
        {"memory": "128m"},
        "memory",
    ),
    "processes": (
        "while threading.active_count() < 32:\n"
        "    mark(); threading.Thread(target=time.sleep, args=[10], daemon=True).start()",
        {"processes": 16},
        "processes",
    ),
    "disk": (
        "with open('/tmp/a', 'wb') as file:\n    for _ in range(64): mark(); file.write(bytes(1 << 20))",
        {"disk": "16m"},
        "disk",
    ),
    "output": ("mark()\nfor _ in range(1000): os.write(2, bytes(1 << 16))", {"output": "64k"}, "output"),
}
# Each process says when it has touched another MiB.
GROW = """
import os, time
for _ in range({forks}): os.fork()
kept = []
for _ in range(768 >> {forks}):
    kept.append(b"x" * (1 << 20))
    os.write(1, b".")
time.sleep(10)
"""


def delay_ms(box: hutch.Sandbox, hog: str, limits: dict[str, Any], limit: str) -> float:
    asked = time.monotonic()
    result = box.run(PRELUDE + hog, **limits)
    answered = time.monotonic()
    if limit not in result.limits_hit:
        raise RuntimeError(f"expected to meet {limit}, but: {result.status} {result.limits_hit}")
    passed = asked + limits["timeout"] if limit == "timeout" else float(result.stdout.split()[-1])
    return float(answered - passed) * 1000


def overshoot_mib(box: hutch.Sandbox, forks: int) -> float:
    result = box.run(GROW.format(forks=forks), memory=128 * MIB, cpus=1024)
    if result.status != "memory_limit":
        raise RuntimeError(f"expected memory_limit, but: {result.status}")
    return max(0, len(result.stdout) - 128)


def measure(quick: bool) -> Iterator[Row]:
    count = 1 if quick else 20
    modes: dict[str, dict[str, Any]] = {
        "cgroup": {"require": ["cgroup"]},
        "no cgroup": {"cgroup_parent": "none"},
    }
    for mode, options in modes.items():
        with hutch.Sandbox(**options) as box:
            for name, hog in HOGS.items():
                delays = [delay_ms(box, *hog) for _ in range(count)]
                target = 100 if mode == "cgroup" else None
                yield Row(f"{mode}: {name}, median", statistics.median(delays), "ms")
                yield Row(f"{mode}: {name}, worst of {count}", max(delays), "ms", at_most=target)
            for forks, who in (0, "one process"), (3, "8 processes"):
                worst = max(overshoot_mib(box, forks) for _ in range(count))
                yield Row(f"{mode}: memory past 128 MiB, {who}, worst of {count}", worst, "MiB")
