"""A snippet's round trip beside a Jupyter kernel's, and what idle sessions cost."""

import contextlib
import os
import statistics
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from jupyter_client.manager import KernelManager

import hutch

from ._tools import Row, percentile, times_ms

ROUNDS = 5


def snippet(session: hutch.Session) -> None:
    if session.run("1 + 1").value != 2:
        raise RuntimeError("the session gave a wrong answer")


def cell(client: Any) -> None:
    said: list[Any] = []
    client.execute_interactive("1 + 1", store_history=False, output_hook=said.append, timeout=60)
    if not any(message["content"].get("data") == {"text/plain": "2"} for message in said):
        raise RuntimeError("the kernel gave a wrong answer")


@contextlib.contextmanager
def jupyter() -> Iterator[Callable[[], None]]:
    """ipykernel on this interpreter, unconfined, over local sockets and with no server in between."""
    with tempfile.TemporaryDirectory() as folder:
        manager = KernelManager(
            transport="ipc", ip=f"{folder}/kernel", connection_file=f"{folder}/kernel.json"
        )
        manager.start_kernel(env={**os.environ, "IPYTHONDIR": folder}, stderr=subprocess.DEVNULL)
        client: Any = manager.client()
        try:
            client.start_channels()
            client.wait_for_ready(timeout=120)
            yield partial(cell, client)
        finally:
            client.stop_channels()
            manager.shutdown_kernel(now=True)


def round_trips(count: int) -> Iterator[Row]:
    ours: list[float] = []
    theirs: list[float] = []
    with jupyter() as kernel, hutch.Sandbox() as box, box.session() as session:
        for _ in range(ROUNDS):
            ours += times_ms(partial(snippet, session), count)
            theirs += times_ms(kernel, count)
    yield Row("`1 + 1` in a Jupyter kernel, median", statistics.median(theirs), "ms")
    yield Row("`1 + 1` in a session, median", statistics.median(ours), "ms")
    yield Row("`1 + 1` in a session, p99", percentile(ours, 99), "ms")
    yield Row("over Jupyter's", statistics.median(ours) / statistics.median(theirs), "times", at_most=0.2)


def available_mib() -> float:
    lines = Path("/proc/meminfo").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("MemAvailable:")) / 1024


def idle(count: int) -> Iterator[Row]:
    """The machine's own figure includes the kernel's share, the supervisor and the template."""
    before = available_mib()
    with hutch.Sandbox() as box:
        sessions = [box.session() for _ in range(count)]
        charged = sum(session.run("x = 1").usage.peak_memory_bytes for session in sessions) / (1 << 20)
        taken = before - available_mib()
    yield Row(f"{count} idle sessions, their peaks together", charged, "MiB")
    yield Row(
        f"{count} idle sessions, the fall in the machine's available memory", taken, "MiB", at_most=2048
    )


def measure(quick: bool) -> Iterator[Row]:
    yield from round_trips(2 if quick else 200)
    yield from idle(5 if quick else 200)
