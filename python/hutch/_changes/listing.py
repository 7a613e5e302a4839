"""Read the answer that src/untrusted/changes.h describes. A hostile kernel may have made it."""

from __future__ import annotations

import os
import re
import stat
import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from .. import _wire
from .._errors import OptionError, SandboxError

_DAMAGED = "the list of changes arrived damaged"
# HFS+ ignores these characters. NTFS ignores final dots and spaces, and has streams and short names.
_IGNORED = re.compile("[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]")
_GIT = re.compile(r"(?:^|[/\\])(?:\.git|git~1)[. ]*(?:[/\\:]|\Z)", re.IGNORECASE)


@dataclass(frozen=True)
class Version:
    mode: int
    content: bytes | None  # of a file or link, unless it is unreadable or too large


@dataclass(frozen=True)
class Entry:
    overlay: str
    path: str
    old: Version | None
    new: Version | None
    is_copy: bool = False  # the new file began as a copy of one of the host's

    @property
    def kind(self) -> Literal["added", "changed", "removed"]:
        return "removed" if not self.new else "changed" if self.old else "added"

    @property
    def is_folder(self) -> bool:
        """A folder is listed only when it is removed."""
        return self.old is not None and stat.S_ISDIR(self.old.mode)

    @property
    def is_in_git(self) -> bool:
        """Whether some file system would take a part of the path for `.git`."""
        return bool(_GIT.search(_IGNORED.sub("", self.path)))

    def new_content(self) -> bytes:
        if self.new and self.new.content is None:
            raise OptionError(
                f"{self.path!r} could not be read: it was changing, or sparse files and hard links make the "
                "changes larger than disk; remove it, or ask for the changes again"
            )
        return self.new.content or b"" if self.new else b""


def _version(fields: Mapping[str, bytes], side: str) -> Version | None:
    if f"{side}_mode" not in fields:
        return None
    mode = int(fields[f"{side}_mode"])
    kinds = (stat.S_IFREG, stat.S_IFLNK, *[stat.S_IFDIR] * (side == "old" and "new_mode" not in fields))
    if not 0 < mode < 1 << 16 or stat.S_IFMT(mode) not in kinds:
        raise ValueError(mode)
    return Version(stat.S_IFMT(mode) | mode & 0o777, fields.get(side))


def _entry(overlay: str, fields: Mapping[str, bytes]) -> Entry:
    names = fields["path"].split(b"/")
    entry = Entry(
        overlay,
        os.fsdecode(fields["path"]),
        _version(fields, "old"),
        _version(fields, "new"),
        "copied" in fields,
    )
    is_plain = all(name not in (b"", b".", b"..") and b"\0" not in name and len(name) < 256 for name in names)
    if not is_plain or len(fields["path"]) > 1024 or not overlay or not (entry.old or entry.new):
        raise ValueError(entry.path)
    return entry


def _entries(record: bytes) -> Iterator[Entry]:
    overlay = ""
    fields: dict[str, bytes] = {}
    for name, value in _wire.raw_fields(record):
        if fields and name in ("overlay", "path"):
            yield _entry(overlay, fields)
            fields = {}
        if name == "overlay":
            overlay = value.decode()
        else:
            fields[name] = value
    if fields:
        yield _entry(overlay, fields)


def parents(path: str) -> Iterator[str]:
    """From the nearest one up, without the top."""
    while path := path.rpartition("/")[0]:
        yield path


def _is_consistent(entries: list[Entry]) -> bool:
    """No path is listed twice, and nothing is written beneath a new file or link."""
    written = {(each.overlay, each.path) for each in entries if each.new}
    if len({(each.overlay, each.path, each.is_folder) for each in entries}) < len(entries):
        return False
    return not any((overlay, parent) in written for overlay, path in written for parent in parents(path))


def read(parts: Mapping[str, bytes]) -> list[Entry]:
    try:
        entries = list(_entries(b"".join(parts[str(number)] for number in range(len(parts)))))
    except (KeyError, ValueError, struct.error):
        raise SandboxError(_DAMAGED) from None
    if not _is_consistent(entries):
        raise SandboxError(_DAMAGED)
    return sorted(entries, key=lambda each: (each.overlay, each.path))
