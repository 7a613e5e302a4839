"""The gVisor tier's set-up, and its parts for the scan and the SBOM."""

import argparse
import mmap
import os
import re
import shutil
import subprocess
from typing import NoReturn
from urllib.parse import quote

from hutch._errors import OptionError, UnavailableError
from hutch._tiers import Component

_INSTALL = (
    "install it with `sudo apt-get install runsc` (Debian, Ubuntu) or from "
    "https://gvisor.dev/docs/user_guide/install/, or name it in HUTCH_RUNSC"
)
# Go 1.18 and later record their version after this header: 8-byte pointers, strings inline.
_GO_VERSION = re.compile(rb"\xff Go buildinf:\x08\x02\x00{16}.go(\d+\.\d+(?:\.\d+)?)", re.DOTALL)


def _find_runsc() -> str:
    """The same search as src/gvisor/launcher.c makes, so that the binary described is the one that runs."""
    named = os.environ.get("HUTCH_RUNSC")
    if named and not (os.path.isfile(named) and os.access(named, os.X_OK)):
        raise UnavailableError(f"HUTCH_RUNSC names {named}, which is not a program")
    found = named or shutil.which("runsc", path=os.environ.get("PATH", "") + ":/usr/local/bin:/usr/bin")
    if found is None:
        raise UnavailableError(f"isolation gvisor needs runsc: {_INSTALL}")
    return os.path.realpath(found)


def _runsc_version(runsc: str) -> str:
    try:
        answer = subprocess.run([runsc, "--version"], capture_output=True, timeout=60, check=True).stdout
    except (OSError, subprocess.SubprocessError) as error:
        raise UnavailableError(f"cannot ask {runsc} for its version: {error}") from error
    match = re.match(rb"runsc version ([!-~]+)", answer)
    if match is None:
        raise UnavailableError(f"{runsc} is not gVisor's runsc: {_INSTALL}")
    return match[1].decode()


def _go_version(program: str) -> str | None:
    with open(program, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        match = _GO_VERSION.search(data)
        return match[1].decode() if match else None


def components() -> list[Component]:
    """runsc, and the Go runtime linked into it, which no upgrade of the system's Go would mend."""
    runsc = _find_runsc()
    version = _runsc_version(runsc)
    parts = [Component("runsc", version, runsc, f"pkg:generic/runsc@{quote(version, safe='')}")]
    if go := _go_version(runsc):
        parts.append(Component("stdlib", go, None, f"pkg:golang/stdlib@{go}"))
    return parts


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise OptionError(f"{message}; see `hutch setup gvisor --help`")


def setup(argv: list[str]) -> int:
    """There is nothing to download or build, so this finds runsc and runs a program under it."""
    from hutch import Sandbox

    about = "Find gVisor's runsc (HUTCH_RUNSC, or on PATH) and run a program under it."
    _Parser(prog="hutch setup gvisor", description=about).parse_args(argv)
    runsc = _find_runsc()
    print(f"Found runsc {_runsc_version(runsc)} at {runsc}.", flush=True)
    with Sandbox(isolation="gvisor", concurrency=1) as box:
        result = box.run("print(6 * 7)")
    if result.stdout != "42\n":
        raise UnavailableError(f"a trial under gVisor ended as {result.status}: {result.stderr.strip()}")
    print(f"gvisor is ready. Layers: {', '.join(result.sandbox.layers)}.")
    return 0
