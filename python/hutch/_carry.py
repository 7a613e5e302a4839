"""Copy what a session that ended at a limit has left into the next one. The MCP server and the REPL use this.

Like _core.py, it does no I/O itself, and so works for blocking and for async sessions.
"""

from __future__ import annotations

import contextlib
import posixpath
import stat
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ._errors import HutchError, OptionError
from ._text import listing, parse_size

if TYPE_CHECKING:
    from ._changes.listing import Entry
    from ._core import SessionCore
    from ._workspace import FileInfo

_PART_BYTES = 64 << 20
_ENTRIES_MAX = 100_000
_PLAIN_MODE = 0o644
# No file method makes a link or sets a mode. This runs in a namespace apart from the user's.
_FINISH = """
import os
for path, target in links:
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    os.symlink(target, path)
for path, mode in modes:
    os.chmod(path, mode)
"""


@dataclass
class Carried:
    """What came of it. `was_readable` is false if the old session had kept no files."""

    was_readable: bool = False
    left_out: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        if not self.was_readable:
            return "with no variables or files"
        text = "with the files of the working folder, but no variables or background processes"
        missing = listing(self.left_out).replace("\n", ", ")
        return f"{text}. These files could not be kept: {missing}" if missing else text


class _Carrier:
    def __init__(self, old: SessionCore, new: SessionCore, options: Mapping[str, Any]) -> None:
        self._old, self._new = old, new
        self._workdir = options.get("workdir") or "/workspace"
        self._overlays = _guest_paths(options.get("overlays"))
        self._not_own = self._overlays + _guest_paths(options.get("mounts"))
        # Files count as memory, and the new session needs some to run in. Sparse files can be of any length.
        facts = old._supervisor.facts
        self._bytes_left = min(parse_size(facts["disk"]), parse_size(facts["memory"]) // 4 * 3)
        self._entries_left = _ENTRIES_MAX
        self._links: list[tuple[str, str]] = []
        self._modes: list[tuple[str, int]] = []
        self.outcome = Carried()

    async def carry(self) -> None:
        top = await self._old.list_dir()
        self.outcome.was_readable = True
        if self._overlays:
            await self._copy_changes()
        folders = [("", top)] if self._is_own("") else []
        while folders:
            folder, entries = folders.pop()
            for entry in entries:
                path = posixpath.join(folder, entry.name)
                if self._is_own(path) and (inside := await self._copy_entry(path, entry)):
                    folders.append((path, inside))
        await self._finish()

    def _is_own(self, path: str) -> bool:
        whole = posixpath.join(self._workdir, path) + "/"
        return not any(whole.startswith(f"{other}/") for other in self._not_own)

    @contextlib.contextmanager
    def _attempt(self, path: str) -> Iterator[None]:
        try:
            yield
        except OptionError:
            self.outcome.left_out.append(path)

    def _spend(self, size: int) -> None:
        if not 0 <= size <= self._bytes_left or self._entries_left == 0:
            raise OptionError("there is no room for it")
        self._bytes_left -= size
        self._entries_left -= 1

    async def _copy_entry(self, path: str, entry: FileInfo) -> list[FileInfo]:
        """Returns what is in it, if it is a folder."""
        with self._attempt(path):
            self._spend(entry.size if entry.kind == "file" else 0)
            if entry.kind == "folder":
                if not (inside := await self._old.list_dir(path)):
                    await self._new.make_dir(path)
                return inside
            if entry.kind == "file":
                for offset in range(0, entry.size or 1, _PART_BYTES):
                    part = await self._old.read_file(path, offset=offset, size=_PART_BYTES)
                    await self._new.write_file(path, part, append=offset > 0)
                self._modes += [(path, entry.mode)] * (entry.mode != _PLAIN_MODE)
            elif entry.target is not None:
                self._links.append((path, entry.target))
        return []

    async def _copy_changes(self) -> None:
        """A folder is emptied before it is removed, and all is removed before anything takes its place."""
        entries: list[Entry] = []
        with self._attempt(", ".join(self._overlays)):
            entries = (await self._old.changes(include_git=True))._entries
        for entry in reversed(entries):
            if entry.old:
                with self._attempt(path := f"{entry.overlay}/{entry.path}"):
                    await self._new.remove(path, recursive=True)
        for entry in entries:
            if entry.new:
                with self._attempt(path := f"{entry.overlay}/{entry.path}"):
                    await self._write_change(path, entry.new.mode, entry.new_content())

    async def _write_change(self, path: str, mode: int, content: bytes) -> None:
        self._spend(len(content))
        if stat.S_ISLNK(mode):
            self._links.append((path, content.decode(errors="surrogateescape")))
            return
        await self._new.write_file(path, content)
        self._modes += [(path, stat.S_IMODE(mode))] * (stat.S_IMODE(mode) != _PLAIN_MODE)

    async def _finish(self) -> None:
        if not self._links and not self._modes:
            return
        with self._attempt("some links and file modes"):
            names = {"links": self._links, "modes": self._modes}
            if not (await self._new.run(f"exec({_FINISH!r}, {names!r})")).ok:
                raise OptionError("the new session did not make them")


def _guest_paths(items: list[str] | None) -> list[str]:
    return [item.rpartition(":")[2].rstrip("/") for item in items or ()]


async def carry_files(old: SessionCore, new: SessionCore, options: Mapping[str, Any]) -> Carried:
    """Copy the working folder and the changes to overlays, and close `old`. `options` are the command's."""
    carrier = _Carrier(old, new, options)
    try:
        await carrier.carry()
    except HutchError:
        carrier.outcome.left_out.append("any others that are missing")
    finally:
        await old.close()
    return carrier.outcome
