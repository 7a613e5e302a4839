"""Disks and initramfs files, built once and named by the digest of what went into them."""

import contextlib
import fcntl
import hashlib
import os
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

_LAYOUT = 1  # raise it when the same inputs give a different file
_UNUSED_SECONDS = 14 * 24 * 3600
_UNCLAIMED_SECONDS = 600  # time for a supervisor to lock a file after it was made or used
_KEPT_OF_A_KIND = 8


def obtain(folder: Path, kind: str, digest: str, build: Callable[[int], None]) -> Path:
    """The cached file, after `build` has written it to a descriptor if it was missing."""
    path = folder / f"{kind}-{hashlib.sha256(f'{_LAYOUT} {digest}'.encode()).hexdigest()[:32]}"
    if _touch(path):
        return path
    folder.mkdir(mode=0o700, exist_ok=True)
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not _touch(path):
            _build(path, build)
    return path


def private(folder: Path, build: Callable[[int], None]) -> Path:
    """A file for one Sandbox, whose supervisor locks it and later removes it."""
    fd, name = tempfile.mkstemp(dir=folder, prefix="private-")
    with open(fd, "wb"):
        fcntl.flock(fd, fcntl.LOCK_SH)
        _fill(Path(name), fd, build)
    return Path(name)


def prune(folder: Path) -> None:
    """Remove what has long gone unused, and what killed supervisors left. A Sandbox locks what it needs."""
    newer: Counter[str] = Counter()
    for age, path in sorted((_age(path), path) for path in folder.glob("*-*")):
        kind = path.name.partition("-")[0]
        is_wanted = kind != "private" and newer[kind] < _KEPT_OF_A_KIND
        newer[kind] += 1
        if age > (_UNUSED_SECONDS if is_wanted else _UNCLAIMED_SECONDS):
            with contextlib.suppress(OSError), open(path, "rb") as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                path.unlink()


def _age(path: Path) -> float:
    try:
        return time.time() - path.stat().st_mtime
    except FileNotFoundError:
        return 0


def _touch(path: Path) -> bool:
    with contextlib.suppress(OSError):  # a read-only HUTCH_HOME still serves what it has
        os.utime(path)
    return path.exists()


def _build(path: Path, build: Callable[[int], None]) -> None:
    partial = path.with_name("partial")  # a fixed name, so that the next build overwrites a killed one's
    with open(partial, "wb") as file:
        _fill(partial, file.fileno(), build)
        os.fsync(file.fileno())
    partial.rename(path)


def _fill(path: Path, fd: int, build: Callable[[int], None]) -> None:
    try:
        build(fd)
        os.fchmod(fd, 0o644)  # under root, the monitor runs as another user; the folder is private
    except BaseException:
        path.unlink()
        raise
