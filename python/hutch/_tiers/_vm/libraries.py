"""The shared libraries that a set of programs needs, found as the loader would find them."""

import os
import re
import subprocess
from collections.abc import Iterable
from functools import cache

from hutch._tiers._vm import elf
from hutch._tiers._vm.tree import Tree

_DEFAULT_FOLDERS = ("/lib/x86_64-linux-gnu", "/usr/lib/x86_64-linux-gnu", "/lib64", "/usr/lib64", "/usr/lib")
_CACHE_LINE = re.compile(r"^\s*(\S+) \(libc6,x86-64[^)]*\) => (/.*)$", re.MULTILINE)


def add_needed(tree: Tree, programs: Iterable[str], *, trusted: bool = True) -> None:
    """Mirror all that `programs` load. An untrusted one may name system libraries, but not paths."""
    pending = [(program, trusted) for program in programs]
    seen: set[str] = set()
    while pending:
        program, may_name_paths = pending.pop()
        for path in _needed_by(program, may_name_paths):
            real = tree.mirror(path)
            if real and real not in seen:
                seen.add(real)
                pending.append((real, True))


def system_library(name: str) -> str | None:
    return None if "/" in name else _loader_cache().get(name) or _find(name, _DEFAULT_FOLDERS)


def _needed_by(program: str, may_name_paths: bool) -> list[str]:
    needs = elf.needs(program)
    if needs is None:
        return []
    if not may_name_paths:
        needs = elf.Needs(libraries=needs.libraries)
    origin = os.path.dirname(program)
    folders = [re.sub(r"\$\{?ORIGIN\}?", lambda _: origin, folder) for folder in needs.search]
    found = [_find(name, folders) or system_library(name) for name in needs.libraries]
    return [path for path in [needs.loader, *found] if path]


def _find(name: str, folders: Iterable[str]) -> str | None:
    paths = (os.path.join(folder, name) for folder in folders if folder.startswith("/"))
    return next((path for path in paths if os.path.isfile(path) and elf.needs(path)), None)


@cache
def _loader_cache() -> dict[str, str]:
    try:
        listing = subprocess.run(["/sbin/ldconfig", "-p"], capture_output=True, check=False).stdout
    except OSError:
        return {}
    return dict(reversed(_CACHE_LINE.findall(os.fsdecode(listing))))  # the first entry of a name wins
