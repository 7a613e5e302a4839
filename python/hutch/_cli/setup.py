"""`hutch setup TIER`: prepare what an isolation tier needs, or say what to install."""

import importlib
from typing import Any

from hutch._errors import OptionError

_TIERS = ("gvisor", "microvm", "firecracker", "wasm")
_USAGE = """\
usage: hutch setup (gvisor | microvm | firecracker | wasm) [OPTIONS]

Prepare what an isolation tier needs, or say what to install.

  gvisor        check for gVisor's runsc
  microvm       fetch a guest kernel for QEMU
  firecracker   check for Firecracker, the other microVM monitor, and fetch a guest kernel for it
  wasm          fetch Pyodide for Node

`hutch setup TIER --help` lists a tier's options; `hutch doctor` tries each tier."""


def main(argv: list[str], options: dict[str, Any]) -> int:
    if argv[:1] in (["-h"], ["--help"]):
        print(_USAGE)
        return 0
    if argv[:1] == ["container"]:
        print("The container tier needs no set-up; `hutch doctor` tries it.")
        return 0
    if not argv or argv[0] not in _TIERS:
        problem = f"there is no tier {argv[0]!r}" if argv else "name a tier"
        raise OptionError(f"{problem}: hutch setup ({' | '.join(_TIERS)})")
    status: int = importlib.import_module(f"hutch._tiers.{argv[0]}").setup(argv[1:])
    return status
