"""Finds the user's Firecracker and its jailer."""

import os
import re
import shutil
from pathlib import Path

from hutch._errors import UnavailableError
from hutch._tiers._vm import elf

_RELEASES = "https://github.com/firecracker-microvm/firecracker/releases"
_CAP_SYS_ADMIN, _CAP_MKNOD = 21, 27
_EVERY_ID = ["0", "0", "4294967295"]


def find() -> str:
    return _find("firecracker", "the firecracker monitor needs")


def find_jailer() -> str | None:
    """None where the jailer cannot run. hutch then confines Firecracker as it does QEMU."""
    return _find("jailer", "started by root, Firecracker needs") if _is_host_root() else None


def _find(name: str, need: str) -> str:
    program = shutil.which(name) or shutil.which(name, path="/usr/local/bin:/usr/bin")
    if program is None:
        raise UnavailableError(f"{need} a program named {name} on PATH: install it from {_RELEASES}")
    # The jail has no libraries, and a build for glibc has no seccomp filter of its own.
    needs = elf.needs(program)
    if needs is None or needs.loader:
        raise UnavailableError(f"{program} is not a statically linked program: use the one from {_RELEASES}")
    return os.path.realpath(program)


def _is_host_root() -> bool:
    """The jailer makes mounts and device files, which the root of a container may not."""
    if os.geteuid() != 0 or Path("/proc/self/uid_map").read_text().split() != _EVERY_ID:
        return False
    found = re.search(rb"^CapEff:\s*(\w+)", Path("/proc/self/status").read_bytes(), re.MULTILINE)
    held = int(found[1], 16) if found else 0
    return all(held >> capability & 1 for capability in (_CAP_SYS_ADMIN, _CAP_MKNOD))
