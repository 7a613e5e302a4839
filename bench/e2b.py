"""Create, `run_code` and kill through E2B's own Python SDK, in a network that has only loopback."""

import json
import os
import statistics
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ._tools import HUTCH, Row

SDK_PYTHON = Path(__file__).parents[1] / "build/cache/e2b/current/bin/python"
URL, KEY = "http://127.0.0.1:8080", "e2b_" + "a1" * 20
ROUTES = {"create": "/v2/sandboxes", "`run_code`": "/execute", "kill": "/sandboxes/{id}"}
PUBLISHED_MS = 150  # what E2B gives for starting a sandbox

# Its arguments are hutch, the server's log and the number of rounds. The pause lets the server make a spare.
CLIENT = """
import subprocess, sys, time
from e2b_code_interpreter import Sandbox

subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
command = [sys.argv[1], "serve", "--compat=e2b", "--allow-no-cgroup"]
with open(sys.argv[2], "w") as log, subprocess.Popen(command, stderr=log) as server:
    try:
        while "listening" not in open(log.name).read() and server.poll() is None:
            time.sleep(0.01)
        for _ in range(int(sys.argv[3])):
            time.sleep(0.03)
            start = time.perf_counter()
            with Sandbox.create() as sandbox:
                assert sandbox.run_code("1 + 1").text == "2"
            print((time.perf_counter() - start) * 1000)
    finally:
        server.terminate()
"""


def measure(quick: bool) -> Iterator[Row]:
    """hutch's share is from the server's log: from each request's first byte until its answer is made."""
    env = {"PATH": os.environ["PATH"], "E2B_API_URL": URL, "E2B_SANDBOX_URL": URL}
    env |= {"E2B_API_KEY": KEY, "HUTCH_API_KEY": KEY}
    with tempfile.NamedTemporaryFile("r") as log:
        command = [
            "unshare",
            "--net",
            str(SDK_PYTHON),
            "-c",
            CLIENT,
            HUTCH,
            log.name,
            "4" if quick else "200",
        ]
        totals = subprocess.run(command, env=env, check=True, stdout=subprocess.PIPE).stdout.split()
        entries = [*map(json.loads, log)]
    times = {
        step: [entry["duration_ms"] for entry in entries if entry.get("route") == route]
        for step, route in ROUTES.items()
    }
    shares = [*map(sum, zip(*times.values(), strict=True))]
    share = statistics.median(shares[1:])
    yield Row("create, `run_code` and kill, through the SDK", statistics.median(map(float, totals[1:])), "ms")
    yield Row("hutch's share of that", share, "ms", at_most=10)
    for step, each in times.items():
        yield Row(f"of which {step}", statistics.median(each[1:]), "ms")
    yield Row("hutch's share, as part of E2B's published time to start", share / PUBLISHED_MS, "times")
    yield Row("hutch's share for a key's first sandbox, which starts its Sandbox", shares[0], "ms")
