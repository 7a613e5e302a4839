"""What the benchmarks do with a Sandbox."""

import contextlib
import time
from collections.abc import Callable
from pathlib import Path
from typing import cast

import hutch
from hutch._supervisor import Supervisor

TINY = "print(1+1)"


def checked(box: hutch.Sandbox, code: str, expected: bytes) -> Callable[[], None]:
    def run() -> None:
        if (result := box.run(code)).stdout_bytes != expected:
            raise RuntimeError(result)

    return run


def _family(pid: int) -> list[int]:
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return [pid, *(each for child in children for each in _family(int(child)))]


def idle_mib(box: hutch.Sandbox) -> float:
    """The proportional set size of all the Sandbox's processes, once it has dropped a rush's extra spares."""
    time.sleep(2)
    total_kib = 0
    for pid in _family(cast(Supervisor, box._supervisor).pid):
        with contextlib.suppress(ProcessLookupError):
            lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
            total_kib += sum(int(line.split()[1]) for line in lines if line.startswith("Pss:"))
    return total_kib / 1024
