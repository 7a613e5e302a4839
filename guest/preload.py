"""Imports the preloads, and makes sure that cells forked afterwards share no state through them."""

import os
import stat
import sys

from . import _native, channel, folders, gc

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_ST_RDONLY = 1


def _refuse(why: str) -> None:
    """Tell the supervisor, and exit at once: a normal exit would wait for the preloads' threads."""
    text = why.partition("\n")[0].encode(errors="replace")[:1000]
    try:
        channel.send(channel.GUEST_REFUSED, text)
    except OSError:  # a template has no control socket
        _native.refuse(text)
    os._exit(1)


def load(names: list[str]) -> frozenset[str]:
    """Import the modules. Returns the top-level names that this added to `sys.modules`."""
    before = set(sys.modules)
    for name in names:
        try:
            __import__(name)
        except Exception as error:
            _refuse(f"preload: cannot import {name}: {type(error).__name__}: {error}")
    gc.unfreeze()  # seeds.py cannot find a random generator that a preload has frozen
    return frozenset(name for name in sys.modules if "." not in name) - before - set(sys.builtin_module_names)


def unload_shadowed(folder: str, preloaded: frozenset[str]) -> None:
    """Unload each preload that has the name of a module in `folder`, so that the program's own wins."""
    for entry in os.listdir(folder):
        name = entry.removesuffix(".py")
        if name in preloaded and (name != entry or os.path.exists(f"{folder}/{name}/__init__.py")):
            for loaded in [each for each in sys.modules if each.partition(".")[0] == name]:
                del sys.modules[loaded]


def prepare_to_fork(loaded: "dict[str, Any]") -> list[tuple[int, bool]]:
    """Check that forking is safe. Returns the open files, as `_native.serve` takes them.

    `loaded` maps names to modules: `sys.modules`, or all modules including the hidden warm ones.
    """
    threading = loaded.get("threading")
    if threading and threading.active_count() > 1:
        _refuse("preload: a module started a thread, which a fork would lose; leave it out, or set fresh")
    _unshare_memory()
    if folders.are_private:
        folders.find_captured_paths()
    return _open_files()


def _is_read_only(path: str) -> bool:
    try:
        if folders.are_private:  # it can write only in the Sandbox's folder, and to files with no name
            is_fixed = not os.path.realpath(path, strict=True).startswith(os.path.dirname(folders.prefix))
        else:
            is_fixed = bool(os.statvfs(path).f_flag & _ST_RDONLY)
        return is_fixed and stat.S_ISREG(os.stat(path).st_mode)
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
        if 2 < fd < channel.GUEST_PACKETS_FD and os.path.exists(path)
    ]
