"""Reads inside a root file system, whose absolute links must not lead out to the host's files."""

import os
import stat
from pathlib import Path

HOST = Path("/")
_MAX_LINKS = 40
_MAX_TEXT_BYTES = 64 << 20


def resolve(root: Path, path: str) -> str:
    """`path` with every link followed as it would be after a chroot; still a path inside `root`."""
    done: list[str] = []
    pending = path.split("/")[::-1]
    links = 0
    while pending:
        part = pending.pop()
        if part == "..":
            del done[-1:]
        elif part in ("", "."):
            continue
        elif not os.path.islink(here := root.joinpath(*done, part)):
            done.append(part)
        elif (links := links + 1) > _MAX_LINKS:
            raise OSError(f"too many links in {root}{path}")
        else:
            target = os.readlink(here)
            pending += target.split("/")[::-1]
            done = [] if target.startswith("/") else done
    return "/" + "/".join(done)


def locate(root: Path, path: str) -> Path:
    """Where the host finds `path`."""
    return root / resolve(root, path).lstrip("/")


def is_file(root: Path, path: str) -> bool:
    return stat.S_ISREG(_mode(root, path))


def is_folder(root: Path, path: str) -> bool:
    return stat.S_ISDIR(_mode(root, path))


def _mode(root: Path, path: str) -> int:
    try:
        return locate(root, path).stat().st_mode
    except (OSError, ValueError):
        return 0


def names_in(root: Path, path: str) -> list[str]:
    try:
        return sorted(os.listdir(locate(root, path)))
    except OSError:
        return []


def read(root: Path, path: str) -> str | None:
    """A regular file's text. Anything else, such as a FIFO or a file too large to hold, counts as absent."""
    try:
        file = locate(root, path)
        return (
            file.read_text("utf-8", "replace")
            if file.is_file() and file.stat().st_size <= _MAX_TEXT_BYTES
            else None
        )
    except (OSError, ValueError):
        return None
