"""Makes a supervisor's calls on chosen files fail. See tests/faults/file_faults.c."""

import subprocess
from collections.abc import Callable
from pathlib import Path

import pytest

from support import ROOT

# Each cgroup file has one name under v1 and another under v2.
CPU_TIME = ("cpuacct.usage", "cpu.stat")
CPU_CAP = ("cpu.cfs_quota_us", "cpu.max")
MEMORY_LIMIT = ("memory.limit_in_bytes", "memory.max")
PROCESS_LIMIT = ("pids.max",)
MEMORY_DETAIL = ("memory.stat",)
FREEZER = ("freezer.state", "cgroup.freeze")


def inject(folder: Path, monkeypatch: pytest.MonkeyPatch) -> Callable[..., None]:
    """Returns a function that starts a fault, in any Sandbox that is opened after this call."""
    library, faults = folder / "file_faults.so", folder / "faults"
    source = ROOT / "tests/faults/file_faults.c"
    subprocess.run(["cc", "-D_GNU_SOURCE", "-shared", "-fPIC", source, "-o", library], check=True)
    faults.write_bytes(bytes(4096))
    monkeypatch.setenv("LD_PRELOAD", str(library))
    monkeypatch.setenv("FILE_FAULTS", str(faults))

    def fail(names: tuple[str, ...], how: str = "") -> None:
        """`how` is "" for always, "once", or "ignored" for writes that succeed and do nothing."""
        with faults.open("r+b") as file:
            file.seek(file.read().index(0))
            file.write("".join(f"\n{name} {how}".rstrip() + "\n" for name in names).encode())

    return fail
