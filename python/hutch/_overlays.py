"""What a client keeps of its `overlays`, so that it can write a guest's changes back."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping
from typing import Any

from . import _options

_CLOCK_REALTIME_COARSE = 5  # Linux's clock for file times, which moves every few milliseconds

Fingerprint = tuple[int, int, int] | None


def resolve(options: Mapping[str, Any]) -> tuple[Mapping[str, Any], dict[str, str]]:
    """Return the options with each overlay's real path, and a mapping of guest path to that path."""
    if options.get("overlays") is None:
        return options, {}
    folders, overlays = {}, []
    for item in map(os.fsdecode, _options._items("overlays", options["overlays"])):
        host, _, guest = item.rpartition(":")
        if host and "\0" not in host:  # the supervisor refuses the others
            host = folders[guest.rstrip("/")] = os.path.realpath(host)
            item = f"{host}:{guest}"
        overlays.append(item)
    return {**options, "overlays": overlays}, folders


def fingerprint(status: os.stat_result | None) -> Fingerprint:
    return (status.st_ino, status.st_size, status.st_ctime_ns) if status else None


class Baseline:
    """Tells which of the host's files have changed since a session opened, without a list of them."""

    def __init__(self, folders: Mapping[str, str]) -> None:
        self.folders = folders
        self._opened_ns = time.time_ns()
        self._written: dict[tuple[str, str], Fingerprint] = {}
        # Until that clock catches up, a later change would get an earlier time.
        for _ in range(40):
            if time.clock_gettime_ns(_CLOCK_REALTIME_COARSE) > self._opened_ns:
                break
            time.sleep(0.0005)

    def is_before(self, other: Baseline) -> bool:
        return self._opened_ns < other._opened_ns

    def is_older(self, status: os.stat_result) -> bool:
        return status.st_ctime_ns <= self._opened_ns

    def is_own_work(self, overlay: str, path: str, status: os.stat_result | None) -> bool:
        """Whether the path is as an earlier `apply` of this session left it."""
        return self._written.get((overlay, path), False) == fingerprint(status)

    def note_own_work(self, overlay: str, path: str, status: os.stat_result | None) -> None:
        self._written[overlay, path] = fingerprint(status)
