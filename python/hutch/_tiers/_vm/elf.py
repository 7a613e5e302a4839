"""Which shared libraries a program needs, read from its headers.

`ldd` would do this by running the loader on the file, and an image's files are not trusted that far.
"""

import struct
from dataclasses import dataclass, field
from typing import BinaryIO

_MAGIC = b"\x7fELF\x02\x01"  # 64-bit, little-endian: all that the microVM runs
_PT_LOAD, _PT_DYNAMIC, _PT_INTERP = 1, 2, 3
_DT_NEEDED, _DT_STRTAB, _DT_RPATH, _DT_RUNPATH = 1, 5, 15, 29
_MAX_DYNAMIC_BYTES = 1 << 16
_MAX_STRING_BYTES = 4096


@dataclass
class Needs:
    loader: str | None = None
    libraries: list[str] = field(default_factory=list)
    search: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Segment:
    kind: int
    offset: int
    address: int
    size: int


def needs(path: str) -> Needs | None:
    """None if `path` is not a well-formed ELF file."""
    try:
        with open(path, "rb") as file:
            return _read(file) if file.read(len(_MAGIC)) == _MAGIC else None
    except (OSError, struct.error, ValueError, OverflowError):
        return None


def _read(file: BinaryIO) -> Needs:
    found = Needs()
    segments = _segments(file)
    tags: list[tuple[int, int]] = []
    for segment in segments:
        if segment.kind == _PT_INTERP:
            found.loader = _string(file, segment.offset)
        elif segment.kind == _PT_DYNAMIC:
            file.seek(segment.offset)
            tags = list(struct.iter_unpack("<qQ", file.read(min(segment.size, _MAX_DYNAMIC_BYTES))))
    for tag, value in tags:
        if tag == _DT_NEEDED:
            found.libraries.append(_string(file, _string_table(segments, tags) + value))
        elif tag in (_DT_RPATH, _DT_RUNPATH):
            found.search += _string(file, _string_table(segments, tags) + value).split(":")
    return found


def _segments(file: BinaryIO) -> list[_Segment]:
    file.seek(32)
    table, count = struct.unpack("<Q16xH", file.read(26))
    file.seek(table)
    return [_Segment(*row) for row in struct.iter_unpack("<I4xQQ8xQ16x", file.read(56 * count))]


def _string_table(segments: list[_Segment], tags: list[tuple[int, int]]) -> int:
    address = next((value for tag, value in tags if tag == _DT_STRTAB), -1)
    for segment in segments:
        if segment.kind == _PT_LOAD and 0 <= address - segment.address < segment.size:
            return segment.offset + address - segment.address
    raise ValueError("no string table")


def _string(file: BinaryIO, offset: int) -> str:
    file.seek(offset)
    return file.read(_MAX_STRING_BYTES).partition(b"\0")[0].decode(errors="surrogateescape")
