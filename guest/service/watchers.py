"""Watching a folder. A guest may not use inotify, so a watcher compares one listing with the next."""

import errno
import os
import stat
import time

from .. import folders
from .loop import Request

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .loop import Operations, Waiting

    Listing = dict[bytes, os.stat_result]

_WATCHERS_MAX = 64
_ENTRIES_MAX = 50_000
_REST_MIN_S = 0.05
_REST_PER_SCAN = 10  # so that watching a large tree takes at most a tenth of the session's CPU


def _list(top: bytes, is_recursive: bool) -> "Listing":
    found: Listing = {}
    unlisted = [b""]
    while unlisted:
        folder = unlisted.pop()
        try:
            names = os.listdir(os.path.join(top, folder))
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            continue
        for path in (folder + name for name in names):
            try:
                found[path] = os.lstat(os.path.join(top, path))
            except OSError:
                continue  # it was removed meanwhile
            if len(found) > _ENTRIES_MAX:
                raise OSError(errno.EOVERFLOW, "")
            if is_recursive and stat.S_ISDIR(found[path].st_mode):
                unlisted.append(path + b"/")
    return found


def _content(about: os.stat_result) -> tuple[int, int, int]:
    """The supervisor changes the lowest nine bits of a file's time; see workspace_stamp()."""
    return about.st_ino, about.st_size, about.st_mtime_ns >> 9


def _compare(old: "Listing", new: "Listing") -> list[tuple[bytes, str]]:
    kept = {
        path for path in old.keys() & new.keys() if not stat.S_IFMT(old[path].st_mode ^ new[path].st_mode)
    }
    gone = {_content(old[path]): path for path in old.keys() - kept}
    moved = {_content(new[path]) for path in new.keys() - kept} & gone.keys()
    events = [
        (path, "renamed" if _content(old[path]) in moved else "removed")
        for path in sorted(old.keys() - kept, reverse=True)
    ]
    for path, about in sorted(new.items()):
        if path in kept:
            is_written = _content(about) != _content(old[path])
        else:
            events.append((path, "created"))
            is_written = about.st_size > 0 and _content(about) not in moved
        if is_written and not stat.S_ISDIR(about.st_mode):
            events.append((path, "written"))
        if path in kept and about.st_mode != old[path].st_mode:
            events.append((path, "mode_changed"))
    return events


class _Watcher:
    def __init__(self, request: Request) -> None:
        self._top, self._is_recursive = folders.resolve(request.get("path")), request.is_set("recursive")
        os.scandir(self._top).close()  # for its errors
        self._listing = _list(self._top, self._is_recursive)
        self.next_scan = 0.0

    def scan(self) -> list[tuple[bytes, str]]:
        started, old = time.monotonic(), self._listing
        self._listing = _list(self._top, self._is_recursive)
        events = _compare(old, self._listing)
        self.next_scan = time.monotonic() + max((time.monotonic() - started) * _REST_PER_SCAN, _REST_MIN_S)
        return events


class Watchers:
    def __init__(self) -> None:
        self._watchers: dict[int, _Watcher] = {}

    def operations(self) -> "Operations":
        return {"watch": self._watch, "read_watcher": self._read, "unwatch": self._unwatch}

    def _watch(self, request: Request) -> None:
        if len(self._watchers) == _WATCHERS_MAX:
            raise OSError(errno.EMFILE, "")
        self._watchers[request.number] = _Watcher(request)
        request.send_value({"watcher": request.number})

    def _find(self, request: Request) -> _Watcher:
        if (number := request.integer("watcher")) not in self._watchers:
            raise OSError(errno.EBADF, "")
        return self._watchers[number]

    def _read(self, request: Request) -> "Waiting":
        while not (events := self._find(request).scan()) and time.monotonic() < request.deadline:
            while time.monotonic() < (due := min(self._find(request).next_scan, request.deadline)):
                yield due
        request.send_value(
            [{"path": path.decode(errors="surrogateescape"), "kind": kind} for path, kind in events]
        )

    def _unwatch(self, request: Request) -> None:
        self._find(request)
        del self._watchers[request.integer("watcher")]
