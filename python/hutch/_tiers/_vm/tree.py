"""A selection of host files, and the names they will have on a disk."""

import hashlib
import os
import stat
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from hutch._errors import UnavailableError

_MAX_LINKS = 40


@dataclass(frozen=True)
class Entry:
    source: str
    status: os.stat_result
    top: os.stat_result
    """Of the file or folder that was asked for, and that brought this one in."""


class Tree:
    def __init__(self) -> None:
        self._entries: dict[str, Entry] = {}

    def __iter__(self) -> Iterator[tuple[str, Entry]]:
        """Parents come before their children."""
        return iter(sorted(self._entries.items()))

    def mirror(self, path: str) -> str | None:
        """Add `path` under its own name, with every folder and link on the way. Returns where it leads."""
        if not os.path.exists(path):
            return None
        done, links = "/", 0
        ahead = path.split("/")
        while ahead:
            here = os.path.normpath(os.path.join(done, ahead.pop(0)))
            if not stat.S_ISLNK(self._add(here, here).st_mode):
                done = here
                continue
            if (links := links + 1) > _MAX_LINKS:
                raise UnavailableError(f"too many links in {path}")
            target = os.readlink(here)
            ahead = target.split("/") + ahead
            done = "/" if target.startswith("/") else done
        return done

    def mirror_all(self, path: str, skip: Collection[str] = ()) -> None:
        """Mirror `path` and all beneath it, but for the contents of the folders in `skip`."""
        if real := self.mirror(path):
            self.copy(real, real, skip)

    def copy(self, source: str, name: str, skip: Collection[str] = ()) -> None:
        """Add `source` and all beneath it as `name`. Links stay links, so none leads out to the host."""
        pending = [(source, name)]
        top = os.lstat(source)
        while pending:
            source, name = pending.pop()
            status = self._add(source, name, top)
            if stat.S_ISDIR(status.st_mode) and source not in skip and os.access(source, os.R_OK | os.X_OK):
                pending += [(os.path.join(source, n), os.path.join(name, n)) for n in os.listdir(source)]

    def files(self) -> list[str]:
        return [entry.source for entry in self._entries.values() if stat.S_ISREG(entry.status.st_mode)]

    def digest(self) -> str:
        """Changes whenever the disk would. Like make, it goes by the files' metadata."""
        digest = hashlib.sha256(b"%d" % os.geteuid())
        for name, entry in self:
            status = entry.status
            # A folder's times change with neighbours that are not on the disk.
            stamp = (
                () if stat.S_ISDIR(status.st_mode) else (status.st_size, status.st_ctime_ns, status.st_ino)
            )
            digest.update(ascii((name, status.st_mode, stamp)).encode())
        return digest.hexdigest()

    def _add(self, source: str, name: str, top: os.stat_result | None = None) -> os.stat_result:
        if top or name not in self._entries:
            status = os.lstat(source)
            self._entries[name] = Entry(source, status, top or status)
        return self._entries[name].status
