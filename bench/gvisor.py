"""A warm run under gVisor against `runsc do python`, bare and with pandas."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator

import hutch
from hutch._tiers import gvisor

from ._tools import Row, median_ms, per_second

PLAIN = "print(1+1)"
PANDAS = "import numpy, pandas; print(pandas.Series([1, 1]).sum())"
# Long enough for the next spare to be made.
PAUSE_S = 0.5


def answer(box: hutch.Sandbox, code: str) -> None:
    result = box.run(code)
    if result.stdout != "2\n":
        raise RuntimeError(f"the run failed: {result}")


def runsc_do_ms(code: str, count: int) -> float:
    with tempfile.TemporaryDirectory() as state:
        flags = [f"--root={state}", "--rootless", "--network=none", "--ignore-cgroups"]
        command = [str(gvisor.components()[0].path), *flags, "do", sys.executable, "-c", code]

        def run() -> None:
            done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
            if done.stdout != b"2\n":
                raise RuntimeError(f"runsc failed: {done}")

        return median_ms(run, count)


def start_and_answer() -> None:
    with hutch.Sandbox(isolation="gvisor", python=sys.executable) as box:
        answer(box, PLAIN)


def compare(label: str, box: hutch.Sandbox, code: str, at_least: int, quick: bool) -> Iterator[Row]:
    warm_ms = median_ms(lambda: answer(box, code), 3 if quick else 50, PAUSE_S)
    cold_ms = runsc_do_ms(code, 1 if quick else 7)
    yield Row(f"{label}, warm under gVisor", warm_ms, "ms")
    yield Row("the same with `runsc do python`", cold_ms, "ms")
    yield Row("warm answers sooner by", cold_ms / warm_ms, "times", at_least=at_least)


def measure(quick: bool) -> Iterator[Row]:
    with hutch.Sandbox(isolation="gvisor", python=sys.executable) as box:
        yield from compare("`print(1+1)`", box, PLAIN, 10, quick)
        yield Row("sustained runs", per_second(lambda: answer(box, PLAIN), 0.5 if quick else 5), "a second")
    yield Row(
        "the first run, with the start of a kernel", median_ms(start_and_answer, 1 if quick else 7), "ms"
    )
    with hutch.Sandbox(isolation="gvisor", python=sys.executable, site_packages=True) as box:
        answer(box, PANDAS)
        time.sleep(0 if quick else 10)  # the template is loading
        yield from compare("a pandas sum", box, PANDAS, 100, quick)
