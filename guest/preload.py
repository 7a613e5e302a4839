"""Preloaded modules, and what keeps the cells that inherit them apart."""

import os
import stat
import sys

from . import _native, channel, gc

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_ST_RDONLY = 1


def _refuse(why: str) -> None:
    """Exit at once: a normal exit would wait for any thread that a preload started."""
    print(why, file=sys.stderr, flush=True)
    os._exit(1)


def load(names: list[str]) -> frozenset[str]:
    """Returns the top-level names that a plain interpreter would not have had loaded."""
    before = set(sys.modules)
    for name in names:
        try:
            __import__(name)
        except Exception as error:
            _refuse(f"preload: cannot import {name}: {type(error).__name__}: {error}")
    gc.unfreeze()  # a preload may have frozen a generator that must be found
    return frozenset(name for name in sys.modules if "." not in name) - before - set(sys.builtin_module_names)


def yield_to(folder: str, preloaded: frozenset[str]) -> None:
    """Forget the preloaded modules that a file beside the program would hide under plain Python."""
    for entry in os.listdir(folder):
        name = entry.removesuffix(".py")
        if name in preloaded and (name != entry or os.path.exists(f"{folder}/{name}/__init__.py")):
            for loaded in [each for each in sys.modules if each.partition(".")[0] == name]:
                del sys.modules[loaded]


def prepare_to_fork(loaded: "dict[str, Any]") -> list[tuple[int, bool]]:
    """Returns the open files, as `_native.serve` takes them.

    `loaded` is `sys.modules`, or the like for modules that are hidden.
    """
    threading = loaded.get("threading")
    if threading and threading.active_count() > 1:
        _refuse("preload: a module started a thread, which a fork would lose; leave it out, or set fresh")
    _unshare_memory()
    return _open_files()


def _is_read_only(path: str) -> bool:
    try:
        return bool(os.statvfs(path).f_flag & _ST_RDONLY) and stat.S_ISREG(os.stat(path).st_mode)
    except OSError:
        return False


def _unshare_memory() -> None:
    """Memory that stayed shared across the fork would let one run write to the next."""
    with open("/proc/self/maps", errors="surrogateescape") as maps:
        mappings = [line.split(maxsplit=5) for line in maps]
    for span, permissions, *rest in mappings:
        if permissions.endswith("s") and not _is_read_only(rest[-1].rstrip("\n")):
            start, end = (int(address, 16) for address in span.split("-"))
            if not _native.make_private(start, end - start):
                _refuse("preload: a module holds shared memory; leave it out, or set fresh")


def _open_files() -> list[tuple[int, bool]]:
    paths = {int(name): f"/proc/self/fd/{name}" for name in os.listdir("/proc/self/fd")}
    return [
        (fd, _is_read_only(path) or os.readlink(path) == "/dev/urandom")
        for fd, path in sorted(paths.items())
        if 2 < fd < channel.NOTES_FD and os.path.exists(path)
    ]
