"""Killing all that a command has started.

Each command is a subreaper, so its orphans stay beneath it. Old versions of gVisor have no subreapers, and
there a command's processes are also recognised by a variable that they inherit.
"""

import _signal  # type: ignore[import-not-found]
import os

from .. import _native, folders

_HAS_SUBREAPERS = _native.become_subreaper()  # so that what a command leaves behind comes to the service
_ROUNDS_MAX = 100

if not _HAS_SUBREAPERS:
    # There a group that has lost a child to init counts as orphaned, and may get SIGHUP while it is paused.
    _signal.signal(_signal.SIGHUP, _signal.SIG_IGN)


def mark(number: int) -> list[bytes]:
    """The variables to give a command."""
    return [] if _HAS_SUBREAPERS else [b"HUTCH_COMMAND=%d" % number]


def signal(pid: int, number: int) -> None:
    try:  # noqa: SIM105 - contextlib is not loaded
        os.kill(pid, number)
    except (ProcessLookupError, PermissionError):
        pass


def _read(pid: str, name: str) -> bytes:
    try:
        with open(f"/proc/{pid}/{name}", "rb") as file:
            return file.read()
    except OSError:
        return b""


def _descendants(root: int, marks: list[bytes]) -> list[int]:
    """Under landlock isolation /proc cannot be listed, so it finds none."""
    children: dict[int, list[int]] = {}
    for pid in () if folders.are_private else filter(str.isdecimal, os.listdir("/proc")):
        if fields := _read(pid, "stat").rpartition(b")")[2].split():
            is_marked = marks and marks[0] in _read(pid, "environ").split(b"\0")
            children.setdefault(root if is_marked else int(fields[1]), []).append(int(pid))
    found = [root]
    for parent in found:
        found += children.pop(parent, ())
    return found[1:]


def kill(root: int, marks: list[bytes]) -> None:
    """A subreaper is stopped first and killed last, so a child that one round misses is found in the next."""
    if _HAS_SUBREAPERS:
        signal(-root, _signal.SIGSTOP)
    killed: set[int] = set()
    for _ in range(_ROUNDS_MAX):
        if not (found := set(_descendants(root, marks)) - killed):
            break
        for pid in sorted(found):
            signal(pid, _signal.SIGKILL)
        killed |= found
    signal(-root, _signal.SIGKILL)
