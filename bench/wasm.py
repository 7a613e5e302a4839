"""The wasm tier against loading Pyodide cold on the same Node."""

import json
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import hutch

from ._tools import HUTCH, Row, median_ms, per_second

ROOT = Path(__file__).parents[1]
HOME = ROOT / "build/cache/wasm-home"
PROGRAM = "print(1+1)"
COLD = f"import {{ loadPyodide }} from 'pyodide'; (await loadPyodide()).runPython('{PROGRAM}')"
# Long enough for the pool to replace the instance that the last run took.
REFILL_SECONDS = 1


def _against(box: hutch.Sandbox, node: str, quick: bool) -> Iterator[Row]:
    def cold() -> None:
        assert (
            subprocess.check_output([node, "--input-type=module", "-e", COLD], cwd=ROOT / "web", env={})
            == b"2\n"
        )

    def warm() -> None:
        assert box.run(PROGRAM).stdout == "2\n"

    cold_ms, warm_ms = median_ms(cold, 1 if quick else 3), median_ms(warm, 1 if quick else 15, REFILL_SECONDS)
    yield Row("Pyodide loaded cold on Node, p50", cold_ms, "ms")
    yield Row("wasm with an instance ready, p50", warm_ms, "ms")
    yield Row("sooner than cold", cold_ms / warm_ms, "times", at_least=50)
    cold_rate, warm_rate = (per_second(action, 1 if quick else 12) for action in (cold, warm))
    yield Row("Pyodide loaded cold, sustained", cold_rate, "runs/s")
    yield Row("wasm, sustained", warm_rate, "runs/s")
    yield Row("the rate of cold", warm_rate / cold_rate, "times", at_least=5)
    yield Row("memory of an instance", box.run(PROGRAM).usage.peak_memory_bytes / 2**20, "MiB")


def measure(quick: bool) -> Iterator[Row]:
    with mock.patch.dict(os.environ, HUTCH_HOME=str(HOME)):
        subprocess.run([HUTCH, "setup", "wasm"], check=True, stdout=subprocess.DEVNULL)
        node = json.loads((HOME / "wasm/runtime.json").read_text())["node"]
        with hutch.Sandbox(isolation="wasm") as box:
            yield from _against(box, node, quick)
