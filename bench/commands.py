"""A command in a session, against `subprocess.run` on the host."""

import statistics
import subprocess
import urllib.request
from collections.abc import Iterator
from functools import partial

import hutch

from ._tools import Row, timed_ms

LARGE_MIB = 64


def compare(session: hutch.Session, command: str | list[str], quick: bool) -> Iterator[Row]:
    runs = [
        lambda: session.exec(command).exit_code,
        lambda: subprocess.run(command, shell=isinstance(command, str), check=True),
    ]
    turns = [[timed_ms(run) for run in runs] for _ in range(3 if quick else 500)]
    ours, plain = map(statistics.median, zip(*turns, strict=True))
    yield Row(f"`exec({command!r})`, median", ours, "ms")
    yield Row("against `subprocess.run`", ours / plain, "times", at_most=2)


def measure(quick: bool) -> Iterator[Row]:
    size_mib = 1 if quick else LARGE_MIB
    with hutch.Sandbox() as box, box.session() as session:
        yield Row("a session's first command", timed_ms(partial(session.exec, "true")), "ms")
        yield from compare(session, "true", quick)
        yield from compare(session, ["true"], quick)
        session.exec(f"head -c {size_mib}M /dev/zero > /tmp/large")
        session.start("python -um http.server 8000", cwd="/tmp").read(timeout=30)
        with session.forward(8000) as (host, port):
            fetch = partial(urllib.request.build_opener(urllib.request.ProxyHandler({})).open, timeout=60)
            spent_ms = timed_ms(lambda: fetch(f"http://{host}:{port}/large").read())
        yield Row("a download through `forward`", size_mib / spent_ms * 1000, "MiB/s")
